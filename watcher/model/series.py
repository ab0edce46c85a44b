"""A run's numbers and its progress, whatever they were read from."""

import math
from typing import Literal

from msgspec import Struct, field

from watcher.model.results import Better
from watcher.support.timing import Mark

# The name of the series that sentences such as `Loss is nan` go into.
ANNOUNCED = "loss (announced)"

# What a sentence may complain of. NaN is in the `gradients`, the `model` or something `unnamed`, or is `replaced`.
# An update is `skipped`, or skipped with the loss scale at its `floor`.
Trouble = Literal["gradients", "model", "unnamed", "replaced", "skipped", "floor", "unstarted"]


class Point(Struct, frozen=True):
    """One logged value."""

    value: float
    position: int = 0  # orders the points of one source, and grows about evenly over the run; it has no unit
    step: int | None = None
    epoch: float | None = None
    line: str = ""  # to quote as evidence
    new: bool = True  # no earlier check has read it
    time: float | None = None  # Unix time
    provisional: bool = False  # its line is not whole yet: `1` may be about to become `15.2`


class Series(Struct):
    """A metric over this run: sampled at first, and complete towards the end."""

    name: str
    points: list[Point]
    source: str = ""  # filled in when the sources are combined
    sampled: bool = False  # of an evaluation: a point that was not read may be better than all of these
    follows_on: bool = False  # it may be sampled, but has the best of all that is new since the last check

    @property
    def last(self) -> Point:
        return self.points[-1]

    @property
    def fresh(self) -> list[Point]:
        """The points since the last check that a recovery can rest on."""
        return [point for point in self.points if point.new and not point.provisional]

    def best(self, better: Better | None) -> Point | None:
        """The first point that has the best finite value."""
        finite = [point for point in self.points if math.isfinite(point.value) and not point.provisional]
        if not better or not finite:
            return None
        choose = min if better == "lower" else max
        return choose(finite, key=lambda point: point.value)


class Progress(Struct):
    """`step` and `total` are as the log prints them. `fraction` and `eta_seconds` span the whole run."""

    step: int | None = None
    total: int | None = None
    eta_seconds: float | None = None
    epoch: float | None = None
    epochs: int | None = None
    fraction: float | None = None
    seconds_per_step: float | None = None


class Pacing(Struct):
    """What the log says about time and movement, beyond `Progress`."""

    began: bool = False  # a training step has been made
    at_zero: bool = False  # a training bar stands at 0
    preparing: bool = False  # some other bar has been seen: a download, or tokenising
    complete: bool = False  # the last step has been reached
    per_epoch: bool = False  # steps start again with each epoch
    elapsed: float | None = None
    line_gap: float | None = None  # seconds between two progress lines
    lines: float | None = None  # how many progress lines the run has written
    fraction_at_start: float = 0  # above 0 for a resumed run
    activity: str = ""  # changes whenever training, an evaluation or a download advances
    active: bool = False  # the log shows a step, a loss or a count, so `activity` means something
    done: float | None = None  # how much of the run is done: in steps where that is known, and otherwise in epochs
    marks: list[Mark] = []  # the same at earlier moments, by the log's own clock


class Span(Struct, frozen=True):
    """From one progress line to the next."""

    steps: int | None
    times: int  # that a complaint was made


class Complaint(Struct, frozen=True):
    """A sentence that has come again and again around the latest steps."""

    trouble: Trouble
    first: Point  # of those that were read
    line: str  # the latest
    spans: list[Span]
    since_last_step: int  # times
    loss_scale: float | None = None


class Numbers(Struct):
    """All that a source says about the latest run's training."""

    series: dict[str, Series] = {}  # loss, alpha, grad_norm, and the metrics that the job names
    other_losses: list[Series] = []
    evaluations: dict[str, Series] = {}  # evaluation metrics and rewards, by the names that the source gives them
    steady_loss: bool = True  # false where the loss is noisy by nature, or only one of several
    names: list[str] = []  # of everything that is logged
    complaints: list[Complaint] = []
    progress: Progress = field(default_factory=Progress)
    pacing: Pacing = field(default_factory=Pacing)


class Reading(Struct):
    """What a series source gives."""

    numbers: Numbers
    cursor: str | None = None  # with one, the next reading holds only the points that are new


class KeptPoint(Struct, frozen=True, array_like=True):
    value: float | str  # JSON has no NaN
    position: int
    step: int | None
    epoch: float | None
    time: float | None

    @classmethod
    def of(cls, point: Point) -> "KeptPoint":
        value = point.value if math.isfinite(point.value) else str(point.value)
        return cls(value, point.position, point.step, point.epoch, point.time)


class KeptSeries(Struct):
    """A series as the state file holds it: thinned, and without its lines."""

    name: str
    points: list[KeptPoint]
    source: str = ""
    sampled: bool = False

    def restored(self) -> Series:
        points = [Point(float(p.value), p.position, p.step, p.epoch, new=False, time=p.time) for p in self.points]
        return Series(self.name, points, self.source, self.sampled)
