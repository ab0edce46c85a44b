"""A writer that buffers neither raises a stall nor hides one."""

import socket
import time

import pytest
import yaml
from helpers.trackers import BLOCK, WANDB_HEADER, first_event, history, scalars, wandb_file
from helpers.user import backdate, kinds, rules, steps

MINUTE, HOUR = 60, 3600
STALL = {"stall": "critical"}


def watch(user, path, still_for, **keys):
    backdate(path, still_for)
    user.write("job.yaml", yaml.safe_dump({"tracker": str(path), **keys}))
    return rules(user.check())


def wandb_run(user, size, still_for):
    """A row a minute, of which about 50 fill a block."""
    end = time.time() - still_for
    rows = [history(end - (100 - step) * MINUTE, step, {"loss": 1 / step, "text": "x" * 600}) for step in range(1, 121)]
    return user.write("run-ab12.wandb", wandb_file(rows)[:size])


@pytest.mark.parametrize(
    ("size", "still_for", "alerts"),
    [(2 * BLOCK, 45 * MINUTE, {}), (2 * BLOCK, 3 * HOUR, STALL), (2 * BLOCK + 900, 45 * MINUTE, STALL)],
    ids=["a block is filling", "it would be full by now", "it saves by the clock"],
)
def test_wandb_that_saves_only_full_blocks(user, size, still_for, alerts):
    assert watch(user, wandb_run(user, size, still_for), still_for) == alerts


def test_a_log_that_has_kept_up_shows_the_stall_at_once(user):
    user.append(steps())
    backdate(user.log, 45 * MINUTE)
    assert watch(user, wandb_run(user, 2 * BLOCK, HOUR), HOUR, log=str(user.log)) == STALL


@pytest.mark.parametrize(("waited", "alerts"), [(HOUR, {}), (3 * HOUR, {"stall": "warning"})])
def test_the_first_block_may_take_long(user, waited, alerts):
    user.append("wandb: Run data is saved locally\n")
    backdate(user.log, waited)
    assert watch(user, user.write("run-ab12.wandb", WANDB_HEADER), waited, log=str(user.log)) == alerts


def test_a_tracker_that_has_only_just_been_found_is_no_movement(user):
    job = user.job(notify=user.inbox_target)
    name = f"runs/events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{job.pid}.0"
    values = b"".join(scalars(time.time(), step, {"loss": 1 / step}) for step in range(1, 31))
    events = user.write(name, first_event(time.time()) + values)
    assert (user.tick(), user.last["logs"]) == ([], [str(user.log)])
    user.edit(thresholds={"stall": "0.1s", "startup": "off"})
    assert kinds(user.tick()) == [("alert", STALL)]
    assert str(events) in user.last["logs"]
