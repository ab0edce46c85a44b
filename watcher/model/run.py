"""A job's state, and what is kept of its run from one check to the next."""

from typing import Literal

from msgspec import Struct, field

from watcher.model.checkpoints import Trail
from watcher.model.host import OomCounter
from watcher.model.log import Cursor
from watcher.model.process import Identity
from watcher.model.series import KeptSeries

State = Literal["running", "pending", "finished", "failed", "gone", "unknown"]
ENDED: tuple[State, ...] = ("finished", "failed", "gone")

# Some windows count checks. Where checks come faster than this, several count as one.
LEAST_CHECK_SPAN_SECONDS = 60
_CLOCKS_DIFFER_SECONDS = 120
_JITTER = 0.02


def has_passed(interval: float, since: float, now: float) -> bool:
    """Or very nearly, since checks are never exactly an interval apart."""
    return now - since >= interval * (1 - _JITTER)


class JobStatus(Struct):
    """The job's state and, once it is over, how that is known."""

    state: State
    summary: str = ""
    cause: str | None = None
    evidence: list[str] = []
    advice: list[str] = []
    by_user: bool = False


class Sample(Struct):
    at: float
    step: int | None = None
    vram: int | None = None
    ram: int | None = None
    disks: dict[str, int] = {}
    done: float | None = None  # as `Pacing.done`


class Clock(Struct, frozen=True):
    """One moment on both of a machine's clocks. The steady one stops in a suspend, and is never corrected."""

    wall: float
    steady: float
    boot: str


class RunState(Struct):
    """What earlier checks saw of this run. It is stored, so a field may be added but never changed."""

    run: str = ""
    named: str = ""
    members: list[Identity] = []
    started: float | None = None
    runner_id: str | None = field(default=None, name="slurm_id")
    chained: bool = False
    restarts: int = 0
    logs: list[str] = []
    cursors: list[Cursor] = []
    log_modified: float | None = None
    activity: str = ""
    moved_at: float | None = None
    gpus: list[int] = []
    oom: OomCounter | None = None
    samples: list[Sample] = []
    ending: JobStatus | None = None
    clock: Clock | None = None  # at the last check
    began_at: float | None = None  # like `moved_at`, it leaves out the time for which the job could not run
    written_at: float | None = None  # when the log was last seen to change
    trained: bool = False  # a step has been seen, whatever the log holds now
    command: int | None = None  # a checksum of the job's command line
    limits: dict[str, float] = {}  # those of its alerts, by key
    activities: dict[str, str] = {}  # the latest `activity` of each set of logs that has been read
    place: str = ""  # the latest step and loss
    moves: int = 0  # checks in a row that saw progress
    rewrites: int = 0  # how often a log has been replaced or emptied, after which its positions mean something else
    file_clock_is_behind: bool = False  # the last write that was seen had too early a date
    series: dict[str, KeptSeries] = {}
    series_cursors: dict[str, str] = {}  # by series source
    evaluations: dict[str, KeptSeries] = {}
    options: str = ""  # those of the command line that advice depends on
    trail: Trail = Trail()

    def predates_last_check(self, write: float) -> bool:
        """Is this time so far before the last check that a write since then cannot have it?"""
        return bool(self.samples) and write < self.samples[-1].at - _CLOCKS_DIFFER_SECONDS
