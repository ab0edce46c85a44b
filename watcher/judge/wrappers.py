"""Has a job's wrapper outlived a crash, so that its silence is a pause and no hang? Pure."""

import os
import re

from watcher.model.log import Log
from watcher.model.process import START_SLACK_SECONDS, Member, Process

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PLUMBING = ("sh", "bash", "dash", "zsh", "tee", "cat", "ts")
# Training crashed, retrying in 300 seconds, or: Sleeping for 5m before the next attempt
_WILL_TRY_AGAIN = (
    r"(?i)\b(?:retry(?:ing)?|restart(?:ing)?|relaunching|trying again|resuming) (?:\w+ ){0,2}(?:in|after) \d"
    r"|\b(?:sleeping|waiting) .{0,30}before .{0,20}(?:retry|restart|attempt|run\b)"
    r"|\b(?:retrying|restarting|relaunching)\W*$"
)
_ABOUT_A_REQUEST = r"(?i)wandb|http|connect|upload|download|\wError: "  # wandb: Network error, retrying in 5s


def has_moved_on(log: Log, process: Process | None, last_write: float) -> bool:
    return _says_so(log) or bool(process and _has_only_new_children(process, last_write))


def _says_so(log: Log) -> bool:
    last_line = "".join(log.tail[-1:])
    return bool(re.search(_WILL_TRY_AGAIN, last_line)) and not re.search(_ABOUT_A_REQUEST, last_line)


def _has_only_new_children(process: Process, last_write: float) -> bool:
    """Whatever wrote the error has gone, and the job has started something else since."""
    if not process.members or not process.started or process.started > last_write:
        return False
    wrapper, *children = process.members
    workers = [child for child in children if _program(child) not in _PLUMBING]
    silent_from = last_write - process.started
    return bool(workers) and all(_is_new(worker, wrapper, silent_from) for worker in workers)


def _is_new(worker: Member, wrapper: Member, silent_from: float) -> bool:
    """`silent_from` is in seconds since the wrapper's start. A first child may crash within the slack."""
    began = (worker.identity.ticks - wrapper.identity.ticks) / _TICKS_PER_SECOND
    is_first = began < START_SLACK_SECONDS and _program(worker) != "sleep"
    return not is_first and began >= silent_from - START_SLACK_SECONDS


def _program(member: Member) -> str:
    return os.path.basename(member.command.partition(" ")[0])
