"""What was read from a job's logs."""

from msgspec import Struct, field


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


class Failure(Struct):
    cause: str
    summary: str
    evidence: list[str]
    advice: list[str]
    certain: bool = False  # the job cannot have survived it
    traceback: bool = False
    depth: int = 0  # 0 for a root cause, and more for each remove from it
    last_word: bool = True  # no ordinary output follows it
    handled: bool = False  # the job logged it, and may mean to go on
    signal: str | None = None
    offset: int = 0


class Finish(Struct):
    line: str
    offset: int = 0
    hint: bool = False  # a wrapper might have said it, whatever happened


class Cursor(Struct, frozen=True):
    """Where a log was last read, and where in it this run began."""

    path: str
    offset: int
    fingerprint: int
    run_start: int = 0
    size: int = 0
    modified: float = 0
    inode: int = 0  # finds the file among those that the job holds open, whatever its name has become


class Log(Struct):
    modified: float = 0
    series: dict[str, Series] = {}  # loss, alpha, grad_norm, and the metrics that the job names
    other_losses: list[Series] = []
    steady_loss: bool = True  # false where the loss is noisy by nature, or only one of several
    names: list[str] = []
    progress: Progress = field(default_factory=Progress)
    pacing: Pacing = field(default_factory=Pacing)
    failure: Failure | None = None
    outlived: Failure | None = None  # a recent fatal error that steps have followed
    finish: Finish | None = None
    tail: list[str] = []
    cursors: list[Cursor] = []
    rewritten: bool = False  # truncated, replaced, or gone over to a new run since the last tick
    unread: list[str] = []
    notes: list[str] = []
