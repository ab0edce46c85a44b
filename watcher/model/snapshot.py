"""The plain values that probes fill and rules read. None always means "not known"."""

from msgspec import Struct

from watcher.model.allocation import Allocation
from watcher.model.gpu import Driver, Gpu
from watcher.model.host import Artifact, Ram, Volume
from watcher.model.log import Log
from watcher.model.process import Process
from watcher.model.run import Clock, RunState

# The machine


# One look, and what is kept of it for the next


class Snapshot(Struct):
    now: float
    past: RunState | None = None  # None without memory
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
