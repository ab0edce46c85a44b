"""The plain values that probes fill and rules read. None always means "not known"."""

from typing import Literal

from msgspec import Struct, field

State = Literal["running", "pending", "finished", "failed", "gone", "unknown"]
ENDED: tuple[State, ...] = ("finished", "failed", "gone")


# The log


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


# The machine


class Identity(Struct, frozen=True):
    """Tells a process from a later one with the same PID. Start ticks survive a step of the clock."""

    pid: int
    ticks: int
    boot: str = ""
    host: str = ""


class Member(Struct):
    identity: Identity
    role: str  # job, rank 0, loader worker, ...
    command: str
    depth: int = 0
    stopped: bool = False
    ram_bytes: int = 0


class Process(Struct):
    pid: int
    named: str = ""  # what names the process; it changes with each run
    written: float | None = None  # when the file that names it was written
    members: list[Member] = []  # the job first, then its descendants; empty once it is over
    survivors: list[Member] = []
    started: float | None = None
    exit_code: int | None = None
    cwd: str | None = None
    visible_devices: str | None = None
    notes: list[str] = []

    @property
    def alive(self) -> bool:
        return bool(self.members)


class Occupant(Struct):
    pid: int
    used_bytes: int | None = None
    exists: bool = True  # false for a PID of the host's, seen from a container
    user: str | None = None
    command: str | None = None
    graphics: bool = False


class Gpu(Struct):
    index: int
    name: str | None = None
    uuid: str | None = None
    used_bytes: int | None = None
    total_bytes: int | None = None
    utilization: int | None = None
    temperature: int | None = None
    capability: tuple[int, int] | None = None
    throttled: str | None = None
    ecc_errors: int | None = None  # volatile and uncorrected
    occupants: list[Occupant] | None = None
    lost: bool = False
    unread: str | None = None
    note: str | None = None


class Driver(Struct):
    present: bool = True
    version: str | None = None
    cuda: tuple[int, int] | None = None
    gpus: list[Gpu] = []
    hung: bool = False
    unread: str | None = None


class Volume(Struct):
    path: str
    free_bytes: int
    free_inodes: int | None = None
    total_inodes: int | None = None


class Pool(Struct):
    """Host memory, reclaimable cache aside."""

    name: str
    used_bytes: int
    total_bytes: int


class OomCounter(Struct, frozen=True):
    path: str
    kills: int


class Ram(Struct):
    pools: list[Pool] = []
    oom: OomCounter | None = None


class Artifact(Struct):
    name: str
    modified: float | None  # None: it is not there
    unread: str | None = None


class Allocation(Struct):
    """A Slurm job, array task, or link of a chain."""

    id: str
    state: str  # Slurm's word, or FORGOTTEN
    name: str = ""
    reason: str = ""
    exit_code: int | None = None
    restarts: int = 0
    nodes: str = ""
    limit: float | None = None
    submitted: float | None = None
    started: float | None = None
    ended: float | None = None
    logs: list[str] = []
    has_successor: bool = False
    broken_link: "Allocation | None" = None  # the link before this one, if it failed

    @property
    def waiting(self) -> bool:
        return self.state.startswith(("PENDING", "REQUEUE", "CONFIGURING", "RESV_DEL_HOLD", "SPECIAL_EXIT"))

    @property
    def running(self) -> bool:
        return self.state in ("RUNNING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "STAGE_OUT")

    @property
    def doomed(self) -> bool:
        return self.waiting and self.reason == "DependencyNeverSatisfied"


# One look, and what is kept of it for the next


class Ending(Struct):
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


class Past(Struct):
    """What earlier ticks saw of this run. It is stored, so a field may be added but never changed."""

    run: str = ""
    named: str = ""
    members: list[Identity] = []
    started: float | None = None
    slurm_id: str | None = None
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
    ending: Ending | None = None


class Snapshot(Struct):
    now: float
    past: Past | None = None  # None without memory
    process: Process | None = None
    allocation: Allocation | None = None
    exit_code: int | None = None
    log: Log | None = None
    driver: Driver | None = None
    gpus: list[Gpu] = []  # the job's own
    volumes: list[Volume] = []
    ram: Ram | None = None
    artifacts: list[Artifact] = []
    blind: dict[str, str] = {}  # probe: why it could not see

    @property
    def started(self) -> float | None:
        runner = self.allocation or self.process
        if runner and runner.started:
            return runner.started
        return self.past.started if self.past and self.continues_run else None

    @property
    def continues_run(self) -> bool:
        """Is this the run that memory knows? A probe that could not see is no sign of a new one."""
        past, process, job = self.past, self.process, self.allocation
        if not past or not past.run:
            return False
        if job:
            same_job = job.id == past.slurm_id
            if job.state == "FORGOTTEN" or (not same_job and past.chained and not past.ending):
                return True
            return same_job and job.restarts <= past.restarts and not (past.ending and self.live)
        if process and process.alive:
            return not past.ending and past.members[:1] in ([], [process.members[0].identity])
        if process and process.named:
            return process.named == past.named
        if past.ending and (log := self.log):  # with the log alone, training that begins again is a new run
            is_over = log.finish or log.failure or log.pacing.complete
            died_again = log.failure and log.failure.certain and log.pacing.activity != past.activity
            wrote = log.modified - (past.log_modified or log.modified)
            return not (log.rewritten or wrote > 600 or (wrote > 0 and (died_again or not is_over)))
        return True

    @property
    def live(self) -> bool | None:
        """What the process table or the scheduler says, if anything."""
        if self.allocation:
            return self.allocation.running or (self.allocation.waiting and not self.allocation.doomed)
        return self.process.alive if self.process else None

    @property
    def pids(self) -> set[int]:
        tree = self.process.members + self.process.survivors if self.process else []
        return {member.identity.pid for member in tree}

    def vram_of_job(self, gpu: Gpu) -> int | None:
        pids = self.pids
        held = [user.used_bytes for user in gpu.occupants or [] if user.pid in pids and user.used_bytes]
        return sum(held) if held else None
