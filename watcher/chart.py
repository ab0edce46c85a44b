"""The run's curves as plain values, and as a QuickChart configuration and URL."""

import json
import math
from bisect import bisect_left
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from watcher.job import Job
from watcher.model.log import Log, Point
from watcher.redact import clip, redact

WIDTH, HEIGHT = 800, 400
COLOURS = ("#2563eb", "#d97706", "#059669", "#7c3aed")
ALARM = "#dc2626"
_LONGEST_URL = 1990
_BLOCKS = "▁▂▃▄▅▆▇█"


class Curve(Struct):
    name: str
    values: list[float | None]
    limit: float | None = None
    logarithmic: bool = False


class Chart(Struct):
    """The first curve has the left axis, and the others share the right one."""

    title: str
    unit: str
    labels: list[str]
    curves: list[Curve]
    nan_at: int | None = None  # an index into the labels


def build(job: Job, log: Log | None, nan_offset: int | None) -> Chart | None:
    """With as many points as its URL has room for."""
    if not log or not any(name in log.series for name in job.curves):
        return None
    for count in (48, 40, 32, 24, 18, 12, 8, 4):
        chart = _sampled(job, log, nan_offset, count)
        if len(url(chart, job.quickchart or "")) <= _LONGEST_URL:
            break
    return chart


def _sampled(job: Job, log: Log, nan_offset: int | None, count: int) -> Chart:
    drawn = [(name, log.series[name]) for name in job.curves if name in log.series][: len(COLOURS)]
    leading = drawn[0][1].points
    onset = _nearest(leading, nan_offset) if nan_offset is not None else None
    points = sorted({*spread(leading, count), *([onset] if onset else [])}, key=lambda point: point.offset)
    curves: list[Curve] = []
    for name, series in drawn:
        # Where Trainer hides NaN, the zero that it logs is no loss.
        hidden = name == "loss" and onset is not None
        values = [
            None if hidden and onset and point.offset >= onset.offset and not point.value else _rounded(point.value)
            for point in (_nearest(series.points, at.offset) for at in points)
        ]
        finite = [value for value in values if value is not None]
        limit = job.thresholds.alpha if name == "alpha" else None
        wide = bool(finite) and min(finite) > 0 and max(finite) / min(finite) > 200 and not curves and limit is None
        curves.append(
            Curve("α" if name == "alpha" and not job.names.alpha else clip(series.name, 24), values, limit, wide)
        )
    unit, labels = _axis(points, log)
    return Chart(clip(redact(job.name), 40), unit, labels, curves, points.index(onset) if onset else None)


def spread(points: list[Point], count: int) -> list[Point]:
    """At most `count` points at even offsets in the log, which are even stretches of the run."""
    if len(points) <= count // 2:
        return points
    first, span = points[0].offset, points[-1].offset - points[0].offset
    return list(dict.fromkeys(_nearest(points, first + span * index // (count - 1)) for index in range(count)))


def _nearest(points: list[Point], offset: int) -> Point:
    at = bisect_left(points, offset, key=lambda point: point.offset)
    return min(points[max(0, at - 1) : at + 1], key=lambda point: abs(point.offset - offset))


def _rounded(value: float) -> float | None:
    return float(f"{value:.3g}") if math.isfinite(value) and abs(value) < 1e300 else None


def _axis(points: list[Point], log: Log) -> tuple[str, list[str]]:
    if not log.pacing.per_epoch and all(point.step is not None for point in points):
        return "step", [str(point.step) for point in points]
    if any(point.epoch is not None for point in points):
        return "epoch", ["" if point.epoch is None else f"{point.epoch:.4g}" for point in points]
    first, span = points[0].offset, points[-1].offset - points[0].offset
    return "% of the log", [str(100 * (point.offset - first) // (span or 1)) for point in points]


def sparkline(points: list[Point], width: int = 12) -> str:
    values = [point.value for point in (spread(points, width) if len(points) > width else points)]
    finite = [value for value in values if math.isfinite(value) and abs(value) < 1e300]
    if len(values) < 2:
        return ""
    low, high = min(finite, default=0), max(finite, default=0)
    return "".join(
        _BLOCKS[round((value - low) / (high - low or 1) * 7)] if value in finite else "×" for value in values
    )


def configuration(chart: Chart) -> dict[str, Any]:
    """For Chart.js 2, the only version with which QuickChart draws annotations."""
    labels = [int(label) if label.isdigit() else label for label in chart.labels]
    datasets, lines = [], []
    for index, curve in enumerate(chart.curves):
        axis = "b" if index else "a"
        data = [
            int(value) if value is not None and value.is_integer() and abs(value) < 1e6 else value
            for value in curve.values
        ]
        datasets.append(
            {
                "label": curve.name,
                "data": data,
                "yAxisID": axis,
                "borderColor": COLOURS[index],
                "fill": False,
                "lineTension": 0,
            }
        )
        if curve.limit is not None:
            lines.append(
                {
                    "mode": "horizontal",
                    "scaleID": axis,
                    "value": curve.limit,
                    "borderColor": COLOURS[index],
                    "borderDash": [6],
                }
            )
    if chart.nan_at is not None:
        label = {"enabled": True, "content": "NaN"}
        lines.append(
            {"mode": "vertical", "scaleID": "x", "value": labels[chart.nan_at], "borderColor": ALARM, "label": label}
        )
    axes: list[dict[str, Any]] = [{"id": "a", **({"type": "logarithmic"} if chart.curves[0].logarithmic else {})}]
    axes += [{"id": "b", "position": "right", "gridLines": {"display": False}}] if len(chart.curves) > 1 else []
    across = {"id": "x", "scaleLabel": {"display": True, "labelString": chart.unit}, "ticks": {"maxTicksLimit": 8}}
    options = {
        "title": {"display": True, "text": chart.title},
        "scales": {"xAxes": [across], "yAxes": axes},
        **({"annotation": {"annotations": [{"type": "line", **line} for line in lines]}} if lines else {}),
    }
    return {"type": "line", "data": {"labels": labels, "datasets": datasets}, "options": options}


def url(chart: Chart, server: str) -> str:
    # QuickChart runs this text as JavaScript, so it is JSON and nothing else.
    text = json.dumps(configuration(chart), separators=(",", ":"))
    return f"{server.rstrip('/')}/chart?w={WIDTH}&h={HEIGHT}&bkg=white&c={quote(text, safe=':,')}"
