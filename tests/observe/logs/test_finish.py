"""A finish needs evidence about the run itself."""

import pytest
from helpers.judging import look, read


def epochs(last=4, form="Epoch {n} loss {loss}\n", first=1):
    return "".join(form.format(n=n, loss=round(1 / (n + 1), 3)) for n in range(first, last + 1))


def steps(total=40, last=None, form="step {n}/{total} loss {loss}\n"):
    places = range(10, (last or total) + 1, 10)
    return "".join(form.format(n=n, total=total, loss=round(9 / n, 3)) for n in places)


def bar(count, total, title="", values=""):
    return f"\r{title}{100 * count // total}%|####      | {count}/{total} [00:10<00:00, 3.10it/s{values}]"


def whole_bar(total, title="", values=""):
    return "".join(bar(count, total, title, values) for count in (0, total // 2, total)) + "\n"


def losses(first, last):
    return "".join(f"{{'loss': {2 - n / 100}, 'epoch': {n / 100}}}\n" for n in range(first, last + 1))


def state(text):
    return look(text, alive=False).state


YOLO = "Epoch  gpu_mem  box  obj  cls  labels  img_size\n"
YOLO_ROW = "  {n}/1  2.10G  0.1102  0.0311  0.0402  57  640: 100%|##########| 120/120 [01:02<00:00, 1.92it/s]\n"

NOT_THE_RUNS_COUNT = {
    "a round that is repeated": "Step 200 of 200; Loss: 9.0\nAnother round follows.\nStep 200 of 200; Loss: 4.5\n",
    "an inner counter": epochs(form="Update 1/1, Policy Loss: {loss}\n"),
    "an inner loop": steps(form="iteration:1 step:{n}/{total}, loss: {loss}\n"),
    "a list of stages": "Step 1/3: fetch\nStep 2/3: split\nStep 3/3: fit\n",
    "a loading bar": whole_bar(900) + "loss 0.5\n",
    "a bar with no loss": whole_bar(38, "training: "),
    "the batches of one epoch": steps(form="Batch {n}/{total} loss {loss}\n"),
    "Keras's bar of one epoch": steps(form="{n}/{total} [=====>....] - 7s - loss: {loss}\n"),
    "a scan of the training set": whole_bar(900, "train: Scanning labels: "),
    "an evaluation's bar": losses(1, 3) + whole_bar(4) + losses(4, 9),
    "the second evaluation's bar": losses(1, 3) + whole_bar(4) + losses(4, 9) + whole_bar(4),
    "a full bar before another": whole_bar(90, "Training: ", ", loss=0.5") + bar(10, 500),
    "a full count before more losses": steps() + epochs(form="loss {loss}\n"),
    "epoch 0 of 0 and 1": YOLO + YOLO_ROW.format(n=0),
    "epoch 23 of 0 to 24": epochs(23, "Epoch {n}/24 loss {loss}\n", first=0),
    "the last epoch's heading": epochs(form="Epoch {n}/5\nacc {loss}\n") + "Epoch 5/5\n",
    "the last epoch's first loss": epochs(form="Epoch {n}/5\n" + "loss {loss}\n" * 4) + "Epoch 5/5\nloss 0.1\n",
    "the first of the epochs in the settings": "epochs: 3\n" + steps(),
    "the first epoch, by its evaluation": steps() + "Epoch 1 val_loss 0.5\n",
}


@pytest.mark.parametrize("kind", NOT_THE_RUNS_COUNT)
def test_a_full_count_that_is_not_the_runs_is_no_finish(kind):
    assert state(NOT_THE_RUNS_COUNT[kind]) == "gone"


@pytest.mark.parametrize(
    "text",
    [
        "step 9/9 loss=0.5\n",
        steps() + "final loss 0.2\n" + whole_bar(5),
        "epochs: 3\nmax_steps: 40\n" + steps(),
        bar(0, 9) + "\n" + losses(1, 4) + bar(5, 9) + "\n" + losses(5, 9) + bar(9, 9),
        YOLO + YOLO_ROW.format(n=0) + YOLO_ROW.format(n=1),
        epochs(24, "Epoch {n}/24 loss {loss}\n", first=0),
        epochs(5, "Epoch {n}/5\n" + "loss {loss}\n" * 4),
        epochs(5, "Epoch {n}/5 | test acc {loss}\n"),
        steps(form="Train: {n:06}/{total:06}, Loss/MSE: {loss}\n") + "Validation: 20/20...\n",
    ],
)
def test_the_runs_own_count_at_its_end_is_a_finish(text):
    assert state(text) == "finished"


@pytest.mark.parametrize(
    "line",
    [
        "Early stopping at step 2 due to reaching max kl: 0.05",
        "wrote out/gru_without_early_stopping.csv",
        "see training_done.txt",
        "LAST = 900  # set it to early-stop",
        '    log("Training finished")',
        "    runtime = metrics['train_runtime']",
        "Evaluation over 10 episodes: 491.170",
        "Evaluation finished",
        "Done training the tokenizer",
        "Download completed successfully",
        "Training time for epoch 4: 12s",
        "train_end: 2020-12-31",
        "Will upload once training is done",
    ],
)
def test_a_line_about_something_else_is_no_finish(line):
    assert state(epochs() + line + "\n") == "gone"


@pytest.mark.parametrize(
    "line",
    [
        "[done] weights=out/denoiser.pt",
        "phase=train_done weights=out/best best_step=40",
        '{"event": "training_end", "seconds": 12}',
        "Training finished after not improving. Early Stop!",
        "Training complete. Loading the best model",
        "# Training finished #",
        "Saving checkpoint to out/model_final.pth",
    ],
)
def test_a_line_about_the_runs_end_is_a_finish(line):
    assert look(epochs() + line + "\n", alive=False).evidence == [line]


DONE = "Training complete.\n"
CYCLES = {
    "steps": steps(),
    "steps and a remark": steps() + "Not converged, so another round follows.\n",
    "bars": whole_bar(40, "train: ", ", loss=0.5") + whole_bar(8, "val: "),
}


@pytest.mark.parametrize("kind", CYCLES)
@pytest.mark.parametrize("opening", ["", "Loading the tokenizer\nBuilding the network\n"])
def test_a_death_between_epochs_that_are_never_counted_is_no_finish(opening, kind):
    assert state(opening + CYCLES[kind] * 3) == "gone"
    assert state(opening + CYCLES[kind] * 3 + DONE) == "finished"


def test_a_sweeps_last_run_ends_at_its_last_step():
    assert state("=== model=a\n" + steps() + "=== model=bb\n" + steps()) == "finished"


def test_a_second_run_of_one_script_ends_at_its_last_step():
    assert state(("Loading the tokenizer\nBuilding the network\n" + steps()) * 2) == "finished"


@pytest.mark.parametrize("end", ["", DONE, "Early stopping\n"])
@pytest.mark.parametrize(
    ("opening", "heading", "counts"),
    [
        ("", "=== Fold {}/3 ===\n", (1, 2, 3)),
        ("[HYDRA] Launching 3 jobs locally\n", "[HYDRA] \t#{0} : lr={0}\n", (0, 1, 2)),
        ("", "Seed {} of 3\n", (0, 1, 2)),
        ("3-fold cross-validation\n", "Fold {}\n", (1, 2, 3)),
    ],
)
def test_only_the_last_fold_ends_the_job(opening, heading, counts, end):
    folds = [heading.format(count) + epochs(4, "Epoch {n}/4 loss {loss}\n") + end for count in counts]
    assert [state(opening + "".join(folds[:count])) for count in (1, 2, 3)] == ["gone", "gone", "finished"]


@pytest.mark.parametrize("start", ["Starting fine-tuning\n", "--- Stage 2 ---\n"])
def test_a_new_start_undoes_a_finish(start):
    assert state(steps() + DONE + start) == "gone"


def test_the_users_own_finish_line_ends_any_fold():
    text = "Fold 1/5\n" + steps() + "fertig\n"
    assert look(text, alive=False, keys="patterns: {finished: '^fertig'}").state == "finished"


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"Epoch {n}/3\n" + whole_bar(40, values=", loss=0.5") + whole_bar(8) for n in (1, 2)) + "Epoch 3/3\n",
        whole_bar(9) + "".join(bar(n, 99) + "\n" + losses(n, n) + whole_bar(4) for n in range(9, 99, 9)),
        epochs(6, "Epoch {n}/9 loss {loss}\nTraining time: 3s\nTesting done\n"),
    ],
    ids=["a bar for each epoch", "Trainer", "remarks after each epoch"],
)
def test_no_part_of_an_unfinished_log_is_a_finish(text):
    lines = text.splitlines(keepends=True)
    parts = (read("".join(lines[:count])) for count in range(1, len(lines) + 1))
    assert not any(part.shows_an_end for part in parts)


def test_a_hint_after_the_first_epoch_may_follow_every_epoch():
    first = steps(form="epoch 1 step {n} loss {loss}\n")
    assert state(first + "Total time: 12s\n") == "gone"
    assert state(first + first.replace("epoch 1", "epoch 2") + "Total time: 24s\n") == "finished"


@pytest.mark.parametrize(
    ("text", "step", "total", "epoch"),
    [
        (steps(form="steps={n} eval_reward={loss}\n") + "best_step=20\n", 40, None, None),
        (steps(last=30, form="{n}/{total} loss {loss}\n"), 30, 40, None),
        (steps(form="12/31 23:59:59 loss {loss}\n"), None, None, None),
        (steps(form=" {n}: {loss}, {loss} avg loss, 0.001 rate\n"), 40, None, None),
        (steps(form="[{n}]\ttrain-logloss:{loss}\n"), 40, None, None),
        (steps(form="[2,  {n}] loss: {loss}\n"), 40, None, 2),
        (steps(form="After {n} training steps, loss is {loss}\n"), 40, None, None),
        (steps(form="Round {n}, loss {loss}\n"), 40, None, None),
        (steps(form="optimizer_step={n} loss={loss}\n"), 40, None, None),
        (steps(form="num_steps=500 loss={loss}\n"), None, None, None),
        (steps(form="[{n}] loss: {loss}\n"), 40, None, None),
        (steps(form="[0] loss: {loss}\n[1] loss: {loss}\n"), None, None, None),
        (steps(last=30, form="[step={n}/{total},epoch=1]\n  train/loss={loss}\n"), 30, 40, 1),
        (epochs(form="Epochs: {n} | Train Loss: {loss}\n"), None, None, 4),
        (steps(form="Epoch 2/7  ━━━╺━━━━ {n}/50 0:00:01 • 0:00:05 9.2it/s\n  train_loss: {loss}\n"), 40, 50, 2),
        (epochs(form="Epoch: {n}, Steps: 80 | Train Loss: {loss}\n"), None, None, 4),
        (epochs(form="Epoch: {n} | Test Acc: {loss}\n"), None, None, 4),
        (epochs(form="End of epoch {n} / 100\nloss {loss}\n"), None, None, 4),
        (epochs(9) + epochs(form="epoch {n}, validation error {loss}\n"), None, None, 4),
        (losses(1, 3) + whole_bar(4) + losses(4, 9), None, None, 0.09),
        (losses(1, 9) + "{'train_runtime': 8.1, 'train_loss': 1.9, 'epoch': 1.0}\n" + bar(9, 9), 9, 9, 1),
    ],
)
def test_where_the_run_is(text, step, total, epoch):
    progress = read(text).numbers.progress
    assert (progress.step, progress.total, progress.epoch) == (step, total, epoch)


@pytest.mark.parametrize(("passes", "end"), [(1, "finished"), (6, "gone")])
def test_one_epoch_again_and_again_is_a_loop_of_unknown_length(passes, end):
    bar = "Epoch 1/1\n500/500 [==============================] - 12s - loss: {:.4f}\nsampling\n"
    assert state("".join(bar.format(2 - 0.05 * n) for n in range(passes))) == end


def test_early_stopping_as_the_reason_for_the_end():
    assert state(epochs(form="Epoch {n}/400 loss {loss}\n") + "Run halted by early stopping criterion.\n") == "finished"


def test_a_traceback_in_a_warning_is_harmless_even_without_its_header():
    lines = ['  File "/work/kernel.py", line 5, in <module>', "    build()", "SystemError: it did not compile"]
    warning = "".join(f"W0530 14:48:43.150000 2622 torch/_dynamo/convert_frame.py:1233] {line}\n" for line in lines)
    assert not look(steps(last=20) + warning, quiet_for=90).alerts
