import json
import signal

import pytest
from helpers.user import steps, until


def watch(user, *flags):
    loop = user.start("watcher", "watch", "job.yaml", "--every", "0.2s", *flags, log=False)
    until(lambda: any(json.loads(file.read_text())["ticked_at"] for file in user.state.glob("*.json")))
    return loop


def test_until_done_waits_for_the_end_and_for_its_delivery(user):
    process = user.job(
        chart="off",
        notify={"type": "command", "run": ["sh", "-c", f"echo >> tries; test -e up && cat >> {user.inbox_file}"]},
    )
    loop = watch(user, "--until-done")
    user.append(steps(31, 1000))
    user.end(process)
    tries = user.write("tries", "")
    until(lambda: tries.read_text().count("\n") > 2)
    assert loop.poll() is None
    user.write("up", "")
    assert (loop.wait(60), [message["state"] for message in user.inbox()]) == (0, ["finished"])


@pytest.mark.parametrize(
    ("number", "flags", "code"),
    [(signal.SIGTERM, [], 0), (signal.SIGINT, [], 0), (signal.SIGINT, ["--until-done"], 130)],
)
def test_it_stops_cleanly_and_leaves_the_job_alone(user, number, flags, code):
    process = user.job()
    loop = watch(user, *flags)
    loop.send_signal(number)
    assert (loop.wait(60), process.poll()) == (code, None)


def test_status_every(user):
    user.job(status_every="1s", notify=[user.inbox_target], chart="off")
    watch(user)
    assert until(user.inbox)[0]["event"]["kind"] == "status"
