"""Reads single fields of squeue and sacct. A field that cannot be read is None, and does not affect the others."""

import re
import signal
from datetime import datetime, timedelta

from watcher.observe.tree import shell_status

_PLACEHOLDERS = ("(null)", "N/A", "None", "None assigned")
_UNLIMITED_DAYS = 364  # no limit may be shown as a year
_DURATION = re.compile(r"(?:(\d{1,9})-)?(?:(\d\d?):)?(\d\d?):(\d\d)")  # 1-02:03:04 or 3:04
_STATUS_AND_SIGNAL = re.compile(r"(\d{1,3}):(\d{1,3})")  # 3:0 or 0:9
_TASK_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?")  # 3 or 5-9 or 5-9:2
_NODES = r"([^,\[]+)(?:\[([\d,-]+)\]([^,]*))?"  # gpu[07-09,12] or cpu3
_MOST_NODES = 256  # of one range
_LARGEST_WAIT_STATUS = 0xFFFF
_STATUS_SHIFT, _SIGNAL_MASK = 8, 0x7F  # of a status from wait(2)


def text(field: str) -> str:
    """For a report, which cannot hold bytes that are not UTF-8."""
    return "" if field in _PLACEHOLDERS else field.encode(errors="replace").decode()


def number(field: str) -> int | None:
    return int(field) if re.fullmatch(r"[0-9]{1,10}", field) else None


def moment(field: str) -> float | None:
    """`1798190953`, or `2026-12-25T09:29:13` from a wrapper that drops our environment."""
    if (seconds := number(field)) is not None:
        return float(seconds)
    try:
        return datetime.fromisoformat(field).timestamp()
    except (ValueError, OverflowError):
        return None


def time_limit(field: str) -> float | None:
    if not (match := _DURATION.fullmatch(field)):
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    if days >= _UNLIMITED_DAYS:
        return None
    return int(timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds).total_seconds())


def exit_status(field: str) -> int | None:
    """As a shell gives it. squeue 22.05 prints the status of wait(2), so `768` where the others print `3:0`."""
    if match := _STATUS_AND_SIGNAL.fullmatch(field):
        status, killed_by = int(match[1]), int(match[2])
    elif (raw := number(field)) is not None and raw <= _LARGEST_WAIT_STATUS:
        status, killed_by = raw >> _STATUS_SHIFT, raw & _SIGNAL_MASK
    else:
        return None
    if killed_by >= signal.NSIG:  # one of Slurm's own codes, such as 0:125 for running out of memory
        return None
    return status or shell_status(-killed_by)


def task_ranges(field: str) -> list[range]:
    """The tasks of `[1,3,5-9%2]`, in which `%2` limits how many run at once."""
    tasks, _, _ = field.strip("[]").partition("%")
    ranges = []
    for part in tasks.split(","):
        if match := _TASK_RANGE.fullmatch(part):
            first, last, step = match.groups()
            ranges.append(range(int(first), int(last or first) + 1, int(step or 1)))
    return ranges


def node_names(field: str) -> list[str]:
    """gpu07, gpu08 and cpu3 for `gpu[07-08],cpu3`."""
    names = []
    for prefix, numbers, suffix in re.findall(_NODES, field):
        width = len(re.split("[,-]", numbers)[0])
        spelt = [f"{each:0{width}}" for span in task_ranges(numbers) for each in span[:_MOST_NODES]]
        names += [f"{prefix}{each}{suffix}" for each in spelt or [""]]
    return names
