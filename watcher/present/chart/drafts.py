"""Lays a plan's lines on their axes. The draft then gives a chart with any number of points."""

from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model import meanings
from watcher.model.series import Numbers, Point, Series
from watcher.present.chart import ruler as rulers
from watcher.present.chart import shape
from watcher.present.chart.lines import LONGEST_NAME, Line, Plan
from watcher.present.chart.ruler import Ruler
from watcher.present.chart.shape import Dot
from watcher.present.chart.stored import Best, Chart, Curve
from watcher.support import units
from watcher.support.redact import shorten

_MOST_EXTRA_POINTS = 44  # no URL has room for more
_FEW_EVALUATIONS, _EVALUATION_SHARE = 16, 2  # so few are worth showing in full
_MOST_AXES = 3
_LONGEST_TITLE = 44
_SHORTEST_JOB_NAME = 12
_LONGEST_SUBJECT = 40


class Trace(Struct):
    """A line on its axes."""

    line: Line
    dots: list[Dot]
    axis: int = 0
    logarithmic: bool = False

    @property
    def values(self) -> list[float]:
        return [value for _, value in self.dots if value is not None]

    def rounded(self, dots: list[Dot]) -> list[Dot]:
        values = self.values
        span = max(values) - min(values)
        if self.logarithmic:
            span = min(span, min(values))
        return [(place, value and shape.rounded(value, span)) for place, value in dots]


class Points(Struct):
    needed: list[Dot]
    more: list[Dot]  # the most important first
    share: int  # how many of them it gets for each one that an ordinary curve gets


class Draft(Struct):
    frame: Chart  # its curves have no points yet
    points: list[Points]  # for each curve

    def chart(self, extra: int) -> Chart:
        """With up to `extra` points in an ordinary curve, beyond the needed ones."""
        curves = []
        for curve, points in zip(self.frame.curves, self.points, strict=True):
            dots = sorted(dict(points.needed + points.more[: extra * points.share]).items())
            curves.append(replace(curve, places=[place for place, _ in dots], values=[value for _, value in dots]))
        return replace(self.frame, curves=curves)


def draft(job: Job, plan: Plan, numbers: Numbers, onset: Point | None) -> Draft | None:
    """None if no line has two points. `onset` is where NaN began."""
    if plan.by_run:
        ruler, onset = Ruler("run", lambda point: point.step), None
    else:
        ruler = rulers.choose([line.series for line in plan.lines], numbers)
    traces = _traces(plan.lines, ruler, onset)
    if not any(len(trace.values) > 1 for trace in traces):
        return None
    secrets = job.secrets
    curves = [_empty_curve(trace, secrets) for trace in traces]
    frame = Chart(_title(job.name, plan.subject, secrets), ruler.unit, [], curves)
    frame.best = next(filter(None, map(_best, traces)), None)
    if onset:
        frame.nan_place = _nan_place(onset, traces[0].line.series, ruler)
    count = _room_for_each(traces)
    return Draft(frame, [_points(trace, plan, count) for trace in traces])


def _traces(lines: list[Line], ruler: Ruler, onset: Point | None) -> list[Trace]:
    """Without the lines that the ruler cannot place."""
    placed = [Trace(line, _dots(line.series, ruler, onset)) for line in lines if ruler.fits(line.series)]
    traces = [trace for trace in placed if trace.values]
    _assign_axes(traces)
    return traces


def _room_for_each(traces: list[Trace]) -> int:
    long_lines = sum(len(trace.dots) > _MOST_EXTRA_POINTS for trace in traces)
    return _MOST_EXTRA_POINTS // (long_lines or 1)


def _nan_place(onset: Point, leading: Series, ruler: Ruler) -> float | None:
    """A sentence such as `Loss is nan` may not say where it is. It then stands at the last point before it."""
    earlier = [point for point in reversed(leading.points) if point.position <= onset.position]
    return next((place for place in map(ruler.place, [onset, *earlier]) if place is not None), None)


def _title(job_name: str, subject: str, secrets: list[str]) -> str:
    if not subject:
        return shorten(job_name, _LONGEST_TITLE)
    subject = shorten(subject, _LONGEST_SUBJECT, secrets)
    return f"{shorten(job_name, max(_SHORTEST_JOB_NAME, _LONGEST_TITLE - len(subject)))}: {subject}"


def _empty_curve(trace: Trace, secrets: list[str]) -> Curve:
    name = shorten(trace.line.name, LONGEST_NAME, secrets)
    return Curve(name, [], trace.line.limit, trace.logarithmic, axis=trace.axis)


def _dots(series: Series, ruler: Ruler, onset: Point | None) -> list[Dot]:
    return [(place, _height(series, point, onset)) for place, point in ruler.placed(series).items()]


def _height(series: Series, point: Point, onset: Point | None) -> float | None:
    """Trainer logs a loss of zero in place of NaN. That zero is not drawn."""
    hides_nan = onset and not point.value and point.position >= onset.position and meanings.is_loss(series.name)
    return point.value if shape.is_drawable(point.value) and not hides_nan else None


def _assign_axes(traces: list[Trace]) -> None:
    scales = list(dict.fromkeys(trace.line.scale for trace in traces))
    by_axis = defaultdict(list)
    for trace in traces:
        trace.axis = min(scales.index(trace.line.scale), _MOST_AXES - 1)
        by_axis[trace.axis].append(trace)
    for sharing in by_axis.values():
        logarithmic = _is_logarithmic(sharing)
        for trace in sharing:
            trace.logarithmic = logarithmic


def _is_logarithmic(sharing: list[Trace]) -> bool:
    limits_fit = all(trace.line.limit is None or trace.line.limit > 0 for trace in sharing)
    return limits_fit and shape.needs_logarithm([value for trace in sharing for value in trace.values])


def _best(trace: Trace) -> Best | None:
    result = trace.line.result
    if not result or result.best is None:
        return None
    dots: list[Dot] = [dot for dot in trace.dots if dot[1] == result.best]
    if not dots:
        return None
    [(place, value)] = trace.rounded(dots[:1])
    words = "best seen" if result.sampled else "best"
    return Best(f"{words} {units.number(result.best)}", place, value or 0, trace.axis)


def _points(trace: Trace, plan: Plan, count: int) -> Points:
    needed, more = shape.by_importance(trace.dots, trace.logarithmic, count)
    comes_first = not plan.subject and trace.line.result and len(trace.dots) <= _FEW_EVALUATIONS
    return Points(trace.rounded(needed), trace.rounded(more), _EVALUATION_SHARE if comes_first else 1)
