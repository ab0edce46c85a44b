"""A row for each job, with its remarks below it."""

from collections import Counter

from watcher.cli.overview import remarks
from watcher.cli.overview.remarks import RowRemark
from watcher.cli.overview.screen import WIDTH, clipped, coloured, padded, width, wrapped
from watcher.cli.overview.standing import Standing
from watcher.model.series import Progress
from watcher.present import achieved, filters
from watcher.present.report import Report
from watcher.support import units

_HEADINGS = ["JOB", "STATE", "PROGRESS", "BEST", "LOSS"]
_GAP = "  "
_NOTHING = "-"
_PROGRESS_WIDTH = 14
_BEST_WIDTH = 20
_TREND_WIDTH = 8
_REMARK_INDENT = 12
_MOST_REMARK_LINES = 2


def lines(standings: list[Standing]) -> list[str]:
    rows = [[name, *_cells(standing)] for name, standing in zip(_names(standings), standings, strict=True)]
    widths = _widths([_HEADINGS, *rows])
    text = [_GAP.join(map(padded, _HEADINGS, widths)).rstrip()]
    for standing, row in zip(standings, rows, strict=True):
        text += _row_lines(standing, row, widths)
        for remark in _remarks(standing):
            text += remark_lines(remark, _MOST_REMARK_LINES)
    return text


def remark_lines(remark: RowRemark, most: int | None = None) -> list[str]:
    text = wrapped(padded(f"  {remark.label}", _REMARK_INDENT) + remark.text.replace("\n", " "), _REMARK_INDENT)
    if most and len(text) > most:
        text = [*text[: most - 1], clipped(f"{text[most - 1]} {text[most].strip()}…", WIDTH)]
    if remark.severity:
        text[0] = text[0].replace(remark.label, coloured(remark.label, remark.severity), 1)
    return text


def _remarks(standing: Standing) -> list[RowRemark]:
    return remarks.of_the_run(standing) + remarks.of_the_watching(standing) + remarks.of_notable_earlier_runs(standing)


def _names(standings: list[Standing]) -> list[str]:
    """Each is one that `status NAME` takes."""
    counts = Counter(standing.job.name for standing in standings)
    jobs = [standing.job for standing in standings]
    return [job.name if counts[job.name] == 1 and _is_plain(job.name) else job.id for job in jobs]


def _is_plain(name: str) -> bool:
    return name.isprintable() and width(name) <= WIDTH


def _widths(rows: list[list[str]]) -> list[int]:
    """The names get the room that the other columns leave."""
    names, *others = zip(*rows, strict=True)
    widths = [max(map(width, column)) for column in others]
    room = WIDTH - sum(widths) - len(_GAP) * len(widths)
    return [max(columns for columns in map(width, names) if columns <= room), *widths]


def _row_lines(standing: Standing, row: list[str], widths: list[int]) -> list[str]:
    """A long name gets a line of its own, since part of a name is of no use."""
    name, state, *others = row
    own_line = [clipped(name, WIDTH)] if width(name) > widths[0] else []
    cells = list(map(padded, ["" if own_line else name, state, *others], widths))
    cells[1] = coloured(cells[1], standing.report.status)
    return [*own_line, _GAP.join(cells).rstrip()]


def _cells(standing: Standing) -> list[str]:
    report = standing.report
    cells = (_state(standing), clipped(_progress(report), _PROGRESS_WIDTH), _best(report), _trend(report.sparkline))
    return [cell or _NOTHING for cell in cells]


def _state(standing: Standing) -> str:
    if standing.ended_at:
        return f"{standing.report.state} {remarks.ago(standing.ended_at)}".removesuffix(" just now")
    return "unwatched" if standing.overdue else standing.report.state


def _progress(report: Report) -> str:
    """`25%, 6h left`, or `step 1,240` where the length is not known."""
    progress = report.progress
    if achieved.is_sweep(report.runs):
        count = len(achieved.own_runs(report.runs))
        return f"run {count}, {_percent(progress)}".removesuffix(", ") if report.state == "running" else f"{count} runs"
    if not _percent(progress):
        return units.place(None, epoch=progress.epoch) if progress.step is None else units.place(progress.step)
    if report.state == "running" and progress.eta_seconds:
        return f"{_percent(progress)}, {units.duration(progress.eta_seconds).split()[0]} left"
    return _percent(progress)


def _percent(progress: Progress) -> str:
    return "" if progress.fraction is None else filters.percent(progress.fraction)


def _best(report: Report) -> str:
    """`eval_loss 3.04`. It is the name that is cut, never the number."""
    name, _, value = achieved.best_score(report.runs, report.results).removesuffix(", sampled").rpartition(" ")
    return f"{clipped(name, _BEST_WIDTH - len(value) - 1)} {value}".strip()


def _trend(sparkline: str) -> str:
    if len(sparkline) <= _TREND_WIDTH:
        return sparkline
    last = len(sparkline) - 1
    return "".join(sparkline[round(last * index / (_TREND_WIDTH - 1))] for index in range(_TREND_WIDTH))
