"""All that one check has read about one job. Probes fill it, and rules read it. None means "not known"."""

from msgspec import Struct, field

from watcher.model.checkpoints import Checkpoints, Trail
from watcher.model.found import Found
from watcher.model.gpu import Driver, Gpu
from watcher.model.host import Artifact, Ram, Volume
from watcher.model.log import EarlierRun, Log
from watcher.model.mounts import SHARED, Mounts
from watcher.model.process import Process
from watcher.model.run import Clock, RunState
from watcher.model.runner import Output, RunnerStatus
from watcher.model.series import Numbers
from watcher.model.tracker import TrackerReading

SERIES_PROBE = "the metrics from {}"  # each series source is read by a probe of its own


class Snapshot(Struct):
    now: float
    past: RunState | None = None  # None without state
    same_run: bool = False  # as the one that `past` is about

    runner: RunnerStatus | None = None
    runner_name: str = ""  # as in "cannot read Slurm"
    is_local: bool = True  # the job runs on this machine
    found: Found | None = None  # where the job writes, beyond what its job file says
    log: Log | None = None
    log_of_attempt: Log | None = None  # of the runner's `failed_attempt`
    trackers: list[str] = []  # trackers' files and run folders: those given as `log`, or found
    tracker: TrackerReading | None = None
    numbers: Numbers = field(default_factory=Numbers)
    series_cursors: dict[str, str] = {}  # for each series source that was read; empty if it has no cursor
    checkpoints: Checkpoints = Checkpoints()
    trail: Trail | None = None  # what led to the checkpoints
    exit_code: int | None = None
    exited_at: float | None = None  # when the exit file was written
    driver: Driver | None = None
    gpus: list[Gpu] = []  # the job's own
    volumes: list[Volume] = []
    ram: Ram | None = None
    artifacts: list[Artifact] = []
    blind: dict[str, str] = {}  # by probe: why it failed

    # About the check itself.
    clock: Clock | None = None
    interval: float | None = None  # between checks, where it is known
    is_kept: bool = False  # the state will be saved, so the next check can compare
    skipped: bool = False  # the check ran out of time before it was through with this job
    hung: bool = False  # one of its probes did not answer

    @property
    def last_check(self) -> RunState | None:
        """What was known of this run before this check."""
        return self.past if self.same_run else None

    @property
    def earlier(self) -> list[EarlierRun]:
        """The runs before the latest that this check has read."""
        return [*(self.log.earlier if self.log else []), *(self.tracker.earlier if self.tracker else [])]

    @property
    def process(self) -> Process | None:
        return self.runner.process if self.runner else None

    @property
    def mounts(self) -> Mounts:
        return self.runner.mounts if self.runner else SHARED

    @property
    def fetched(self) -> Output | None:
        """The runner's output, if that is what was read as the log."""
        output = self.runner.output if self.runner else None
        was_read = output and self.log and any(cursor.path == output.name for cursor in self.log.cursors)
        return output if was_read else None

    @property
    def live(self) -> bool | None:
        return self.runner.live if self.runner else None

    @property
    def started(self) -> float | None:
        if self.runner and self.runner.started:
            return self.runner.started
        return self.last_check.started if self.last_check else None

    @property
    def ended(self) -> float | None:
        return (self.runner.ended if self.runner else None) or self.exited_at

    @property
    def pids(self) -> set[int]:
        tree = self.process.members + self.process.survivors if self.process else []
        return {member.identity.pid for member in tree}

    def vram_of_job(self, gpu: Gpu) -> int | None:
        pids = self.pids
        held = [user.used_bytes for user in gpu.processes or [] if user.pid in pids and user.used_bytes]
        return sum(held) if held else None
