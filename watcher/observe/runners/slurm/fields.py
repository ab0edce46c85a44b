"""Reads single fields of squeue and sacct. A field that cannot be read is None, and costs nothing else."""

import re
import signal
from datetime import datetime

from watcher.observe.tree import shell_status

_PLACEHOLDERS = ("(null)", "N/A", "None", "None assigned")
_UNLIMITED_DAYS = 364  # no limit may be shown as a year
_DURATION = re.compile(r"(?:(\d{1,9})-)?(?:(\d\d?):)?(\d\d?):(\d\d)")  # 1-02:03:04 or 3:04
_STATUS_AND_SIGNAL = re.compile(r"(\d{1,3}):(\d{1,3})")  # 3:0 or 0:9
_TASK_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?")  # 3 or 5-9 or 5-9:2
_LARGEST_WAIT_STATUS = 0xFFFF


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
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds if days < _UNLIMITED_DAYS else None


def exit_status(field: str) -> int | None:
    """As a shell gives it. squeue 22.05 prints the status of wait(2), so `768` where the others print `3:0`."""
    if match := _STATUS_AND_SIGNAL.fullmatch(field):
        status, killed_by = int(match[1]), int(match[2])
    elif (raw := number(field)) is not None and raw <= _LARGEST_WAIT_STATUS:
        status, killed_by = raw >> 8, raw & 0x7F
    else:
        return None
    if killed_by >= signal.NSIG:  # a code of Slurm's own, such as 0:125 for running out of memory
        return None
    return status or shell_status(-killed_by)


def task_ranges(field: str) -> list[range]:
    """The tasks of `[1,3,5-9%2]`, in which `%2` limits how many run at once."""
    matches = (_TASK_RANGE.fullmatch(part) for part in field.strip("[]").partition("%")[0].split(","))
    return [range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)) for match in matches if match]
