"""The job's curves as a chart: `lines` chooses them, `drafts` lays them out, and `quickchart` writes the URL."""

from bisect import bisect_right
from itertools import chain

from watcher.jobfile.schema import Job
from watcher.judge.points import is_not_finite
from watcher.model.series import Numbers, Point
from watcher.model.verdict import Verdict
from watcher.present.chart import drafts, lines
from watcher.present.chart.quickchart import url
from watcher.present.chart.sparklines import sparkline
from watcher.present.chart.stored import Chart, Curve

__all__ = ["Chart", "Curve", "build", "sparkline", "url"]

_LONGEST_URL = 1990


def build(job: Job, numbers: Numbers, verdict: Verdict) -> Chart | None:
    """With as many points as its URL has room for. None if there is nothing to draw."""
    onset = _nan_onset(numbers, verdict)
    for plan in lines.plans(job, numbers, verdict):
        draft = drafts.draft(job, plan, numbers, onset)
        if draft and (chart := _fullest(draft, job.quickchart or "")):
            return chart
    return None


def _fullest(draft: drafts.Draft, server: str) -> Chart | None:
    counts = range(max(len(points.more) for points in draft.points) + 1)
    fitting = bisect_right(counts, _LONGEST_URL, key=lambda extra: len(url(draft.chart(extra), server)))
    return draft.chart(counts[fitting - 1]) if fitting else None


def _nan_onset(numbers: Numbers, verdict: Verdict) -> Point | None:
    position = next((alert.position for alert in verdict.alerts if alert.position is not None), None)
    if position is None:
        return None
    watched = [*numbers.series.values(), *numbers.other_losses, *filter(None, (run.loss for run in verdict.runs))]
    nans = filter(is_not_finite, chain.from_iterable(series.points for series in watched))
    return next((point for point in nans if point.position == position), None)
