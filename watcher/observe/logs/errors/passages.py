"""Finds the errors in the passages around the prefilter's hits."""

import re
from collections.abc import Iterable

from watcher.observe.logs.errors.matching import identify
from watcher.observe.logs.errors.tracebacks import Error, RankReader
from watcher.observe.logs.reading import text
from watcher.observe.logs.sampler import LineSampler

_RANK_PREFIX = re.compile(
    r"\[[a-z]* ?\d+\]: ?"  # [rank1]: Traceback
    r"|\([\w.: ]{1,200} pid=\d[^)]{0,200}\) "  # (RayTrainWorker pid=811, ip=10.0.0.5) Traceback
    r"|\s{0,3}\d{1,4}: (?!\d)"  #  1: Traceback
)
_RANK_NUMBER = r"(?<!\d)(\d+)\]?:$"  # the 1 of `[rank1]:` or `1:`
_PASSAGE = 12 * 1024  # on each side of a hit
_LAST_ERRORS = 3


def errors_around(sampler: LineSampler, hits: list[int], failed: str | None) -> list[Error]:
    """`failed` is the user's own pattern. The lines around the last errors are added to the sample."""
    errors = []
    for start, end in _passages(hits):
        errors += _errors_in(sampler.block(start, end).lines(), failed)
    for error in errors[-_LAST_ERRORS:]:  # to see whether training went on, or began again
        sampler.take_around(error.offset - 1)
        sampler.take_after(error.end)
    return errors


def _passages(hits: list[int]) -> list[tuple[int, int]]:
    """Those that overlap are joined."""
    ends: dict[int, int] = {}  # by start
    start = None
    for hit in sorted(hits):
        if start is None or hit - _PASSAGE > ends[start]:
            start = hit - _PASSAGE
        ends[start] = hit + _PASSAGE
    return list(ends.items())


def _errors_in(passage: Iterable[text.Line], failed: str | None) -> list[Error]:
    found: list[Error] = []
    readers: dict[str, RankReader] = {}
    for offset, raw in passage:
        line = text.unglue(text.clean(raw))[-1]
        if failed and re.search(failed, line):
            cause, _ = identify([line])
            found.append(Error(offset, offset, [line], line, uncaught=True, cause=cause, line=line))
        prefix, line = _split_prefix(line)
        if prefix not in readers:
            readers[prefix] = RankReader(_rank_in(prefix), found)
        if line.strip():
            readers[prefix].feed(offset, line)
    return [_with_cause(error) for error in found if error.messages and not error.harmless]


def _split_prefix(line: str) -> tuple[str, str]:
    """Each launcher may add a prefix of its own: `0: [rank0]: Traceback`."""
    prefixes = ""
    while prefix := _RANK_PREFIX.match(line):
        prefixes += prefix[0].strip()
        line = line[prefix.end() :]
    return prefixes, line


def _rank_in(prefix: str) -> str | None:
    number = re.search(_RANK_NUMBER, prefix)
    return number[1] if number else None


def _with_cause(error: Error) -> Error:
    """The cause of a traceback is known only once all of it has been read."""
    if error.traceback:
        error.cause, line = identify(error.messages, error.frames)
        error.line = line or _last_exception(error)
    return error


def _last_exception(error: Error) -> str:
    """Its message may begin on the next line, as it does after TensorFlow's `Node: 'Conv2D'`."""
    if not error.closing.rstrip().endswith(":") and not error.closing.startswith("Node: "):
        return error.closing
    at = error.messages.index(error.closing)
    return " ".join(line.strip() for line in error.messages[at : at + 2])
