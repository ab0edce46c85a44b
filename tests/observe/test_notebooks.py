"""A Jupyter kernel as the job. The stand-in has a real one's command line, environment and open files."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime, timedelta, timezone

import psutil
import pytest
from helpers.user import NAN, backdate, kinds, rules, steps, until

from watcher.observe.kernels import kernel_of

# Between cells it waits in its event loop. The end of its input starts a cell that never ends.
KERNEL = """
import os, select, sys, time
held = [open(name, "a") for name in sys.argv[3:]]
loop = select.epoll()
loop.register(0)
loop.poll()
time.sleep(600)
"""
OUT_OF_MEMORY = {"ename": "OutOfMemoryError", "evalue": "CUDA out of memory. Tried to allocate 2.39 GiB"}


@pytest.fixture(autouse=True)
def inbox(user):
    user.configure(notify=user.inbox_target)


def start_kernel(user, *held):
    user.write("ipykernel_launcher.py", KERNEL)
    user.append(steps() + NAN)  # the server's log
    command = [sys.executable, "ipykernel_launcher.py", "-f", "kernel-1.json", *held]
    environment = {**os.environ, "JPY_SESSION_NAME": str(user.folder / "sft.ipynb")}
    server = user.start("sh", "-c", '"$@"; :', "server", *command, stdin=subprocess.PIPE, env=environment)
    [kernel] = until(psutil.Process(server.pid).children)
    user.write("job.yaml", f"pid: {kernel.pid}\n")
    until(lambda: kernel_of(kernel) and kernel_of(kernel).idle)
    return server, kernel


def failed_cell(count=3, ran_at=None, **error):
    output = {"output_type": "error", "traceback": [], **OUT_OF_MEMORY, **error}
    metadata = {"execution": {"iopub.execute_input": f"{ran_at:%Y-%m-%dT%H:%M:%S.%f}Z"}} if ran_at else {}
    cell = {"cell_type": "code", "source": ["train(\n", ")"], "execution_count": count}
    return {**cell, "outputs": [output], "metadata": metadata}


def save(user, *cells):
    return user.write("sft.ipynb", json.dumps({"cells": cells, "nbformat": 4}))


def test_only_an_error_of_this_kernel_is_sent_and_its_end_is_too(user):
    old = failed_cell(9, ename="KeyError", evalue="'old'")
    backdate(save(user, old), 3600)
    server, kernel = start_kernel(user)
    assert (user.tick(), user.last["logs"]) == ([], [])
    assert any("sft.ipynb, and is idle" in note for note in user.last["notes"])
    save(user, old, failed_cell(2, ename="KeyboardInterrupt"))
    assert user.tick() == []

    save(user, old, failed_cell(evalue=f"CUDA out of memory. hf_{'a1' * 17}"))
    [message] = user.tick()
    assert (message["state"], message["summary"]) == ("running", "cell [3] of sft.ipynb failed: CUDA out of memory")
    assert not any("a1a1" in path.read_text() for path in user.state.rglob("*") if path.is_file())
    user.write("sft.ipynb", '{"cells": [')
    assert user.tick() == []
    save(user, old)
    assert kinds(user.tick()) == [("recovery", {})]

    kernel.kill()
    server.wait()
    [message] = user.tick()
    assert (message["state"], message["status"]) == ("gone", "critical")
    assert message["summary"].startswith("the kernel of sft.ipynb has ended")


def test_an_error_that_is_there_at_the_first_look_needs_proof(user):
    _, kernel = start_kernel(user)
    now = datetime.now(timezone.utc)
    save(user, failed_cell())
    report = user.check()
    assert (rules(report), any("may be an earlier kernel's" in note for note in report["notes"])) == ({}, True)
    save(user, failed_cell(ran_at=now - timedelta(days=1)), failed_cell(traceback=["/tmp/ipykernel_1/12.py in f()"]))
    assert rules(user.check()) == {}
    for cell in (failed_cell(ran_at=now), failed_cell(traceback=[f"/tmp/ipykernel_{kernel.pid}/12.py in f()"])):
        save(user, cell)
        assert rules(user.check()) == {"error": "critical"}


@pytest.mark.parametrize(("days_ago", "alerts"), [(0, {"error": "critical"}), (1, {})])
def test_ipythons_history_says_whose_cell_it_was(user, days_ago, alerts):
    start_kernel(user, "history.sqlite")
    with closing(sqlite3.connect("history.sqlite")) as history, history:
        history.execute(
            "CREATE TABLE sessions AS SELECT 1 session, ? start", [str(datetime.now() - timedelta(days_ago))]
        )
        history.execute("CREATE TABLE history AS SELECT 1 session, 3 line, ? source_raw", ["train(\n)"])
    save(user, failed_cell())
    assert rules(user.check()) == alerts


def test_a_still_tracker_is_a_stall_only_while_a_cell_runs(user, clock):
    server, kernel = start_kernel(user)
    table = user.write("metrics.csv", "step,loss\n" + "".join(f"{n},{1 / n}\n" for n in range(1, 30)))
    user.edit(tracker=str(table))
    assert (user.tick(under=clock(0)), user.tick(under=clock(120)), user.last["progress"]["step"]) == ([], [], 29)
    server.stdin.close()
    until(lambda: not kernel_of(kernel).idle)
    assert user.tick(under=clock(125)) == []
    assert kinds(user.tick(under=clock(170))) == [("alert", {"stall": "critical"})]
