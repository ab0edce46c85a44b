"""A chart as a QuickChart configuration and URL. For Chart.js 2, the only one with which it draws annotations."""

import json
from typing import Any
from urllib.parse import quote

from watcher.present.chart.stored import ALARM, HEIGHT, WIDTH, Best, Chart, Curve, with_places

_SHORT_INTEGER = 1e15
_DASH_PIXELS = 6
_RING_PIXELS = 6
_NAN_LABEL_SHIFT = 20  # towards the middle, or the picture's edge cuts it
_MOST_TICKS = 7
# These are short to save room in the URL. A dataset that names no axis gets the first.
_X_AXIS, _Y_AXES = "x", "abcd"


def url(chart: Chart, server: str) -> str:
    # QuickChart runs this text as JavaScript, so it is JSON and nothing else.
    text = json.dumps(configuration(chart), separators=(",", ":"))
    return f"{server.rstrip('/')}/chart?w={WIDTH}&h={HEIGHT}&bkg=white&c={quote(text, safe=':,')}"


def configuration(chart: Chart) -> dict[str, Any]:
    chart = with_places(chart)
    datasets = [_dataset(curve) for curve in chart.curves]
    if chart.best:
        datasets.append(_ring(chart.best))
    options: dict[str, Any] = {
        "title": {"display": True, "text": chart.title},
        "legend": {"labels": {"usePointStyle": True}},
        "elements": {"line": {"fill": False}},
        "scales": {"xAxes": [_x_axis(chart)], "yAxes": [_y_axis(chart, curves[0]) for curves in chart.axes]},
    }
    marks = [_limit_line(chart, curve) for curve in chart.curves if curve.limit is not None]
    if chart.nan_place is not None:
        marks.append(_nan_line(chart, chart.nan_place))
    if marks:
        options["annotation"] = {"annotations": [{"type": "line", **mark} for mark in marks]}
    return {"type": "line", "data": {"datasets": datasets}, "options": options}


def _dataset(curve: Curve) -> dict[str, Any]:
    data = [_dot(place, value) for place, value in zip(curve.places, curve.values, strict=True)]
    if curve.logarithmic:  # there Chart.js draws a missing y at the bottom, and breaks the line only for a missing x
        data = [dot | {"x": None} if dot["y"] is None else dot for dot in data]
    return {"label": curve.name, "data": data, **_on_axis(curve.axis)}


def _ring(best: Best) -> dict[str, Any]:
    style = {"pointRadius": _RING_PIXELS, "borderColor": "#000", "backgroundColor": "#fff0"}
    return {"label": best.label, "data": [_dot(best.place, best.value)], **style, **_on_axis(best.axis)}


def _on_axis(axis: int) -> dict[str, str]:
    return {"yAxisID": _Y_AXES[axis]} if axis else {}


def _dot(place: float, value: float | None) -> dict[str, float | None]:
    return {"x": _shortest(place), "y": _shortest(value)}


def _shortest(value: float | None) -> float | None:
    """`2` takes less of the URL than `2.0`."""
    if value is not None and abs(value) < _SHORT_INTEGER and value == int(value):
        return int(value)
    return value


def _x_axis(chart: Chart) -> dict[str, Any]:
    title = {"display": True, "labelString": chart.unit}
    return {"id": _X_AXIS, "type": "linear", "scaleLabel": title, "ticks": {"maxTicksLimit": _MOST_TICKS}}


def _y_axis(chart: Chart, first: Curve) -> dict[str, Any]:
    axis: dict[str, Any] = {"id": _Y_AXES[first.axis]}
    if first.logarithmic:
        axis["type"] = "logarithmic"
    if first.axis:
        axis |= {"position": "right", "gridLines": {"display": False}, "ticks": {"fontColor": chart.colour(first)}}
    return axis


def _limit_line(chart: Chart, curve: Curve) -> dict[str, Any]:
    style = {"borderColor": chart.colour(curve), "borderDash": [_DASH_PIXELS]}
    return {"mode": "horizontal", "scaleID": _Y_AXES[curve.axis], "value": _shortest(curve.limit), **style}


def _nan_line(chart: Chart, place: float) -> dict[str, Any]:
    shift = _NAN_LABEL_SHIFT if chart.is_on_the_left(place) else -_NAN_LABEL_SHIFT
    label = {"enabled": True, "content": "NaN", "xAdjust": shift}
    return {"mode": "vertical", "scaleID": _X_AXIS, "value": _shortest(place), "borderColor": ALARM, "label": label}
