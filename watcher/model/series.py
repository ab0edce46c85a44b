"""A run's numbers and its progress, whatever they were read from."""

from msgspec import Struct


class Point(Struct, frozen=True):
    """One logged value. A point is `new` unless an earlier tick has read past it."""

    value: float
    offset: int = 0
    step: int | None = None
    epoch: float | None = None
    line: str = ""
    new: bool = True


class Series(Struct):
    """A metric over this run: sampled at first, and complete towards the end."""

    name: str
    points: list[Point]

    @property
    def last(self) -> Point:
        return self.points[-1]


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
