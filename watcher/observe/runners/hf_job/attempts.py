"""Tells apart the attempts of a job that was started with `--attempts`.

The Hub counts the failures. Whether it then moves `startedAt`, and whether it keeps the earlier log, is not
documented, so either way works.
"""

from collections.abc import Mapping

from msgspec import Struct, convert
from msgspec.structs import asdict, replace

from watcher.observe.runners.hf_job.records import ERROR, SCHEDULING, Record
from watcher.observe.runners.hf_job.replay import Replay


class Attempts(Struct, frozen=True):
    restarts: int = 0  # one that it waits for counts too
    began: float = 0  # the latest start that followed an attempt's output; 0 while there has been none
    began_before: float = 0  # likewise, the one before it
    starts_seen: int = 0  # how many of the restarts have begun

    @property
    def waits(self) -> bool:
        """The log is still that of the attempt which failed."""
        return self.restarts > self.starts_seen

    def as_memory(self) -> dict[str, str]:
        return {name: str(value) for name, value in asdict(self).items()}


def remembered(memory: Mapping[str, str]) -> Attempts:
    return convert(memory, Attempts, strict=False)


def follow(before: Attempts, record: Record, replay: Replay, seen_until: float | None) -> Attempts:
    """`seen_until` is the stamp of the last line that an earlier check has read."""
    counted = max(before.restarts, record.failures - (record.stage == ERROR))
    if not counted and record.most_attempts == 1:  # a script may print a line like the Hub's mark
        return before
    stamps = [*filter(None, [seen_until]), *(piece.at for piece in replay.pieces)]
    starts = _after_output(replay.starts, stamps, before.began)
    if not starts and counted > before.starts_seen and record.stage != SCHEDULING:
        starts = _after_output([record.started or 0], stamps, before.began)
    if not starts:
        return replace(before, restarts=counted)
    starts_seen = before.starts_seen + len(starts)
    if record.stage != SCHEDULING:  # some starts may have left the tail
        starts_seen = max(starts_seen, counted)
    *_, began_before, began = before.began, *starts
    return Attempts(max(counted, starts_seen), began, began_before, starts_seen)


def _after_output(starts: list[float], stamps: list[float], began: float) -> list[float]:
    """The starts with a line since the start before. The Hub may mark several while it looks for hardware."""
    found = []
    for start in starts:
        if any(began <= stamp < start for stamp in stamps):
            found.append(start)
            began = start
    return found
