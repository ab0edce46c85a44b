"""What the runner keeps of a job from one check to the next."""

from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.run import RunState
from watcher.observe.runners.kubernetes.access.client import Site
from watcher.observe.runners.kubernetes.pods.parts import JobPart, PodExit
from watcher.support.redact import redact

_KEY = "kubernetes"
_MOST_PARTS = 128  # a long Indexed Job has had thousands of pods


class Blame(Struct, frozen=True, omit_defaults=True):
    """The exit that explains a failure, with the end of its log."""

    exit: PodExit
    words: str = ""  # masked
    latest: str = ""  # the id of the last attempt that failed along with it


class Recollection(Struct, frozen=True, omit_defaults=True):
    """It is stored, so a field may be added but never changed."""

    address: str  # the job file's `kubernetes`
    site: Site
    id: str = ""
    seen_at: float = 0
    since: float = 0  # pods that were created before this are an earlier run's
    parts: list[JobPart] = []
    setback: Blame | None = None  # the latest failure after which it was started again
    end: Blame | None = None
    has_whole_log: bool = False  # it has been read since the end

    def is_followed_by(self, parts: list[JobPart]) -> bool:
        """Has it ended, and have pods been created since?"""
        newest = max((part.created for part in self.parts), default=self.seen_at)
        return bool(self.end) and any(part.created > newest for part in parts)

    def with_parts(self, parts: list[JobPart], site: Site, now: float) -> "Recollection":
        since = self.since or min((part.created for part in parts), default=0)
        needed_first = sorted(parts, key=lambda part: (not part.is_live, part.index * part.is_live, -part.created))
        return replace(self, site=site, seen_at=now, since=since, parts=needed_first[:_MOST_PARTS])


def recall(job: Job, past: RunState | None) -> Recollection | None:
    """None if the job file names something else by now."""
    with suppress(KeyError, msgspec.DecodeError):
        kept = msgspec.json.decode((past.runner_memory if past else {})[_KEY], type=Recollection)
        if kept.address == job.kubernetes and job.namespace in (None, kept.site.namespace):
            return kept
    return None


def stored(recollection: Recollection, job: Job) -> dict[str, str]:
    return {_KEY: msgspec.json.encode(_masked(msgspec.to_builtins(recollection), job)).decode()}


def _masked(value: object, job: Job) -> object:
    """Only sentences. Names must stay as they are, whatever they look like."""
    if isinstance(value, dict):
        return {key: _masked(each, job) for key, each in value.items() if key != "message"}
    if isinstance(value, list | tuple):
        return [_masked(each, job) for each in value]
    return redact(value, job.secrets) if isinstance(value, str) and " " in value.strip() else value
