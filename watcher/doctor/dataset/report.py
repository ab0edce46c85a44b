"""The findings on one dataset file."""

import sys
from collections.abc import Iterator
from pathlib import Path

from watcher.doctor import Finding
from watcher.doctor.dataset import advice, layout, scan
from watcher.doctor.dataset.kinds import is_csv
from watcher.doctor.dataset.layout import Layout
from watcher.doctor.dataset.rows import literal
from watcher.doctor.dataset.scan import Scan, Tally
from watcher.doctor.dataset.text import Unreadable
from watcher.doctor.environment import Version
from watcher.doctor.traps import Trap
from watcher.model.severity import worst
from watcher.support import units
from watcher.support.errors import WatcherError, describe
from watcher.support.redact import redact

_FIRST_WITH_MIXED_TYPES = (4, 7)
_SLOW_BYTES = 200 * 10**6
_NO_ROWS = Trap("critical", "it has no rows", "check the path, and the step that wrote it")


def examine(name: str, path: Path, versions: dict[str, Version]) -> list[Finding]:
    takes_mixed_types = versions.get("datasets", (0, 0)) >= _FIRST_WITH_MIXED_TYPES
    try:
        sample = scan.sample(path, is_csv(path)).rows
        found = layout.find(sample)
        _announce(name, path.stat().st_size)
        whole = scan.scan(path, is_csv(path), found, takes_mixed_types)
    except Unreadable as error:
        return [_finding(name, error.trap)]
    except (OSError, WatcherError) as error:
        return [Finding("dataset", "unknown", describe(error), "check the path")]
    if not whole.rows:
        return [_finding(name, _NO_ROWS)]
    if found:
        return [*_verdict(name, found, whole), *_bad_rows(name, whole.bad)]
    if sample:
        return [_finding(name, advice.unknown_columns(layout.columns_of(sample))), *_bad_rows(name, whole.bad)]
    if whole.rows > len(whole.bad.first):
        return [_finding(name, _nothing_readable(whole)), *_bad_rows(name, whole.bad)]
    return list(_bad_rows(name, whole.bad))


def _nothing_readable(whole: Scan) -> Trap:
    summary = f"{whole.bad.counts.total():,} of its {_rows(whole.rows)} cannot be read, so its format is not known"
    return Trap("critical", summary, "the first bad rows are below")


def _announce(name: str, size: int) -> None:
    """The report comes at the end, and a silent minute looks like a hang."""
    if size >= _SLOW_BYTES:
        print(f"Reading all {units.size(size)} of {redact(name)}, at about half a minute for each GB.", file=sys.stderr)


def _verdict(name: str, found: Layout, whole: Scan) -> Iterator[Finding]:
    yield _summary(name, found, whole)
    yield from (_finding(name, trap) for trap in (*advice.layout_traps(found), *advice.loading_traps(whole)))


def _summary(name: str, found: Layout, whole: Scan) -> Finding:
    """The format and its trainers, with what must be done first."""
    words = f"{_rows(whole.rows)} of {_format_name(found)}, for {_trainers(found)}"
    severity = worst(["ok", *whole.bad.counts])
    steps = [advice.how_to_load(name, whole), advice.other_use(found)]
    if found.renames:
        words = f"no trainer of TRL reads {' or '.join(map(literal, found.renames))}. Renamed, it is {words}"
        severity = "critical"
        steps.append(advice.how_to_rename(found))
    if bad := whole.bad.counts.total():
        words += f"; {_rows(bad)} {'is' if bad == 1 else 'are'} bad"
        steps.append("see below" if bad == len(whole.bad.first) else "the first bad rows are below")
    return Finding("dataset", severity, f"{name}: {words}", "; ".join(filter(None, steps)) or None)


def _format_name(found: Layout) -> str:
    words = f"conversational {found.format.name}" if found.conversational else found.format.name
    if "image" in found.present or "images" in found.present:
        words += " with images (which need a vision model)"
    return words


def _trainers(found: Layout) -> str:
    if found.parsers or found.has_idle_prompt:
        return f"{found.format.trainers} after the change below"
    return found.format.trainers


def _bad_rows(name: str, bad: Tally) -> Iterator[Finding]:
    for row in sorted(bad.first, key=lambda each: each.line):
        place = f"{name}:{row.line}"
        if row.number:
            place += f": row {row.number:,}"
        yield _finding(place, row.trap)


def _finding(place: str, trap: Trap) -> Finding:
    return Finding("dataset", trap.severity, f"{place}: {trap.summary}", trap.fix)


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
