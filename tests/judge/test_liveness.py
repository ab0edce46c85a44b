import time

import pytest
from helpers.judging import fired, look, process, read
from helpers.user import OOM, steps

from watcher.model.host import Artifact
from watcher.model.run import RunState

AT_ZERO = "\r  0%|          | 0/120 [00:00<?, ?it/s]"
SLOW = " 10%|█         | 10/100 [1:40:00<15:00:00, 600.00s/it]"
MINUTE = 60


@pytest.mark.parametrize(
    ("text", "minutes", "alerts"),
    [
        (steps(), 14, {}),
        (steps(), 16, {"stall": "critical"}),
        (SLOW, 49, {}),
        (SLOW, 51, {"stall": "critical"}),
        (AT_ZERO, 29, {}),
        (AT_ZERO, 31, {"stall": "critical"}),
        ("Starting training...\n", 29, {}),
        ("Starting training...\n", 31, {"stall": "warning"}),
        (steps() + OOM, 0.5, {}),
        (steps() + OOM, 1.1, {"error": "critical"}),
        (steps() + OOM, 99, {"error": "critical"}),
        (steps() + OOM + steps(31, 32), 5, {}),
        (
            steps()
            + "ERROR could not plot\n"
            + OOM.replace("<module>", "plot").replace("torch.OutOfMemoryError: CUDA", "KeyError:"),
            5,
            {},
        ),
    ],
)
def test_a_live_job_whose_log_is_still(text, minutes, alerts):
    assert fired(look(text, quiet_for=minutes * MINUTE)) == alerts


def test_epochs_with_no_clock_are_timed_by_the_age_of_the_process():
    text = "".join(f"Epoch {epoch} loss 0.5\n" for epoch in range(1, 4))
    assert fired(look(text, quiet_for=50 * MINUTE, age=170 * MINUTE)) == {}
    assert fired(look(text, quiet_for=250 * MINUTE, age=370 * MINUTE)) == {"stall": "critical"}


@pytest.mark.parametrize(
    ("before", "after", "alerts"),
    [
        ("", "Retry 7 of 99 at 03:14:00\n", {"stall": "critical"}),
        (
            "Evaluating:  1%| | 1/99 [00:01<01:00, 1.0it/s]\r",
            "Evaluating:  1%| | 1/99 [20:00<01:00, 1.0it/s]\r",
            {"stall": "critical"},
        ),
        ("Evaluating:  1%| | 1/99 [00:01<01:00, 1.0it/s]\r", "Evaluating:  2%| | 2/99 [20:00<01:00, 1.0it/s]\r", {}),
        (
            "model.bin:  1%| | 1.1G/9.9G [00:01<01:00, 9MB/s]\r",
            "model.bin:  1%| | 1.2G/9.9G [20:00<01:00, 9MB/s]\r",
            {},
        ),
    ],
)
def test_with_memory_only_real_movement_keeps_it_quiet(before, after, alerts):
    past = RunState(
        run="1",
        activity=read(steps() + before).numbers.pacing.activity,
        moved_at=time.time() - 20 * MINUTE,
        trained=True,
    )
    assert fired(look(steps() + before + after, past=past)) == alerts


def test_a_stopped_process():
    stopped = process()
    stopped.members[0].stopped = True
    assert look(steps(), process=stopped).alerts[0].summary == "process 7 is stopped at step 30 of 1,000"


def test_deadline():
    assert fired(look(SLOW, keys="deadline: 17h", age=100 * MINUTE)) == {}
    [alert] = look(SLOW, keys="deadline: 16h", age=100 * MINUTE).alerts
    assert (alert.rule, alert.summary) == ("deadline", "it needs 15h more, and has 14h 20m left")


@pytest.mark.parametrize(("age", "words"), [(None, "is missing"), (7200, "is older than the run"), (5, None)])
def test_expect(age, words):
    saved = Artifact("model.bin", time.time() - age if age else None)
    report = look(steps(), alive=False, exit_code=0, age=3600, artifacts=[saved])
    assert [alert.summary for alert in report.alerts] == ([f"it finished, but model.bin {words}"] if words else [])
