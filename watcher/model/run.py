"""A job's state, and what is kept of its run from one check to the next."""

from typing import Literal

from msgspec import Struct, field

from watcher.model.checkpoints import Trail
from watcher.model.found import Found
from watcher.model.host import OomCounter
from watcher.model.log import Cursor
from watcher.model.process import Identity, KernelState, Terminal
from watcher.model.results import Result
from watcher.model.runner import Transcript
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


class KeptRun(Struct, kw_only=True, omit_defaults=True):
    """One of a job's several runs. It is stored, so a field may be added but never changed."""

    status: JobStatus
    id: str = ""  # empty for the latest
    label: str | None = None
    nan: JobStatus | None = None  # if its loss ended as NaN
    step: int | None = None
    total: int | None = None
    epoch: float | None = None
    place: str = ""  # `step 19`; empty if it never trained
    has_length: bool = False  # the log says how far it was to go
    resumes: bool = False
    results: list[Result] = []
    loss: KeptSeries | None = None
    evaluation: KeptSeries | None = None
    seen_at: float = 0  # when a check first saw that it had ended
    is_own: bool = False  # it is known to be this job's
    is_after_the_end: bool = False  # it was seen to end once the job was over, so a later job writes the log
    is_before_a_gap: bool = False  # the runs that came next were not read
    is_news: bool = False  # it is the job's own, and the latest check has seen it end
    told: list[str] = []  # the rules that had an alert open for it while it was the latest
    # These two depend on the other runs, and are worked out at each check.
    number: int = 0  # among the job's own, from 1
    is_retried: bool = False

    @property
    def fault(self) -> JobStatus | None:
        return self.status if self.status.state == "failed" else self.nan

    @property
    def went_well(self) -> bool:
        return self.status.state == "finished" and not self.nan

    @property
    def reached(self) -> tuple[float, int]:
        return self.epoch or 0, self.step or 0


class Sample(Struct):
    at: float
    step: int | None = None
    vram: int | None = None
    ram: int | None = None
    disks: dict[str, int] = {}
    done: float | None = None  # as `Pacing.done`
    gpu_load: int | None = None  # of its busiest GPU, in percent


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
    failed_attempt: str | None = None  # the id of the latest
    runner_memory: dict[str, str] = {}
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
    transcript: Transcript = Transcript()
    terminal: Terminal | None = None
    kernel: KernelState | None = None
    trail: Trail = Trail()
    found: Found = Found()
    runs: list[KeptRun] = []  # those before the latest, in order
    dropped_runs: int = 0  # the job's own that `runs` has no room for
    dropped_finishes: int = 0  # those of them that went well
    has_unread_runs: bool = False
    turns: int = 0  # how often checks have seen one run follow another
    open_faults: list[str] = []  # the rules with a lasting alert at the last check

    def predates_last_check(self, write: float) -> bool:
        """Is this time so far before the last check that a write since then cannot have it?"""
        return bool(self.samples) and write < self.samples[-1].at - _CLOCKS_DIFFER_SECONDS
