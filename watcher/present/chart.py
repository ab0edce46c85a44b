"""The run's curves as plain values, and as a QuickChart configuration and URL."""

import json
import math
from bisect import bisect_left
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.model.series import Numbers, Point, Series
from watcher.support.redact import shorten

WIDTH, HEIGHT = 800, 400
COLOURS = ("#2563eb", "#d97706", "#059669", "#7c3aed")
ALARM = "#dc2626"
_LONGEST_URL = 1990
_POINT_COUNTS = (48, 40, 32, 24, 18, 12, 8, 4)
_LARGEST = 1e300  # beyond it, an axis cannot be scaled
_LOGARITHMIC_RATIO = 200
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


def build(job: Job, numbers: Numbers, nan_position: int | None) -> Chart | None:
    """With as many points as its URL has room for."""
    if not any(name in numbers.series for name in job.curves):
        return None
    for count in _POINT_COUNTS:
        chart = _sampled(job, numbers, nan_position, count)
        if len(url(chart, job.quickchart or "")) <= _LONGEST_URL:
            break
    return chart


def _sampled(job: Job, numbers: Numbers, nan_position: int | None, count: int) -> Chart:
    names = [name for name in job.curves if name in numbers.series][: len(COLOURS)]
    leading = numbers.series[names[0]].points
    onset = _nearest(leading, nan_position) if nan_position is not None else None
    points = sorted({*spread(leading, count), *([onset] if onset else [])}, key=lambda point: point.position)
    curves = [_curve(job, name, numbers.series[name], points, onset) for name in names]
    curves[0].logarithmic = _needs_logarithm(curves[0])
    unit, labels = _axis(points, numbers)
    return Chart(shorten(job.name, 40), unit, labels, curves, points.index(onset) if onset else None)


def _curve(job: Job, name: str, series: Series, places: list[Point], onset: Point | None) -> Curve:
    points = [_nearest(series.points, place.position) for place in places]
    values = [None if name == "loss" and _hides_nan(point, onset) else _rounded(point.value) for point in points]
    if name != "alpha":
        return Curve(shorten(series.name, 24), values)
    return Curve(shorten(series.name, 24) if job.names.alpha else "α", values, job.thresholds.alpha)


def _hides_nan(loss: Point, onset: Point | None) -> bool:
    """Where Trainer hides NaN, the zero that it logs is no loss."""
    return onset is not None and loss.position >= onset.position and not loss.value


def _needs_logarithm(curve: Curve) -> bool:
    known = [value for value in curve.values if value is not None]
    if not known or curve.limit is not None:
        return False
    return min(known) > 0 and max(known) / min(known) > _LOGARITHMIC_RATIO


def spread(points: list[Point], count: int) -> list[Point]:
    """At most `count` points at even positions, which are even stretches of the run."""
    if len(points) <= count // 2:
        return points
    first, span = points[0].position, points[-1].position - points[0].position
    return list(dict.fromkeys(_nearest(points, first + span * index // (count - 1)) for index in range(count)))


def _nearest(points: list[Point], position: int) -> Point:
    at = bisect_left(points, position, key=lambda point: point.position)
    return min(points[max(0, at - 1) : at + 1], key=lambda point: abs(point.position - position))


def _is_drawable(value: float) -> bool:
    return math.isfinite(value) and abs(value) < _LARGEST


def _rounded(value: float) -> float | None:
    return float(f"{value:.3g}") if _is_drawable(value) else None


def _axis(points: list[Point], numbers: Numbers) -> tuple[str, list[str]]:
    if not numbers.pacing.per_epoch and all(point.step is not None for point in points):
        return "step", [str(point.step) for point in points]
    if any(point.epoch is not None for point in points):
        return "epoch", ["" if point.epoch is None else f"{point.epoch:.4g}" for point in points]
    first, span = points[0].position, points[-1].position - points[0].position
    return "% of the log", [str(100 * (point.position - first) // (span or 1)) for point in points]


def sparkline(points: list[Point], width: int = 12) -> str:
    values = [point.value for point in (spread(points, width) if len(points) > width else points)]
    finite = [value for value in values if _is_drawable(value)]
    if len(values) < 2:
        return ""
    low, high = min(finite, default=0), max(finite, default=0)
    return "".join(
        _BLOCKS[round((value - low) / (high - low or 1) * 7)] if value in finite else "×" for value in values
    )


def configuration(chart: Chart) -> dict[str, Any]:
    """For Chart.js 2, the only version with which QuickChart draws annotations."""
    labels = [int(label) if label.isdigit() else label for label in chart.labels]
    datasets = [_dataset(index, curve) for index, curve in enumerate(chart.curves)]
    options: dict[str, Any] = {"title": {"display": True, "text": chart.title}, "scales": _scales(chart)}
    lines = [_limit_line(index, curve) for index, curve in enumerate(chart.curves) if curve.limit is not None]
    if chart.nan_at is not None:
        lines.append(_nan_line(labels[chart.nan_at]))
    if lines:
        options["annotation"] = {"annotations": [{"type": "line", **line} for line in lines]}
    return {"type": "line", "data": {"labels": labels, "datasets": datasets}, "options": options}


def _axis_id(index: int) -> str:
    return "b" if index else "a"


def _dataset(index: int, curve: Curve) -> dict[str, Any]:
    return {
        "label": curve.name,
        "data": [_shortest(value) for value in curve.values],
        "yAxisID": _axis_id(index),
        "borderColor": COLOURS[index],
        "fill": False,
        "lineTension": 0,
    }


def _shortest(value: float | None) -> float | None:
    """`2` takes less of the URL than `2.0`."""
    return int(value) if value is not None and value.is_integer() and abs(value) < 1e6 else value


def _limit_line(index: int, curve: Curve) -> dict[str, Any]:
    style = {"borderColor": COLOURS[index], "borderDash": [6]}
    return {"mode": "horizontal", "scaleID": _axis_id(index), "value": curve.limit, **style}


def _nan_line(place: int | str) -> dict[str, Any]:
    label = {"enabled": True, "content": "NaN"}
    return {"mode": "vertical", "scaleID": "x", "value": place, "borderColor": ALARM, "label": label}


def _scales(chart: Chart) -> dict[str, Any]:
    across = {"id": "x", "scaleLabel": {"display": True, "labelString": chart.unit}, "ticks": {"maxTicksLimit": 8}}
    left = {"id": "a", "type": "logarithmic"} if chart.curves[0].logarithmic else {"id": "a"}
    right = {"id": "b", "position": "right", "gridLines": {"display": False}}
    return {"xAxes": [across], "yAxes": [left, right] if len(chart.curves) > 1 else [left]}


def url(chart: Chart, server: str) -> str:
    # QuickChart runs this text as JavaScript, so it is JSON and nothing else.
    text = json.dumps(configuration(chart), separators=(",", ":"))
    return f"{server.rstrip('/')}/chart?w={WIDTH}&h={HEIGHT}&bkg=white&c={quote(text, safe=':,')}"
