"""The metrics that are read from a log."""

import pytest
from helpers.judging import fired, look, read
from helpers.user import DATA, steps

YOLO = """\
      Epoch    GPU_mem   box_loss   cls_loss   dfl_loss  Instances       Size
      3/100      2.61G      1.153      1.398      1.192         81        640:  50%|█ | 4/8 [00:03<00:03,  1.2it/s]
                 Class     Images  Instances      Box(P          R      mAP50  mAP50-95): 100%|██| 4/4 [00:01<00:00]
                   all        128        929      0.688      0.506       0.61      0.446
"""


@pytest.mark.parametrize(
    ("text", "loss", "step", "total"),
    [
        (" 40%|████      | 48/120 [00:02<00:03, 20.0it/s]\r{'loss': '2.4', 'epoch': '0.4'}\n", 2.4, 48, 120),
        (" iteration  70/ 900 | lm loss: 2.5E+00 | loss scale: 4096.0 | number of nan iterations: 0 |\n", 2.5, 70, 900),
        ("[titan] 2026-01-01 10:00:00,123 - root - INFO - step: 10  loss:  7.5  tps: 3,363\n", 7.5, 10, None),
        ("01/02 10:00:00 - mmengine - INFO - Epoch(train) [2][ 50/733]  loss: 1.5  loss_cls: 0.4\n", 1.5, 50, 733),
        (
            '[train_inner][INFO] - {"epoch": 3, "update": 2.5, "loss": "1.98", "num_updates": "8074"}\n',
            1.98,
            8074,
            None,
        ),
        ('{"current_steps": 30, "total_steps": 90, "loss": 0.7, "epoch": 0.5}\n', 0.7, 30, 90),
        ('{"step": 300, "train/loss": 0.25, "eval/loss": 0.5}\n', 0.25, 300, None),
        ("Epoch [3/10], Step [100/600], Loss: 0.31\n", 0.31, 100, 600),
        ('it [  70/4000] seen 12_800 loss  "3.1E-01"\n', 0.31, 70, 4000),
        ("step 1,200: holdout_loss 0.91 fit_loss 0.62\n", 0.62, 1200, None),
        ("step 5 loss 0.4417Saving weights\n", 0.4417, 5, None),
        ("step 5 loss tensor(0.5, device='cuda:0')\n", 0.5, 5, None),
        ("step 5 avg_loss 0.7 loss 0.6 best_loss=inf aux_loss_factor: 0.25\n", 0.6, 5, None),
        ("step 5 running loss: 0.7\n", 0.7, 5, None),
        ("step 5, avg loss so far is 0.25\n", 0.25, 5, None),
        ("Average loss at step  5 :  0.25\n", 0.25, 5, None),
        ("Total loss of the model at iteration 5 is 0.25\n", 0.25, 5, None),
        ("step 5 loss 0.25\nLoss on the validation batches: 0.5\n", 0.25, 5, None),
        ("step 5 train/val loss: 0.25/0.5\n", 0.25, 5, None),
        ("step 5 Loss: train 0.25, val 0.5\n", 0.25, 5, None),
        ("step 5 train_obj 0.25 valid_obj 0.5\n", 0.25, 5, None),
        ("step 5 Train-cross-entropy=0.25\n", 0.25, 5, None),
        ("step 5 训练损失: 0.25\n", 0.25, 5, None),
        ("(iter: 5, time: 0.056) G_GAN: 0.25 G_L1: 2.2\n", 0.25, 5, None),
        (" 5: 0.25, 0.31 avg loss, 0.001 rate, 3.1 seconds, 320 images\n", 0.25, 5, None),
        ("step 5 pg_loss -0.07\n", -0.07, 5, None),
        ("step 5 loss 0.5\nValidation: step 5 loss 0.9\nTest set: Average loss: 0.8\n", 0.5, 5, None),
        ("step 5 loss 0.5\nVAL - Epoch 1:\n  Loss: 0.9\n", 0.5, 5, None),
        ("step 5 loss 0.5\nSample: the loss = 9.5 when alpha = 3\n", 0.5, 5, None),
        ("tenant-7 step 5 nan_batches=0 best=inf dev=cuda:0 config=base user=bob loss=0.5\n", 0.5, 5, None),
        ("2026-03-01 10:00:00 - test - INFO - ### Step 5 time=12ms loss=0.5\n", 0.5, 5, None),
        ("Training loss (for one batch) at step 5: 0.5\n", 0.5, 5, None),
        ("step 5 losses: {'recon': 0.5, 'kl': 0.1}\n", 0.5, 5, None),
        ('{"step": 5, "loss": 0.5, "split": "train"}\n{"step": 5, "loss": NaN, "split": "val"}\n', 0.5, 5, None),
        ("step 4 loss=5.1e-03\nstep 5 loss=4.9", 0.0051, 4, None),
        ("# step,top-1 acc,loss\n5,0.9,0.5\n", 0.5, 5, None),
        ("".join(f"node1: {line}\n" for line in YOLO.splitlines()), 1.153, 4, 8),
        (YOLO, 1.153, 4, 8),
    ],
)
def test_the_training_loss_and_the_step_are_found(text, loss, step, total):
    report = look(text)
    assert (report.metrics["loss"], report.progress.step, report.progress.total) == (loss, step, total)
    assert fired(report) == {}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: "Loss by epoch\n\n" + text.replace("\n", "\r\n,,,\r\n\r\n"),
        lambda text: "\ufeff" + "\n".join('"' + line.replace(",", '","') + '"' for line in text.splitlines()),
    ],
)
def test_a_csv_is_read_however_it_is_saved(saved):
    rows = "".join(f"0,{step},{1 / step:.6f},\n0,{step},,9.5\n" for step in range(1, 3001))
    report = look(saved("epoch,step,train_loss,val_loss\n" + rows))
    assert (report.metrics["loss"], report.progress.step) == (0.000333, 3000)


@pytest.mark.parametrize(
    ("name", "alerts"),
    [
        ("keras_history_nan.csv", {"nan": "critical"}),
        ("lightning_metrics.csv", {}),
        ("trainer_state.json", {}),
        ("trainer_state_nan.json", {"nan": "critical"}),
    ],
)
def test_the_metrics_files_of_trainers_are_read(name, alerts):
    report = look((DATA / "metrics" / name).read_bytes())
    assert report.metrics["loss"] is not None
    assert fired(report) == alerts


def test_the_job_file_can_name_the_loss_and_alpha():
    report = look("step 1 loss 9 objective_a 0.5 alpha 7.5 gate 1.5\n", keys="names: {loss: objective_a, alpha: gate}")
    assert (report.metrics["loss"], report.metrics["alpha"], fired(report)) == (0.5, 1.5, {})


def test_the_pace_and_the_time_left_are_estimated():
    bar = look(" 25%|██▌       | 1240/5000 [2:14:20<6:47:20,  6.50s/it]\r{'loss': 0.8, 'epoch': 0.2}\n").progress
    assert (bar.seconds_per_step, bar.eta_seconds) == (6.5, 3760 * 6.5)
    stamped = look("".join(f"2026-01-01 10:{n:02}:00 step {n * 10}/1000 loss 0.5\n" for n in range(1, 11))).progress
    assert (stamped.seconds_per_step, stamped.eta_seconds) == (6, 900 * 6)
    keras = look("Epoch 3/6\n20/40 ━━━━━━━━━━ 0s 500ms/step - loss: 0.6\n").progress
    assert (keras.fraction, keras.eta_seconds) == (100 / 240, 70)
    assert look(steps(last=100), age=600).progress.eta_seconds == pytest.approx(5400)


def test_other_bars_are_not_training():
    text = (
        "Map: 100%|██████████| 48/48 [00:00<00:00, 80.5 examples/s]\n"
        "\r 10%|█         | 12/120 [00:01<00:09, 12.0it/s]\r{'loss': 2.0, 'epoch': 0.1}\n"
        "\r100%|██████████| 6/6 [00:00<00:00, 50.0it/s]\x1b[A"
    )
    report = look(text, alive=False)
    assert (report.progress.step, report.progress.total, report.state) == (12, 120, "gone")


def test_a_long_evaluation_does_not_hide_a_nan_above_it():
    training = "\r 30%|███  | 30/100 [00:30<01:10, 1.0it/s]\r{'loss': '0', 'grad_norm': 'nan', 'epoch': '0.3'}\n"
    report = look(training + "\r 79%|████ | 79/100 [00:01<00:01, 9.0it/s]\x1b[A\n" * 40_000)
    assert (report.progress.step, fired(report)) == (30, {"nan": "critical"})


def test_a_large_log_is_sampled_over_its_whole_length():
    points = read(steps(last=200_000, total=10**6)).numbers.series["loss"].points
    assert len(points) < 120
    assert {point.step * 10 // 200_001 for point in points} == set(range(10))


@pytest.mark.parametrize("filler", ["loss_nano=1 ", "step 1/ alpha= ", ".", " ", "Error: ", "|", "1,", "(((["])
def test_a_huge_line_of_near_matches_is_read_to_its_end(filler):
    assert fired(look(steps() + filler * (10**6 // len(filler)) + " step 31/1000 loss=nan\n")) == {"nan": "critical"}


def test_the_tail_shows_each_line_as_a_terminal_would():
    assert look("one\n\ntwo\r\n\x1b[1mthree\x1b[0m\n 1%|\r 2%|\nfive\nsix").tail == [
        "two",
        "three",
        " 2%|",
        "five",
        "six",
    ]


def test_a_profile_holds_no_loss():
    assert not read(
        "   ncalls  tottime  filename:lineno(function)\n  400  0.120  loss.py:527(forward)\n"
    ).numbers.series


def test_a_table_with_a_row_for_each_split():
    numbers = read("split  epoch  cost  err\ntrn  1  0.5  0.14\ndev  1  0.7  0.21\n").numbers
    assert [point.value for point in numbers.series["loss"].points] == [0.5]


def test_a_row_that_lacks_its_last_column():
    text = "  Epoch  gpu_mem  box  obj  cls  total  labels  img_size\n  0/49  5.1G  0.08  0.02  0.03  0.13  212\n"
    assert read(text).numbers.series["loss"].last.value == 0.13


def test_speechbrain_announces_a_nan():
    assert fired(look(steps() + "speechbrain.core - Loss is is NaN\n")) == {"nan": "critical"}


def test_the_latest_gradient_norms_are_all_read_from_lines_of_their_own():
    text = "".join(f"step {n} loss 0.5\nclipping\ngrad_norm: {n}\n" for n in range(1, 500))
    norms = read(text).numbers.series["grad_norm"].points
    assert [point.value for point in norms[-24:]] == list(range(476, 500))


def test_a_binary_file_yields_no_number(user):
    user.job("\x18\0\0\0\0\0\0\0\x03\x7fK\t\n" + "\x10\x05*\x0b\nloss=7\x15\0\0\x01\n" * 20)
    report = user.check()
    assert not report["metrics"].get("loss")
    assert "it is binary" in str(report["alerts"])


def test_the_losses_around_the_start_of_a_streak_of_zeros_are_read():
    text = "".join(f"step {n} loss {0.5 if n < 7777 else 0.0}\n" for n in range(1, 20_000))
    assert {point.step for point in read(text).numbers.series["loss"].points} >= set(range(7772, 7778))
