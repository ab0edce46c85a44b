"""The evaluation metrics and rewards that are read from a log."""

import pytest
from helpers.judging import read
from helpers.user import DATA, steps

from watcher.judge.results import results_of
from watcher.model.results import Result

YOLO = """\
      Epoch    GPU_mem   box_loss   cls_loss   dfl_loss  Instances       Size
      3/100      2.61G      1.153      1.398      1.192         81        640: 100%|██| 8/8 [00:03<00:00,  1.2it/s]
                 Class     Images  Instances      Box(P          R      mAP50  mAP50-95): 100%|██| 4/4 [00:01<00:00]
                   all        128        929      0.688      0.506       0.61      0.446
                person        128        254      0.801      0.702       0.77      0.539
"""
COCO = """\
 Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.374
 Average Precision  (AP) @[ IoU=0.50      | area=   all | maxDets=100 ] = 0.581
 Average Precision  (AP) @[ IoU=0.50:0.95 | area= small | maxDets=100 ] = 0.212
 Average Recall     (AR) @[ IoU=0.50:0.95 | area=   all | maxDets=  1 ] = 0.310
"""
BY_CLASS = """\
| Class | IoU  | Acc  |
|  road | 91.5 | 96.5 |
+-------+------+------+
|  aAcc | mIoU | mAcc |
+-------+------+------+
|  94.5 | 71.5 | 80.5 |
"""
BASELINES = """\
| rollout/           |      |
|    ep_len_mean     | 21.5 |
|    ep_rew_mean     | {} |
| time/              |      |
|    total_timesteps | {} |
-----------------------------
"""


def last_values(text):
    return {result.name: result.last for result in results_of(read(text).numbers)}


def points(text, name, over=True):
    series = read(text, over=over).numbers.evaluations[name]
    return [(point.value, point.step, point.epoch) for point in series.points]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{'eval_loss': '0.5', 'eval_runtime': '3.1', 'eval_f1': '1', 'epoch': '1'}", {"eval_loss": 0.5, "eval_f1": 1}),
        ('{"step": 30, "train/loss": 0.2, "eval/loss": 0.5, "eval/dtw": 0.1}', {"eval/loss": 0.5, "eval/dtw": 0.1}),
        ("Epoch 3 | train loss 0.3, acc 0.9 | val loss 0.5, acc 0.8", {"val loss": 0.5, "val acc": 0.8}),
        ("Test set: Average loss: 0.04, Accuracy: 9850/10000 (98%)", {"test Average loss": 0.04, "test Accuracy": 98}),
        ("Accuracy of the network on the 10000 test images: 76 %", {"test Accuracy": 76}),
        ("The validation loss is 0.25", {"validation loss": 0.25}),
        ("Validation accuracy after epoch 3: 0.91", {"Validation accuracy": 0.91}),
        (" * Acc@1 76.1 Acc@5 92.9", {"val Acc@1": 76.1, "val Acc@5": 92.9}),
        ("Test: [79/79]  Loss: 0.51 (0.92)  Acc@1: 80.0 (76.5)", {"test Loss": 0.92, "test Acc@1": 76.5}),
        ("Val top-1 accuracy: 71.5, top-5 error 9.5", {"Val top-1 accuracy": 71.5, "val top-5 error": 9.5}),
        ("dev WER 12.5% (best 11.0%)", {"dev WER": 12.5}),
        ("val_acc=0.8 best_val_acc=0.9\nBest val acc: 0.9", {"val_acc": 0.8}),
        ("Metric val_loss improved by 0.1 >= min_delta = 0.0. New best score: 0.4", {"best val_loss": 0.4}),
        ("BLEU = 27.3 58.1/33.0/20.9/13.5 (BP = 1.000)", {"BLEU": 27.3}),
        ("Validation:\n  Loss: 0.9\n  Accuracy: 0.7", {"val Loss": 0.9, "val Accuracy": 0.7}),
        ("***** test results *****\n  acc = 0.85\n  loss = 0.4", {"test loss": 0.4, "test acc": 0.85}),
        ('{"split": "val", "epoch": 2, "loss": 0.6}', {"val loss": 0.6}),
        ("epoch 2 val_metrics={'loss': 0.6, 'f1': 0.7}", {"val loss": 0.6, "val f1": 0.7}),
        ("│   test_loss   │   0.25   │", {"test_loss": 0.25}),
        ("Epoch  Training Loss  Validation Loss\n1  0.9  0.8\n2  0.7  0.6", {"Validation Loss": 0.6}),
        ("[9]\ttrain-auc:0.9\tvalid-auc:0.8", {"valid-auc": 0.8}),
        ("[9]\tvalid_0's binary_logloss: 0.31", {"valid binary_logloss": 0.31}),
        ("Episode 40\tAverage Score: 12.5", {"Average Score": 12.5}),
        ("step 31 loss=0.1 reward=0.5 reward_std=0.2", {"reward": 0.5}),
        ("Epoch 3 loss (train/val): 0.25 / 0.5", {"val loss": 0.5}),
        (YOLO, {"mAP50": 0.61, "mAP50-95": 0.446, "precision": 0.688, "recall": 0.506}),
        (COCO, {"AP": 0.374, "AP50": 0.581}),
        (BY_CLASS, {"mIoU": 71.5, "aAcc": 94.5, "mAcc": 80.5}),
    ],
)
def test_formats(text, expected):
    assert last_values(f"{steps(last=3)}Saved\n\nstep 4/1000\n{text}\n") == expected


@pytest.mark.parametrize(
    "text",
    [
        "Epoch 3: loss 0.5, accuracy 0.9",
        "Epoch 3\nLoss: 0.5\nAccuracy: 0.9",
        "Train:\n  Accuracy: 0.9",
        "step 31 acc=0.9",
        "Evaluating...\nloss: 0.5",
        "Test: [10/79]  Loss 0.51 (0.62)  Acc@1 70.0 (71.0)",
        "Validating:  40%|████      | 4/10 [00:01<00:02, 3.1it/s, val_loss=0.7]",
        "12/40 [====>....] - ETA: 3s - loss: 0.5 - val_loss: 0.6",
        "Sample: 247, Validation accuracy: 0.8",
        "class 7 (cat): accuracy 0.8",
        "Namespace(val_loss=0.5, test_size=0.2)",
        "eval_steps: 500\ntest_size: 0.2\ntop_p: 0.9\nprecision: 16\n    return 0",
        "Saved out/epoch=3-val_loss=0.42.ckpt",
        "Map: 100%|██████████| 500/500 [00:01<00:00, 410.1 examples/s]",
        "SPS: 1182, pg_loss=0.01, v_loss=0.2",
        "{'loss': 0.6, 'rewards/chosen': 0.4, 'rewards/accuracies': 0.7, 'mean_token_accuracy': 0.5}",
    ],
)
def test_what_is_no_result(text):
    assert last_values(f"{steps(last=3)}{text}\n") == {}


def test_a_value_has_the_step_and_the_epoch_of_training():
    text = "".join(f"epoch {n // 50} step {n} loss 0.5\n" + "Val loss 0.7\n" * (n % 70 == 0) for n in range(1, 3000))
    assert points(text, "Val loss") == [(0.7, step, step // 50) for step in range(70, 3000, 70)]


def test_a_drawn_table_gives_its_step_under_the_reward():
    text = "".join(BASELINES.format(reward, 2048 * n) for n, reward in enumerate((20.5, 31.5, 44.5), start=1))
    assert points(text, "ep_rew_mean") == [(20.5, 2048, None), (31.5, 4096, None), (44.5, 6144, None)]


def test_a_bar_that_goes_on_showing_a_value_makes_no_copies():
    assert [epoch for _, _, epoch in points((DATA / "recorded/r26.log").read_bytes(), "val_loss")] == [0, 1, 2, 3]


def test_the_best_checkpoint_that_is_evaluated_again_is_not_the_last_value():
    text = "".join(f"step {n} loss 0.5\nstep {n} eval_loss {value}\n" for n, value in ((10, 3.038), (20, 4.9)))
    assert results_of(read(text + "eval_loss 3.03837\n").numbers) == [
        Result("eval_loss", 4.9, 3.038, 10, None, "lower")
    ]


def test_a_csv_file():
    text = "epoch,loss,val_loss\n" + "".join(f"{n},0.5,{0.25 if n == 77 else 0.75}\n" for n in range(300))
    assert results_of(read(text).numbers) == [Result("val_loss", 0.75, 0.25, None, 77, "lower")]


def long_run(first, last, best_at=31_100):
    """About 45 bytes a step, and an evaluation at each hundredth."""
    lines = []
    for step in range(first, last + 1):
        lines.append(f"step {step}/90000 loss=0.5000 lr=0.0001 ms=120\n")
        if step % 100 == 0:
            lines.append(f"validation loss {0.125 if step == best_at else 1 + step / 1e6:.4f}\n")
    return "".join(lines)


def test_a_long_run_is_sampled_while_it_goes_on_and_read_whole_once_it_is_over():
    text = long_run(1, 60_000)
    running = read(text, over=False).numbers
    read_steps = [point.step for point in running.evaluations["validation loss"].points]
    assert results_of(running)[0].sampled
    assert read_steps[-24:] == list(range(57_700, 60_001, 100))
    assert {step // 6000 for step in read_steps} == set(range(11))
    assert results_of(read(text).numbers) == [Result("validation loss", 1.06, 0.125, 31_100, None, "lower")]


def test_with_state_the_best_is_exact_and_outlasts_thinning_and_an_emptied_log(user):
    def result():
        [found] = user.check("--state", user.state)["results"]
        return found["last"], found["best"], found["best_step"], found["sampled"]

    user.job(long_run(1, 20_000))
    assert result() == (1.02, 1.0001, 100, False)
    user.write("train.log", long_run(1, 60_000))
    assert result() == (1.06, 0.125, 31_100, False)
    user.write("train.log", long_run(1, 60_050))
    assert result() == (1.06, 0.125, 31_100, False)
    user.write("train.log", long_run(60_051, 60_200))
    assert result() == (1.0602, 0.125, 31_100, False)
    user.write("train.log", long_run(1, 200))
    assert result() == (1.0002, 1.0001, 100, False)


def test_a_half_written_value_is_not_the_best():
    [result] = results_of(read("step 1 loss 3 val_loss 2.5\nstep 2 loss 3\nval_loss 1.", over=False).numbers)
    assert result.best == 2.5
