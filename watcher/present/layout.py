"""What the built-in template shows of a report. Whoever reads a message on a phone gets less than a terminal does."""

from collections.abc import Mapping
from typing import Any

from watcher.judge.notes import NAN_UNWATCHED
from watcher.present import achieved, quotes
from watcher.present.report import Report

_MOST_RESULTS = 4
_MOST_LOGS = 3
_SHORT_KINDS = ("status", "recovery", "restart")


def sections(report: Report, event: Mapping[str, Any] | None) -> dict[str, Any]:
    kind = event["kind"] if event else None
    is_brief = kind == "notice" or (kind in _SHORT_KINDS and not report.alerts)
    is_summed_up = achieved.is_sweep(report.runs) and report.state == "finished"  # its latest run is just one of them
    return {
        "brief": is_brief,
        "is_good_news": (kind, report.state) == ("end", "finished"),
        "is_summed_up": is_summed_up,
        "quoted": list(map(quotes.evidence, report.alerts)),
        "new_advice": _new_advice(report),
        "proof": _proof(report, kind),
        "run_table": _run_table(report, kind),
        "result_lines": list(map(achieved.result_text, report.results[:_MOST_RESULTS])),
        "paths": [*_checkpoints(report, is_brief), *_places(report)],
        "remarks": [note for note in report.notes if not is_brief or NAN_UNWATCHED in note],
        "last_lines": quotes.tail(report),
    }


def _new_advice(report: Report) -> list[list[str]]:
    """For each alert, without what an earlier one has advised."""
    given: list[list[str]] = []
    for alert in report.alerts:
        given.append([piece for piece in alert.advice if not any(piece in earlier for earlier in given)])
    return given


def _proof(report: Report, kind: str | None) -> list[str]:
    """That the job has finished. A message needs none after an exit status of 0, or the last step."""
    if kind and (report.process.exit_code == 0 or report.progress.fraction == 1):
        return []
    return list(map(quotes.without_bar, report.evidence))


def _run_table(report: Report, kind: str | None) -> list[str]:
    runs = report.runs if kind in (None, "end") else achieved.own_runs(report.runs)
    if len(runs) <= 1 or kind == "notice":
        return []
    return achieved.run_table(report.runs)


def _checkpoints(report: Report, is_brief: bool) -> list[tuple[str, str]]:
    """One run of a sweep does not resume from another's. After a NaN, the last one may hold it too."""
    last, best = report.checkpoints.last, report.checkpoints.best
    if achieved.is_sweep(report.runs):
        return []
    can_resume = report.state in ("failed", "gone") and not isinstance(report.metrics.get("loss"), str)
    rows = [("Resume" if can_resume else "Last", last), ("Best", best)]
    if is_brief or (last == best and not can_resume):
        rows = rows[1:]
    return [(label, _one_line(path)) for label, path in rows if path]


def _places(report: Report) -> list[tuple[str, str]]:
    """`gpu-box-2:/home/me/sft.log`, as scp takes it."""
    first, *others = report.logs[:_MOST_LOGS] or [""]
    place = ":".join(filter(None, (report.host, first)))
    rows = [("Where", place), *(("", path) for path in others)]
    return [(label, _one_line(path)) for label, path in rows if path]


def _one_line(path: str) -> str:
    return path.replace("\n", " ")
