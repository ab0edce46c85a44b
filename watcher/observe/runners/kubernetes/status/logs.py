"""Reads the tail of one attempt's log."""

from datetime import datetime, timezone

from msgspec import Struct
from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.run import RunState
from watcher.model.runner import Output, RunnerStatus
from watcher.observe.runners.kubernetes.access.api import Api
from watcher.observe.runners.kubernetes.access.client import Denial
from watcher.observe.runners.kubernetes.pods.parts import Attempt, JobPart
from watcher.observe.runners.kubernetes.status import log_text
from watcher.observe.runners.kubernetes.workload import Workload
from watcher.observe.runners.tails import MOST_BYTES, MOST_PIECES, Piece, Tail
from watcher.support.errors import WatcherError

_LINES_OF_AN_ENDING = 400
_GLANCE_SECONDS = 3.5  # the lead's log is still to be read


class LogIsGone(WatcherError):
    def __init__(self) -> None:
        super().__init__("the pod's node no longer has its log")


class Stamped(Struct, frozen=True):
    lines: list[Piece]
    is_whole: bool
    has_stamps: bool  # a virtual kubelet may give none


class PodLogs:
    """Of one job."""

    def __init__(self, api: Api, workload: Workload, job: Job, past: RunState | None) -> None:
        self._api, self._workload, self._job, self._past = api, workload, job, past

    def add_output(self, status: RunnerStatus, lead: JobPart | None, reads: bool) -> None:
        """The lead's log: what was kept of it and, if it `reads`, what has come since."""
        if not lead or lead.state == "waiting":
            status.has_output = status.phase == "ended"
            return
        status.output = self._kept(lead.attempt)
        if not reads:
            return
        try:
            status.output = self._follow(lead.attempt, is_over=lead.state not in ("running", "lost"))
        except WatcherError as error:
            if lead.state == "running" or not isinstance(error, LogIsGone):
                status.unread["log"] = f"pod {lead.name}: {error}"

    def shows_steps(self, output: Output | None) -> bool:
        from watcher.observe.logs.fetched_log import Request, read_ending

        return bool(output and read_ending(output, Request.for_job(self._job, over=True)).numbers.pacing.began)

    def _kept(self, attempt: Attempt) -> Output:
        return self._tail(attempt).unchanged(attempt.started)

    def _follow(self, attempt: Attempt, is_over: bool) -> Output:
        tail = self._tail(attempt)
        seen = tail.seen_until
        since = {"sinceTime": f"{datetime.fromtimestamp(int(seen), timezone.utc):%Y-%m-%dT%H:%M:%SZ}"} if seen else {}
        answer = self._read(attempt, MOST_PIECES, None, **since)
        pieces = log_text.pieces(answer.lines, seen, is_over)
        is_whole = tail.reaches_back(pieces) if seen else answer.is_whole
        output = tail.extended(pieces, is_whole=is_whole, started=attempt.started or 0, is_over=is_over)
        if answer.lines and not answer.lines[-1].text.endswith(b"\n"):
            return _written_at(output, self.last_write(attempt))
        if not answer.has_stamps and not is_over and output.text != self._kept(attempt).text:
            return _written_at(output, self._workload.now)
        return output

    def ending(self, attempt: Attempt) -> Output:
        """The last lines or, where those cannot be had, what was kept."""
        try:
            answer = self._read(attempt, _LINES_OF_AN_ENDING, _GLANCE_SECONDS)
        except WatcherError:
            return self._kept(attempt)
        tail = Tail(attempt.id, None, self._job.secrets)
        return tail.extended(answer.lines, is_whole=answer.is_whole, started=attempt.started or 0, is_over=True)

    def last_write(self, attempt: Attempt) -> float:
        """0 if it is not known. A line has the stamp of its start, however long a bar has been adding to it."""
        try:
            return max((line.at for line in self._read(attempt, 1, _GLANCE_SECONDS).lines), default=0)
        except WatcherError:
            return 0

    def _tail(self, attempt: Attempt) -> Tail:
        return Tail(attempt.id, self._past, self._job.secrets)

    def _read(self, attempt: Attempt, count: int, seconds: float | None, **more: str) -> Stamped:
        query = {"container": attempt.container, "timestamps": "true", "tailLines": str(count), **more}
        try:
            body = self._api.log(attempt.pod, attempt.node, MOST_BYTES, seconds, **query | self._which(attempt))
        except Denial as error:
            raise LogIsGone if error.reason in ("NotFound", "BadRequest") else error from None
        if body.data.startswith(log_text.LOST):
            raise LogIsGone
        lines = log_text.stamped_lines(body.data, attempt.started or 0)
        return Stamped(lines, body.is_whole and len(lines) < count, log_text.has_stamps(body.data))

    def _which(self, attempt: Attempt) -> dict[str, str]:
        """A node keeps the logs of a container's last two attempts."""
        latest = self._workload.part_of(attempt)
        if not latest or latest.is_gone or latest.attempt.number - attempt.number > 1:
            raise LogIsGone
        return {"previous": "true"} if latest.attempt.number > attempt.number else {}


def _written_at(output: Output, time: float) -> Output:
    if not output.transcript or time <= output.modified:
        return output
    return replace(output, modified=time, transcript=replace(output.transcript, modified=time))
