"""What was read from a job's logs."""

from msgspec import Struct, field

from watcher.model.series import Pacing, Progress, Series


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
