"""Lines that only hint at a finish, and errors that the job might have caught beside a good end."""

import pytest
from helpers.judging import look, read
from helpers.user import steps

NEARLY_DONE, COMPLETE = steps(941, 950), steps(991, 1000)
CAUGHT = 'Traceback (most recent call last):\n  File "train.py", line 7, in save\n    upload()\nValueError: bad\n'
MENTIONED = "ValueError: bad\n"
FINISH, HINT = "Training finished\n", "All done\n"
CHATTER = "closing a shard\n" * 600


@pytest.mark.parametrize(
    "line",
    [
        "All done",
        "2026-01-01 12:00:00,123 INFO - Done",
        "Final test accuracy: 0.91",
        "Saving checkpoint to out/model_final.pth",
        "wandb: Run summary:",
    ],
)
def test_a_hint_near_the_last_step_is_a_finish(line):
    finish = read(f"{NEARLY_DONE}{line}\n").finish
    assert (finish.line, finish.hint) == (line, True)
    assert look(f"{NEARLY_DONE}{line}\n", alive=False).state == "finished"


@pytest.mark.parametrize(
    "text",
    [
        steps() + HINT,
        NEARLY_DONE + HINT + CHATTER,
        steps(931, 940) + HINT + NEARLY_DONE + HINT,
        NEARLY_DONE + "Job finished with an error\n",
        HINT,
    ],
    ids=["far from the last step", "far from the end", "printed in mid-run too", "not a good end", "no steps"],
)
def test_a_hint_is_not_always_a_finish(text):
    assert look(text, alive=False).state == "gone"


def test_a_footer_is_a_finish_even_where_no_step_was_read():
    assert look("wandb: Run summary:\n", alive=False).state == "finished"


def test_a_plain_finish_comes_before_an_earlier_hint():
    finish = read(NEARLY_DONE + HINT + FINISH).finish
    assert (finish.line, finish.hint) == (FINISH.strip(), False)


@pytest.mark.parametrize(
    ("text", "exit_code", "state"),
    [
        pytest.param(NEARLY_DONE + CAUGHT, None, "failed", id="no good end"),
        pytest.param(NEARLY_DONE + CAUGHT, 0, "finished", id="exit status 0"),
        pytest.param(COMPLETE + CAUGHT + FINISH, None, "finished", id="the last step, and a finish after it"),
        pytest.param(COMPLETE + FINISH + CAUGHT, None, "failed", id="a traceback after the finish"),
        pytest.param(COMPLETE + CAUGHT, None, "failed", id="a traceback after the last step"),
        pytest.param(NEARLY_DONE + CAUGHT + FINISH, None, "failed", id="a traceback short of the last step"),
        pytest.param(COMPLETE + MENTIONED, None, "finished", id="one line after the last step"),
        pytest.param(NEARLY_DONE + MENTIONED + FINISH, None, "finished", id="one line, then the trainer's finish"),
        pytest.param(NEARLY_DONE + MENTIONED + HINT, None, "failed", id="one line, then only a wrapper"),
        pytest.param(NEARLY_DONE + MENTIONED + CHATTER + HINT, None, "finished", id="one line, then more work"),
    ],
)
def test_an_error_that_may_have_been_caught_is_weighed_against_a_good_end(text, exit_code, state):
    assert not read(text).failure.certain
    assert look(text, alive=False, exit_code=exit_code).state == state
