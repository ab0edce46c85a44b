"""What was read from a job's logs."""

from msgspec import Struct, field

from watcher.model.causes import Cause
from watcher.model.series import Numbers


class Failure(Struct):
    """The error in a log that ended the run, or may have."""

    cause: Cause
    line: str  # the one that shows the cause; it is not masked yet
    rank: str | None = None
    own_frame: str | None = None  # the last frame in the user's own code
    certain: bool = False  # the job cannot have survived it
    traceback: bool = False  # it came with one
    last_word: bool = True  # no ordinary output follows it
    handled: bool = False  # the job logged it, and may mean to go on
    offset: int = 0
    message: list[str] = []  # each exception's line, and the lines that continue it; not masked yet
    frames: list[str] = []  # as `train.py in main`, with the code that is quoted
    library: str | None = None  # the installed package that raised it
    label: str | None = None  # of the run that it ended, where the log says so
    step: int | None = None  # its rank's last, where other ranks have logged later ones


class Finish(Struct):
    """The line that says that the run ended well."""

    line: str
    offset: int = 0
    hint: bool = False  # a wrapper might have said it, whatever happened


class RunOpening(Struct, frozen=True, omit_defaults=True):
    """What a run's first lines have said. It is stored where those lines will not stay in view."""

    label: str | None = None  # masked
    resumes: bool = False
    fraction_at_start: float | None = None  # None before its first step


class Cursor(Struct, frozen=True):
    """Where a log was last read, and where in it this job and its latest run began."""

    path: str  # the source's name
    offset: int
    fingerprint: int  # of the text up to the offset
    run_start: int = 0
    size: int = 0
    modified: float = 0
    inode: int = 0  # finds the file among those that the job holds open, whatever its name has become
    latest_start: int = 0  # the runs before it are in the state file
    watched_from: int | None = None  # checks have seen the text from here on being written
    opening: RunOpening | None = None  # of the latest run, if the log is a transcript


class EarlierRun(Struct):
    """A run after which another has begun."""

    id: str  # the same at each check that reads it
    log: "Log"
    offset: int  # of its last step, or of its death
    watched: bool  # a check with state has seen it being written
    new: bool  # it has trained or died since the last check
    was_latest: bool  # at the last check
    is_before_a_gap: bool = False  # the runs that came next were not read


class Log(Struct):
    """The facts about the latest run."""

    modified: float = 0
    numbers: Numbers = field(default_factory=Numbers)
    failure: Failure | None = None
    outlived: Failure | None = None  # a recent fatal error, after which more steps were logged
    finish: Finish | None = None
    tail: list[str] = []  # the last lines
    opening: bytes = b""  # the text before the run's first step, with its settings; never shown, as it is not masked
    ending: bytes = b""  # the run's last text
    cursors: list[Cursor] = []
    rewritten: bool = False  # truncated, replaced, or gone over to a new run since the last check
    unread: list[str] = []  # why some of the job's logs could not be read
    notes: list[str] = []
    label: str | None = None  # as the log gives it: `lr=2`, `fold 3`; it is not masked yet
    resumes: bool = False  # the run says that it resumes or retries an earlier one
    pruned: bool = False  # a sweep's tool has stopped the run on purpose
    earlier: list[EarlierRun] = []  # in order; with state, only those that no earlier check has seen end
    has_unread_runs: bool = False  # there were more than the check had time for
    created: float | None = None  # the file's, where there are earlier runs and it is known

    @property
    def shows_an_end(self) -> bool:
        return bool(self.finish or self.numbers.pacing.complete or (self.failure and self.failure.certain))
