"""The plain values that probes fill and rules read. None always means "not known"."""

import zlib
from typing import Literal

from msgspec import Struct

from watcher.model.allocation import Allocation
from watcher.model.gpu import Driver, Gpu
from watcher.model.log import Cursor, Log

State = Literal["running", "pending", "finished", "failed", "gone", "unknown"]
ENDED: tuple[State, ...] = ("finished", "failed", "gone")


# The machine


class Identity(Struct, frozen=True):
    """Tells a process from a later one with the same PID. Start ticks survive a step of the clock."""

    pid: int
    ticks: int
    boot: str = ""
    host: str = ""
    namespace: str = ""  # of PIDs: containers share a boot, but not their processes

    def matches(self, other: "Identity") -> bool:
        return (self.pid, self.ticks) == (other.pid, other.ticks) and self.shares_processes(other)

    def shares_processes(self, other: "Identity") -> bool:
        """A host's name can change while it runs, so it counts only where there is no boot id."""
        if not self.boot:
            return self.host == other.host
        unknown = not (self.namespace and other.namespace)
        return self.boot == other.boot and (unknown or self.namespace == other.namespace)


class Member(Struct):
    identity: Identity
    role: str  # job, rank 0, loader worker, ...
    command: str
    depth: int = 0
    stopped: bool = False
    ram_bytes: int = 0


def command_checksum(command: str) -> int:
    """What is stored of a command line, which may hold a secret."""
    return zlib.crc32(command.encode(errors="replace"))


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
    device_order: str | None = None
    notes: list[str] = []

    @property
    def alive(self) -> bool:
        return bool(self.members)


class Volume(Struct):
    path: str
    free_bytes: int
    free_inodes: int | None = None
    total_inodes: int | None = None
    mount: str = ""  # names the volume, whichever of its paths is watched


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
    maybe_private: bool = False  # the Hub answers alike for what is missing and what the token may not see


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


class Clock(Struct, frozen=True):
    """One moment on both of a machine's clocks. The steady one stops in a suspend, and is never corrected."""

    wall: float
    steady: float
    boot: str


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
    clock: Clock | None = None  # at the last check
    began_at: float | None = None  # like `moved_at`, it leaves out the time for which the job could not run
    written_at: float | None = None  # when the log was last seen to change
    trained: bool = False  # a step has been seen, whatever the log holds now
    command: int | None = None  # a checksum of the job's command line
    limits: dict[str, float] = {}  # those of its alerts, by key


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
    clock: Clock | None = None
    is_kept: bool = False  # the state will be saved, so the next check can compare
    skipped: bool = False  # the check ran out of time before it was through with this job
    hung: bool = False  # one of its probes did not answer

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
            if self.revives_run:
                return True
            return not past.ending and all(process.members[0].identity.matches(top) for top in past.members[:1])
        if process and process.named:
            return process.named == past.named
        if past.ending and (log := self.log):  # with the log alone, training that begins again is a new run
            is_over = log.finish or log.failure or log.pacing.complete
            died_again = log.failure and log.failure.certain and log.pacing.activity != past.activity
            wrote = log.modified - (past.log_modified or log.modified)
            return not (log.rewritten or wrote > 600 or (wrote > 0 and (died_again or not is_over)))
        return True

    @property
    def revives_run(self) -> bool:
        """Was the job called gone by a check that could not see it, such as one on another host?"""
        past, process = self.past, self.process
        if not (past and past.ending and process and process.alive):
            return False
        never_seen = past.ending.state == "gone" and not past.members
        is_the_named_one = process.named == past.named and past.named.partition("@")[0] == str(process.pid)
        return never_seen and is_the_named_one and (process.started or 0) < float(past.run)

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
