"""The many ways in which scripts write a loss, a count and their own end."""

import pytest
from helpers.judging import fired, look, read

from watcher.observe.logs.farewells import read_farewell

FALLING = (0.9, 0.6, 0.4, 0.3, 0.25)


def logged(line, values=FALLING):
    """The counts are 10 to 50."""
    return "".join(line.format(n=10 * index, x=value) + "\n" for index, value in enumerate(values, start=1))


@pytest.mark.parametrize(
    "line",
    [
        "[epoch: 1/20, iter: {n}/400] content: 7.5 total: {x}",
        "Epoch {n}/90 | Train: {x} | Val: 0.7",
        "Epoch {n}/90 train_mse_scaled={x} val_mae=0.7",
        "step {n} L={x} lr=0.001",
        "{n}:\tlearn: {x}\ttest: 0.7\tbest: 0.7 (3)\ttotal: 1.2s\tremaining: 3.4s",
        "[{n}]\ttrain-rmse:{x}\teval-rmse:0.7",
        "epoch={n}, lrate=0.5, error={x}",
        "Epoch: 1, Iters: {n}, G: {x}, D: 0.7",
        "step {n}: {x} loss, 0.8 acc",
        "epoch {n}: {x} train loss, 0.7 val loss",
        "Loss[{n}] = {x}",
        "Train loss {n} {x} Grad Norm 3.1",
        "Época {n}/90 - Pérdida: {x}",
        "Epoch {n} 验证集loss: 0.7, 平均损失: {x}",
        "Epoch {n} Training loss per sample: {x}",
        "Epoch {n} loss on the training set is {x}",
        "Epoch {n} Loss(train/val) {x}/0.7",
        "Loss after mini-batch   {n}: {x}",
    ],
)
def test_a_loss_is_read_by_other_names_and_in_other_orders(line):
    report = look(logged(line))
    assert (report.metrics["loss"], fired(report)) == (0.25, {})


@pytest.mark.parametrize(
    "text",
    [
        logged("Epoch {n}/90 | Train: {x} | Val: 0.7", FALLING[::-1]),
        logged("Epoch {n}/90 | total: {x}s"),
        logged("Epoch {n}/90 | test error: {x}"),
        logged("Epoch {n}/90 | epsilon: {x}"),
        logged("step {n} | total: {x}", (9.5, 0.5, 0.51, 0.5, 0.52, 0.5)),
        logged("episode {n} | L: {x}", (900, 600, 400, 300)),
        "1 | criterion | CrossEntropyLoss | 0      | train\nEpoch 1/90\n",
        "   MSELoss-12   [-1, 10]   0\n",
        "weights:\n  box_loss: 5.0\n",
        "def run():\n    ce = cross_entropy(logits_for_loss.view(-1, 8))\n",
        "def run():\n    total_loss = 0.0\n",
    ],
)
def test_no_loss_is_invented(text):
    assert "loss" not in read(text).numbers.series


@pytest.mark.parametrize(("name", "nan"), [("loss=", "np.nan"), ("loss=", "nanf"), ("L=", "nan")])
def test_nan_is_caught_in_rarer_spellings(name, nan):
    assert "nan" in fired(look(logged("step {n} " + name + "{x}", (*FALLING, nan, nan, nan))))


@pytest.mark.parametrize(
    ("line", "total"),
    [
        ("(epoch: 1, iters: {n}, time: 0.056) G_GAN: {x} D_real: 1.2", None),
        ("batch loss:{x}\ncurrent step: {n}th step", None),
        ("ite {n}, loss is {x}", None),
        ("i={n} loss={x}", None),
        ("{n}\tTrain total loss: {x}", None),
        ("{n} [D loss: {x}, acc.: 50.00%] [G loss: 0.8]", None),
        ("--- Round number: {n} ---\nTrain Loss: {x}", None),
        ("num of updates: {n}\naction loss: {x}", None),
        ("Ep. 1 : Up. {n} : Sen. 1,000 : Cost {x} : Time 12.1s", None),
        ("     {n}/Unknown - 12s 30ms/step - loss: {x}", None),
        ("Epoch 0: |          | {n}/? [00:10<00:00, 1.2it/s, train_loss={x}]", None),
        ("d: {x}1; g: 1.20:  10%|█         | {n}/400 [00:10<01:00, 1.2it/s]", 400),
        ("[1/9, {n}/400] loss: {x}", 400),
        ("Epoch 1/9 - {n}/400 - loss {x}", 400),
        ("2026-01-01 10:00:00,123 - INFO - {n}/400, train_loss: {x}", 400),
        ("Iter-{n}/400; loss: {x}", 400),
        ("Train-Step [{n} | 400] loss={x}", 400),
        ("Epoch 1, Itrs {n}/400, Loss={x}", 400),
        ("{{'loss': {x}, 'epoch': 0.1, 'global_step/max_steps': '{n}/400'}}", 400),
        ("({n}/400) Data: 0.001s | Batch: 0.05s | Loss: {x}", 400),
        (" [=====>....]  Step: 58ms | Tot: 20s | Loss: {x} | Acc: 50.0% (100/200) {n}/400", 400),
        ("   1% ━╺━━━━━━━━━ {n}/5,000  [ 0:00:03 < 0:10:00 , 603 it/s ]", 5000),
    ],
)
def test_a_step_is_read_under_other_keys(line, total):
    progress = read(logged(line)).numbers.progress
    assert (progress.step, progress.total) == (50, total)


@pytest.mark.parametrize("line", ["loss {x}, correct: {n}/50", "loss {x} | {n}/50 MB", "- 01/{n} 10:00:00 loss {x}"])
def test_other_pairs_are_no_steps(line):
    assert read(logged(line)).numbers.progress.step is None


def test_a_pair_with_no_name_does_not_show_a_finish():
    numbers = read(logged("INFO - {n}/50 loss {x}")).numbers
    assert (numbers.progress.step, numbers.pacing.complete) == (50, False)


def test_glimpses_of_the_evaluation_bar_are_not_runs():
    rounds = (
        f" {10 * n}%|█ | {20 * n}/200 [0{n}:00<09:00, 3.0s/it]\n 50%|█ | {glimpse}/4 [00:00<00:00, 4.7it/s]\n"
        f"{{'loss': 0.{10 - n}, 'epoch': 0.{n}}}\n{{'eval_loss': 1.1, 'eval_runtime': 1.7, 'epoch': 0.{n}}}\n"
        for n, glimpse in enumerate((2, 0, 3, 2, 3, 0, 2), start=1)
    )
    log = read("".join(rounds))
    assert (log.numbers.progress.step, log.numbers.progress.total, log.earlier) == (140, 200, [])


@pytest.mark.parametrize(
    ("line", "farewell"),
    [
        ("Early stopping criteria met", "statement"),
        ("No improvement for 10 epochs, stopping training", "statement"),
        ("Stopped by overfitting detector  (20 iterations wait)", "statement"),
        ("Training session complete", "statement"),
        ("학습 완료", "statement"),
        ("Обучение завершено", "statement"),
        ("Done, trained model saved at out/a.model", "hint"),
        ("All 5 folds completed.", "hint"),
        ("model saved to runs/a/final_ckpt.pt", "hint"),
        ("No improvement for 3 epochs, 2 more before stopping", None),
        ("NaN detected, stopping training", None),
        ("Training success rate: 0.9", None),
        ("Epoch 3 학습 완료", None),
        ("第3轮训练完成", None),
        ("Data loading pipeline finished", None),
    ],
)
def test_the_words_of_an_end(line, farewell):
    assert read_farewell(line) == farewell
