import os
import signal
import time

from watcher import guard


def hang():
    time.sleep(600)


def test_a_value_an_error_a_crash_and_a_hang():
    functions = {
        "value": lambda: b"x" * 10**6,
        "error": lambda: 1 / 0,
        "crash": lambda: os.kill(os.getpid(), signal.SIGKILL),
    }
    assert dict(guard.calls(functions)) == {
        "value": b"x" * 10**6,
        "error": guard.Failed("ZeroDivisionError: division by zero"),
        "crash": guard.Failed("it crashed (Killed)"),
    }
    assert guard.call(hang, seconds=0.1).hung


def test_a_step_that_fails_costs_no_other():
    results = {
        (task, step): result for task, step, result in guard.steps([[int, hang, float], [hang], [str]], seconds=2)
    }
    assert {place: result for place, result in results.items() if not isinstance(result, guard.Failed)} == {
        (0, 0): 0,
        (0, 2): 0.0,
        (2, 0): "",
    }
    assert len(results) == 5
