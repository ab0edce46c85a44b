"""Draws a chart with matplotlib, as QuickChart would. Import it only to draw: that takes most of a second."""

import io
import math
import warnings
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from watcher.present.chart.stored import ALARM, HEIGHT, WIDTH, Best, Chart, Curve, with_places

_POINTS_PER_INCH = 72  # so that a size in points is also one in the chart's pixels
# Text from a log stays text, whatever the user's matplotlibrc says: `$x$` is not TeX.
_STYLE: dict[Any, Any] = {
    "font.size": 12,
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 8),
}
_ROUND_STEPS = (1, 2, 5, 10)
_MOST_INTERVALS = 6
_LEGEND_CHARACTERS = 52  # in one row
_LEGEND_KEY_CHARACTERS = 4
_AXIS_PIXELS = 44  # between two axes on the right
_DECADES_WITH_MORE_TICKS = 2.5


def png(chart: Chart, pixel_ratio: int) -> bytes:
    image = io.BytesIO()
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as of a letter that the font lacks
        _figure(with_places(chart)).savefig(image, format="png", dpi=_POINTS_PER_INCH * pixel_ratio)
    return image.getvalue()


def _figure(chart: Chart) -> Figure:
    figure = Figure(figsize=(WIDTH / _POINTS_PER_INCH, HEIGHT / _POINTS_PER_INCH), layout="constrained")
    left = figure.subplots()
    y_axes = [left, *(_right_axis(left, chart, curves[0]) for curves in chart.axes[1:])]
    keys = [_draw_curve(y_axes[curve.axis], curve, chart.colour(curve)) for curve in chart.curves]
    if chart.best:
        keys.append(_draw_best(y_axes[chart.best.axis], chart.best))
    if chart.nan_place is not None:
        _draw_nan_line(y_axes[-1], chart, chart.nan_place)
    for axes, curves in zip(y_axes, chart.axes, strict=True):
        _scale_y(axes, curves[0].logarithmic)
    left.xaxis.set_major_locator(MaxNLocator(_MOST_INTERVALS - 1, steps=_ROUND_STEPS))
    left.set_xlabel(chart.unit)
    left.grid(alpha=0.3)
    figure.suptitle(chart.title, fontweight="bold", fontsize="medium")
    _add_legend(left, keys)
    return figure


def _right_axis(left: Axes, chart: Chart, first: Curve) -> Axes:
    axes = left.twinx()
    axes.tick_params(axis="y", labelcolor=chart.colour(first))
    axes.spines["right"].set_position(("outward", _AXIS_PIXELS * (first.axis - 1)))
    return axes


def _draw_curve(axes: Axes, curve: Curve, colour: str) -> Line2D:
    values = [math.nan if value is None else value for value in curve.values]
    [line] = axes.plot(curve.places, values, color=colour, linewidth=2, marker="o", markersize=4, label=curve.name)
    if curve.limit is not None:
        axes.axhline(curve.limit, color=colour, linestyle="--", linewidth=1)
    return line


def _draw_best(axes: Axes, best: Best) -> Line2D:
    [ring] = axes.plot(best.place, best.value, "ko", markersize=12, fillstyle="none", label=best.label, clip_on=False)
    return ring


def _draw_nan_line(axes: Axes, chart: Chart, place: float) -> None:
    side = "left" if chart.is_on_the_left(place) else "right"
    axes.axvline(place, color=ALARM, linewidth=1)
    box = {"facecolor": "#333", "edgecolor": "none", "boxstyle": "round"}
    axes.text(place, y=0.5, s="NaN", color="white", ha=side, bbox=box, transform=axes.get_xaxis_transform())


def _scale_y(axes: Axes, logarithmic: bool) -> None:
    if not logarithmic:
        axes.yaxis.set_major_locator(MaxNLocator(_MOST_INTERVALS, steps=_ROUND_STEPS))
        return
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    if math.log10(high) - math.log10(low) < _DECADES_WITH_MORE_TICKS:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def _add_legend(axes: Axes, keys: list[Line2D]) -> None:
    names = [str(key.get_label()) for key in keys]
    widths = [len(name) + _LEGEND_KEY_CHARACTERS for name in names]
    columns = len(keys) if sum(widths) <= _LEGEND_CHARACTERS else max(2, _LEGEND_CHARACTERS // max(widths))
    spacing = {"handlelength": 1, "handletextpad": 0.4, "columnspacing": 0.8, "labelspacing": 0.2, "borderpad": 0}
    axes.legend(keys, names, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns, frameon=False, **spacing)
