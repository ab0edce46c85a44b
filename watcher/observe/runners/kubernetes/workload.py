"""The pods and the Jobs of one run."""

from msgspec import Struct

from watcher.observe.runners.kubernetes.objects import KubeJob, Pod
from watcher.observe.runners.kubernetes.pods import roles
from watcher.observe.runners.kubernetes.pods.parts import Attempt, JobPart

_ENDING_SECONDS = 120  # ranks of one training end within this of each other


class Workload(Struct):
    now: float
    id: str = ""
    parts: list[JobPart] = []  # the oldest first
    pods: dict[str, Pod] = {}  # those that still exist, by uid
    jobs: dict[str, KubeJob] = {}  # by uid
    unread_jobs: set[str] = set()  # their uids
    named: KubeJob | None = None  # the Job that the job file names
    has_left: bool = False  # neither a pod nor a Job of it exists any more
    notes: list[str] = []

    def job_of(self, part: JobPart) -> KubeJob | None:
        return self.jobs.get(part.owner.uid)

    def part_of(self, attempt: Attempt) -> JobPart | None:
        return next((part for part in self.parts if part.attempt.uid == attempt.uid), None)

    @property
    def is_restarting(self) -> bool:
        return any(part.restarts_in_place for part in self.parts if part.failure)

    @property
    def last_wave(self) -> list[JobPart]:
        """Without the pods that had ended before the newest was created, such as earlier tries and indexes."""
        return [part for part in self.parts if not part.ended_before(self.parts[-1].created)]

    @property
    def lead(self) -> JobPart | None:
        """The pod whose log has the numbers."""
        wave = self.last_wave
        if any(part.is_live and not roles.is_assistant(part) for part in wave):
            wave = [part for part in wave if not self._has_done_its_share(part)]
        return min(wave, key=roles.rank, default=None)

    def _has_done_its_share(self, part: JobPart) -> bool:
        """An index with work of its own. Its silence is no stall of the others."""
        return bool(part.success and not roles.is_master(part) and self.now - part.success.at > _ENDING_SECONDS)

    @property
    def started(self) -> float | None:
        """When training last began. The others begin anew when one of them is restarted."""
        restarted = [part for part in self.parts if part.earlier]
        starts = [part.attempt.started for part in (self.lead, *restarted) if part and part.state != "waiting"]
        return max(filter(None, starts), default=None)
