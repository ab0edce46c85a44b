import os
import signal
import time

from watcher.support import isolate


def hang():
    time.sleep(600)


def test_a_value_an_error_a_crash_and_a_hang():
    functions = {
        "value": lambda: b"x" * 10**6,
        "error": lambda: 1 / 0,
        "crash": lambda: os.kill(os.getpid(), signal.SIGKILL),
    }
    assert dict(isolate.calls(functions)) == {
        "value": b"x" * 10**6,
        "error": isolate.Failed("ZeroDivisionError: division by zero"),
        "crash": isolate.Failed("it crashed (Killed)"),
    }
    assert isolate.call(hang, seconds=0.1).hung


def test_a_step_that_fails_costs_no_other():
    results = {
        (task, step): result for task, step, result in isolate.steps([[int, hang, float], [hang], [str]], seconds=2)
    }
    assert {place: result for place, result in results.items() if not isinstance(result, isolate.Failed)} == {
        (0, 0): 0,
        (0, 2): 0.0,
        (2, 0): "",
    }
    assert len(results) == 5
