"""Which of a pane's lines are the job's, and where a sliding window goes on."""

import random

import pytest
from helpers.judging import job_with
from helpers.user import OOM, steps

from watcher.model.process import Turn
from watcher.model.runner import Transcript
from watcher.observe.logs import window
from watcher.observe.terminals import prompts, sieve, turns

PROMPTS = [
    "(sft) me@box:~/sft$ ",
    "[me@box sft]$ ",
    "root@a1b2c3:/work# ",
    "me@box sft % ",
    "box% ",
    "me@box ~/sft (main)> ",
    "bash-5.2$ ",
    "$ ",
    "# ",
    "➜  sft git:(main) ✗ ",
    "[10:21:07] ~/sft > ",
    "sft :: ",
]
TYPED = [
    "hunter2",
    "123456",
    "password: 123456",
    "export KEY=0.5abc",
    " export KEY=abc",
    "LR=0.1 python train.py",
    "./run.sh --epochs 3",
    "mytool --epochs 3",
    "echo CUDA out of memory",
    "echo Training complete",
    "grep 'loss=nan' old.log",
    "echo 'Traceback (most recent call last):'",
    "ssh 10.0.0.1",
    "why is it so slow",
    "ValueError: pasted",
    "^[[A^[[A",
]
PRINTED = [
    "Epoch 3/10",
    "val step 30/1000 loss=0.5000",
    "step 31/1000 loss=nan",
    "Loss is nan, stopping training",
    "Test accuracy: 0.93",
    "test f1 = 0.93",
    "{'loss': 2.5, 'grad_norm': 1.1, 'epoch': 0.1}",
    "  epoch    train_loss    valid_loss",
    "      1        0.6931        0.6821",
    "     Epoch   gpu_mem       box       obj",
    "|    total_timesteps    | 2048     |",
    "Saving model checkpoint to out/checkpoint-20",
    "Training complete",
    "Killed",
    "Segmentation fault (core dumped)",
    "[rank1]:[E304 10:21:07.113 ProcessGroupNCCL.cpp:616] Watchdog caught collective operation timeout",
]


def sifted(*lines):
    return sieve.sift(lines, steps().splitlines(), job_with("gpus: []"))


@pytest.mark.parametrize("prompt", PROMPTS)
def test_the_prompt_that_started_the_job_ends_its_turn(prompt):
    lines = ["KeyError: 1", f"{prompt}python -u train.py", "Running: python train.py", '  File "train.py", line 3']
    index, learnt = prompts.launching_line(lines, [["/venv/bin/python", "-u", "train.py"]])
    later = ["step 1 loss=2", "done", f"{prompt.replace('07', '59')}done", "KeyError: 2", prompt.rstrip()]
    own, _ = turns.next_lines(later, Turn(learnt), is_in_front=False)
    assert (index, list(filter(None, own))) == (1, ["step 1 loss=2"])


@pytest.mark.parametrize("typed", TYPED)
def test_typing_is_dropped_and_cut_off_a_step(typed):
    step = steps(31, 31).strip()
    assert sifted(typed, typed, typed + step) == [step]


@pytest.mark.parametrize("typed", ["why is the loss nan", "ask ann about step 40", "pin: abc 1/2", "[1] hunter2"])
def test_a_remark_that_mentions_a_measurement_is_dropped(typed):
    assert sifted(typed) == []


def test_a_sentence_that_the_job_repeats_is_kept():
    lines = ["now at step 40", "now at step 50", "final loss nan", "found NaN in gradients"]
    assert sifted(*lines) == lines


@pytest.mark.parametrize("line", PRINTED)
def test_what_a_job_prints_is_kept(line):
    assert sifted(line) == [line]


def test_typing_on_either_side_of_a_traceback_is_dropped():
    lines = OOM.splitlines()
    assert sifted("hunter2" + lines[0], *lines[1:], "hunter2", "My password is hunter2", " export KEY=abc") == lines


@pytest.mark.parametrize("seed", range(5))
def test_windows_that_overlap_give_each_line_once(seed):
    chance, kept, printed, read = random.Random(seed), Transcript(), [], b""
    for _ in range(60):
        count = len(printed)
        printed += [chance.choice([f"step {count + n}", "a warning"]) for n in range(chance.choice([0, 1, 5, 150]))]
        lines = printed[-200:]
        output = window.extended("tail", kept, lines, lines[window.seen_before(kept, lines) or 0 :], 1, ())
        kept, read = output.transcript, read[: output.start] + output.text
    assert read.decode().splitlines() == printed
