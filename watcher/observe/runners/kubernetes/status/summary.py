"""Makes the runner's status of a job's pods and logs, and of what was kept."""

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.run import RunState
from watcher.model.runner import RunnerStatus
from watcher.observe.runners.kubernetes import outcomes, retries
from watcher.observe.runners.kubernetes.access.api import Api
from watcher.observe.runners.kubernetes.memory import Blame, Recollection, stored
from watcher.observe.runners.kubernetes.pods.parts import PodExit
from watcher.observe.runners.kubernetes.status import details, ended, live
from watcher.observe.runners.kubernetes.status.advice import new_status
from watcher.observe.runners.kubernetes.status.logs import PodLogs
from watcher.observe.runners.kubernetes.workload import Workload


class Summary:
    """Of one job, at one check."""

    def __init__(self, job: Job, past: RunState | None, kept: Recollection | None, api: Api, found: Workload) -> None:
        self._job, self._api, self._workload = job, api, found
        self._logs = PodLogs(api, found, job, past)
        is_known = kept and kept.id == found.id and not kept.is_followed_by(found.parts)
        self._kept = kept if kept and is_known else Recollection(job.kubernetes or "", api.site, found.id)

    def status(self) -> RunnerStatus:
        workload, site = self._workload, self._api.site
        status = self._by_fate(outcomes.fate_of(workload))
        status.restarts = retries.restarts(workload)
        status.notes += workload.notes
        details.add_time_limit(status, workload)
        if workload.id:
            status.details = details.details_of(workload, status, self._kept.address, site.namespace)
        status.memory = stored(self._kept.with_parts(workload.parts, site, workload.now), self._job)
        return status

    def _by_fate(self, fate: outcomes.Fate) -> RunnerStatus:
        if fate.state == "live":
            return self._live()
        if self._kept.end:  # what has been deleted since then does not change it
            status = self._ended(self._kept.end)
            return replace(status, forgotten=self._not_found()) if self._workload.has_left else status
        if fate.state == "unknown":
            status = replace(new_status("ended", self._workload.id), forgotten=self._not_found())
            self._logs.add_output(status, self._workload.lead, reads=False)
            return status
        return self._ended(Blame(fate.exits[0]) if fate.state == "finished" else self._blame(fate.exits))

    def _ended(self, end: Blame) -> RunnerStatus:
        status = ended.ended_job(self._workload, self._logs, end, reads=not self._kept.has_whole_log)
        self._kept = replace(self._kept, end=end, setback=None, has_whole_log=not status.unread)
        return status

    def _live(self) -> RunnerStatus:
        status, setback = live.live_job(self._workload, self._logs, self._api), self._setback()
        self._kept = replace(self._kept, end=None, setback=setback, has_whole_log=False)
        return replace(status, failed_attempt=ended.failed_attempt(self._workload, setback)) if setback else status

    def _setback(self) -> Blame | None:
        exits, known = retries.latest_setback(self._workload), self._kept.setback
        if not exits or (known and (known.latest == exits[0].attempt.id or known.exit.at > exits[0].at)):
            return known
        return self._blame(exits)

    def _blame(self, exits: list[PodExit]) -> Blame:
        from watcher.observe.runners.kubernetes.status.blame import blame  # a healthy check does not load it

        found, known = blame(exits, self._logs, self._job), self._kept.setback
        if known and known.exit.attempt.id == found.exit.attempt.id and not found.words:  # its log is gone by now
            return replace(found, words=known.words)
        return found

    def _not_found(self) -> str:
        site = self._api.site
        where = f"namespace {site.namespace}" + (f" of context {site.context}" if site.context else "")
        return f"it finds no {self._job.kubernetes} in {where}"
