"""Gives a job's status its log, and the attempt that failed before."""

import math
import time
from http import HTTPStatus

from watcher.model.run import RunState
from watcher.model.runner import Output, RunnerStatus
from watcher.observe.runners.hf_job import stages
from watcher.observe.runners.hf_job.api import Refusal
from watcher.observe.runners.hf_job.attempts import Attempts
from watcher.observe.runners.hf_job.records import CANCELED, DELETED, SCHEDULING, Record
from watcher.observe.runners.hf_job.replay import Replay
from watcher.observe.runners.tails import Tail

_FIRST_LINE_SECONDS = 120  # by when a job's log has at least the Hub's mark of its start
_SAME_LINE_SECONDS = 1


def add_output(status: RunnerStatus, record: Record, replay: Replay, attempts: Attempts, past: RunState | None) -> None:
    log = _Log(record, replay, past)
    status.started = attempts.began or record.started
    if status.live and attempts.restarts:
        status.failed_attempt = _failed_attempt(log, record, attempts, status)
    if record.stage == SCHEDULING or status.obstacle:
        return
    status.output = log.of_attempt(attempts.began, is_over=record.is_over and not replay.trouble)
    if why := _why_unread(record, replay, log.tail(attempts.began).seen_until):
        status.unread["log"] = why


class _Log:
    def __init__(self, record: Record, replay: Replay, past: RunState | None) -> None:
        self._record, self._replay, self._past = record, replay, past

    def tail(self, began: float) -> Tail:
        name = f"job {self._record.id}, since {began:.3f}" if began else f"job {self._record.id}"
        return Tail(name, self._past, self._record.secrets)

    def of_attempt(self, began: float, until: float = math.inf, *, is_over: bool) -> Output:
        replay, tail = self._replay, self.tail(began)
        pieces = [piece for piece in replay.pieces if began <= piece.at < until]
        started = began or self._record.started or max(replay.starts, default=time.time())
        is_whole = replay.is_whole or bool(replay.pieces and replay.pieces[0].at < began)
        return tail.extended(pieces, is_whole=is_whole, started=started, is_over=is_over)


def _failed_attempt(log: _Log, record: Record, attempts: Attempts, job: RunnerStatus) -> RunnerStatus:
    attempt = RunnerStatus(
        phase="ended",
        id=f"attempt {attempts.restarts}",
        evidence=f"the Hub: attempt {attempts.restarts} of the job has failed",
        advice=job.advice,
        loses_disk=True,
    )
    stages.explain_failure(attempt, record.message)
    if attempts.waits and record.stage != SCHEDULING:
        return attempt  # nothing says where its lines end
    began, until = (attempts.began, math.inf) if attempts.waits else (attempts.began_before, attempts.began)
    attempt.output = log.of_attempt(began, until, is_over=True)
    if attempt.output.text:
        attempt.started, attempt.ended = began or record.started, attempt.output.modified
    return attempt


def _why_unread(record: Record, replay: Replay, seen_until: float | None) -> str | None:
    if _has_no_log(record, replay):
        return None
    if replay.trouble:
        return str(replay.trouble)
    if seen_until and max((piece.at for piece in replay.pieces), default=0) < seen_until - _SAME_LINE_SECONDS:
        return "the Hub sent less of it than before"
    if not replay.pieces and not replay.starts and _has_run_for_long(record):
        return "the Hub sent none of it"
    return None


def _has_no_log(record: Record, replay: Replay) -> bool:
    if not record.is_over or replay.pieces:
        return False
    if record.stage == DELETED or (record.stage == CANCELED and not record.started):
        return True
    if isinstance(replay.trouble, Refusal):
        return replay.trouble.status == HTTPStatus.NOT_FOUND
    return replay.has_closed and not replay.trouble


def _has_run_for_long(record: Record) -> bool:
    return bool(record.started and (record.ended or time.time()) - record.started > _FIRST_LINE_SECONDS)
