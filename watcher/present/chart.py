"""The run's curves as plain values, and as a QuickChart configuration and URL."""

import json
import math
from bisect import bisect_left
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.model.series import Numbers, Point, Series
from watcher.model.verdict import Verdict
from watcher.support.redact import shorten

WIDTH, HEIGHT = 800, 400
COLOURS = ("#2563eb", "#d97706", "#059669", "#7c3aed")
ALARM = "#dc2626"
MOST_X_LABELS = 8
_LONGEST_URL = 1990
_POINT_COUNTS = (48, 40, 32, 24, 18, 12, 8, 4)
_LARGEST = 1e300  # beyond it, an axis cannot be scaled
_LOGARITHMIC_RATIO = 200
_LONGEST_TITLE = 40
_LONGEST_CURVE_NAME = 24
_SHORT_INTEGER = 1e6
_DASH_PIXELS = 6
_LEFT_AXIS, _RIGHT_AXIS = "a", "b"  # short, to save room in the URL
_SPARKLINE_WIDTH = 12
_BLOCKS = "▁▂▃▄▅▆▇█"
_UNDRAWABLE = "×"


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


def build(job: Job, numbers: Numbers, verdict: Verdict | int | None) -> Chart | None:
    """With as many points as its URL has room for."""
    nan_position = verdict
    if isinstance(nan_position, Verdict):
        nan_position = next((alert.position for alert in nan_position.alerts if alert.position is not None), None)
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
    chosen = set(spread(leading, count))
    if onset:
        chosen.add(onset)
    points = sorted(chosen, key=_position)
    curves = [_curve(job, name, numbers.series[name], points, onset) for name in names]
    curves[0].logarithmic = _needs_logarithm(curves[0])
    unit, labels = _axis(points, numbers)
    nan_at = points.index(onset) if onset else None
    return Chart(shorten(job.name, _LONGEST_TITLE), unit, labels, curves, nan_at)


def _curve(job: Job, name: str, series: Series, places: list[Point], onset: Point | None) -> Curve:
    points = [_nearest(series.points, place.position) for place in places]
    values = [None if name == "loss" and _hides_nan(point, onset) else _rounded(point.value) for point in points]
    curve = Curve(shorten(series.name, _LONGEST_CURVE_NAME), values)
    for watched in job.limits:
        if watched.built_in and watched.series == name:
            curve.limit = watched.limit.above
    if name == "alpha" and not job.names.alpha:
        curve.name = "α"
    return curve


def _hides_nan(loss: Point, onset: Point | None) -> bool:
    """Trainer logs a loss of zero in place of NaN. That zero is not drawn."""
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
    positions = [first + span * index // (count - 1) for index in range(count)]
    return list(dict.fromkeys(_nearest(points, position) for position in positions))


def _position(point: Point) -> int:
    return point.position


def _nearest(points: list[Point], position: int) -> Point:
    after = bisect_left(points, position, key=_position)
    neighbours = points[max(0, after - 1) : after + 1]
    return min(neighbours, key=lambda point: abs(point.position - position))


def _is_drawable(value: float) -> bool:
    return math.isfinite(value) and abs(value) < _LARGEST


def _rounded(value: float) -> float | None:
    return float(f"{value:.3g}") if _is_drawable(value) else None


def _axis(points: list[Point], numbers: Numbers) -> tuple[str, list[str]]:
    if not numbers.pacing.per_epoch and all(point.step is not None for point in points):
        return "step", [str(point.step) for point in points]
    if any(point.epoch is not None for point in points):
        return "epoch", [_epoch_label(point) for point in points]
    return "% of the log", _percent_labels(points)


def _epoch_label(point: Point) -> str:
    return "" if point.epoch is None else f"{point.epoch:.4g}"


def _percent_labels(points: list[Point]) -> list[str]:
    first, span = points[0].position, points[-1].position - points[0].position
    return [str(100 * (point.position - first) // (span or 1)) for point in points]


def sparkline(points: list[Point], width: int = _SPARKLINE_WIDTH) -> str:
    if len(points) > width:
        points = spread(points, width)
    if len(points) < 2:
        return ""
    drawable = [point.value for point in points if _is_drawable(point.value)]
    low, high = min(drawable, default=0), max(drawable, default=0)
    return "".join(_block(point.value, low, high) for point in points)


def _block(value: float, low: float, high: float) -> str:
    if not _is_drawable(value):
        return _UNDRAWABLE
    height = (value - low) / (high - low or 1)
    return _BLOCKS[round(height * (len(_BLOCKS) - 1))]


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
    return _RIGHT_AXIS if index else _LEFT_AXIS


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
    if value is not None and value.is_integer() and abs(value) < _SHORT_INTEGER:
        return int(value)
    return value


def _limit_line(index: int, curve: Curve) -> dict[str, Any]:
    style = {"borderColor": COLOURS[index], "borderDash": [_DASH_PIXELS]}
    return {"mode": "horizontal", "scaleID": _axis_id(index), "value": curve.limit, **style}


def _nan_line(place: int | str) -> dict[str, Any]:
    label = {"enabled": True, "content": "NaN"}
    return {"mode": "vertical", "scaleID": "x", "value": place, "borderColor": ALARM, "label": label}


def _scales(chart: Chart) -> dict[str, Any]:
    unit = {"display": True, "labelString": chart.unit}
    x_axis = {"id": "x", "scaleLabel": unit, "ticks": {"maxTicksLimit": MOST_X_LABELS}}
    left: dict[str, Any] = {"id": _LEFT_AXIS}
    if chart.curves[0].logarithmic:
        left["type"] = "logarithmic"
    y_axes = [left]
    if len(chart.curves) > 1:
        y_axes.append({"id": _RIGHT_AXIS, "position": "right", "gridLines": {"display": False}})
    return {"xAxes": [x_axis], "yAxes": y_axes}


def url(chart: Chart, server: str) -> str:
    # QuickChart runs this text as JavaScript, so it is JSON and nothing else.
    text = json.dumps(configuration(chart), separators=(",", ":"))
    return f"{server.rstrip('/')}/chart?w={WIDTH}&h={HEIGHT}&bkg=white&c={quote(text, safe=':,')}"
