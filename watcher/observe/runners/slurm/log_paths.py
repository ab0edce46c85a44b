"""Finds a batch job's logs from the file name patterns of sbatch, such as `logs/%x-%j.out`."""

import glob
import os
import re

from msgspec import Struct

from watcher.observe.runners.slurm.commands import release

_SYMBOL = re.compile(r"%%|%(?P<width>\d*)(?P<letter>[AabJjNnrSstux])")
_ADDED_IN = {"b": (24, 11), "r": (25, 11), "S": (25, 11)}  # an older release leaves them in the name
_WIDEST = 10
_NO_TASK = 4294967294  # what %a is outside an array
_UNKNOWN = "\0"  # marks a part that becomes a wildcard; no path holds it


class BatchJob(Struct):
    """What the symbols of a pattern stand for. None means unknown."""

    program: str  # the one that listed the job
    job_id: int
    array_id: int
    task: int | None
    name: str
    user: str
    folder: str
    nodes: str
    restarts: int | None
    sluid: str | None


def find_logs(patterns: list[str], batch: BatchJob) -> list[str]:
    """A path for each pattern, or a glob where a part of it is not known."""
    paths = [_expand(_strip_folder_of_default(pattern, batch), batch) for pattern in patterns if pattern != os.devnull]
    return list(dict.fromkeys(paths))


def uses(patterns: list[str], letters: str) -> bool:
    """Does a pattern hold one of these symbols?"""
    used = {match["letter"] for pattern in patterns for match in _SYMBOL.finditer(pattern)}
    return not used.isdisjoint(letters)


def default_pattern(is_task: bool) -> str:
    return "slurm-%A_%a.out" if is_task else "slurm-%j.out"


def _strip_folder_of_default(pattern: str, batch: BatchJob) -> str:
    """Before 25.11 the default is printed with the job's folder in front. A % in that folder is not a symbol."""
    default = default_pattern(batch.task is not None)
    return default if pattern == f"{batch.folder}/{default}" else pattern


def _expand(pattern: str, batch: BatchJob) -> str:
    if "\\" in pattern:  # a backslash anywhere turns all symbols off
        return os.path.join(batch.folder, pattern.replace("\\", ""))
    values = _values(batch)
    if uses([pattern], "AJj"):
        # Before 25.11, %N is the host's name, which need not be the node's. The id keeps other jobs' logs out.
        values["N"] = None
    name = _SYMBOL.sub(lambda symbol: _replacement(symbol, values, batch.program), pattern)
    path = os.path.join(batch.folder, name)
    return glob.escape(path).replace(_UNKNOWN, "*") if _UNKNOWN in path else path


def _values(batch: BatchJob) -> dict[str, int | str | None]:
    task = _NO_TASK if batch.task is None else batch.task
    return {
        "A": batch.array_id,
        "a": task,
        "b": task % 10,  # its last digit
        "J": batch.job_id,
        "j": batch.job_id,
        "N": _first_node(batch.nodes),
        "n": 0,
        "r": batch.restarts,
        "S": batch.sluid,
        "s": "batch",
        "t": 0,
        "u": batch.user,
        "x": batch.name,
    }


def _replacement(symbol: re.Match[str], values: dict[str, int | str | None], program: str) -> str:
    letter = symbol["letter"]
    if not letter:
        return "%"
    if letter in _ADDED_IN and (installed := release(program)) and installed < _ADDED_IN[letter]:
        return f"{symbol['width'][-1:] or '%'}{letter}"  # it writes %b as %b, but %3b as 3b
    value = values[letter]
    if isinstance(value, int):
        return str(value).zfill(min(int(symbol["width"] or 0), _WIDEST))
    return _UNKNOWN if value is None else value


def _first_node(nodes: str) -> str | None:
    """`gpu07` of `gpu[07-09,12],cpu3`. The batch script runs there."""
    return re.sub(r"\[(\d+)[^]]*\]", r"\1", nodes).partition(",")[0] or None
