"""One check: job, observe, judge, word, deliver."""

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from watcher.deliver import heartbeat, outbox
from watcher.deliver.decide import Policy
from watcher.deliver.outcome import Outcome
from watcher.jobfile.schema import Job
from watcher.judge import history, verdicts
from watcher.model.run import ENDED
from watcher.model.snapshot import Snapshot
from watcher.model.verdict import Verdict
from watcher.observe.probes import observe
from watcher.present import report
from watcher.state import store
from watcher.state.store import StateFile
from watcher.support.errors import describe

_LOOKING_SECONDS = 100  # the rest of a check's time is for judging and sending
_OUT_OF_TIME = "the check ran out of time before it came to this job; with --state, it goes first at the next"


class Options(Struct, frozen=True):
    notify: str = "auto"
    state: Path | None = None
    unattended: bool = False  # nobody reads the output, so a broken job file is sent too
    wait_for_lock: float = 0
    interval: float | None = None  # between checks, where it is known
    looking_seconds: float = _LOOKING_SECONDS

    @property
    def sends(self) -> bool:
        return self.notify != "never"


def tick(jobs: Sequence[Job], options: Options) -> list[Outcome]:
    with store.opened(jobs, options.state, options.sends, options.wait_for_lock) as state_files:
        queue = _in_fair_order(state_files, options)
        snapshots = _observe(queue, options)
        judged = {
            state_file: _judge(state_file, snapshot, options)
            for state_file, snapshot in zip(queue, snapshots, strict=True)
        }
        ours = [state_file for state_file in state_files if options.sends and not state_file.busy]
        for state_file, delivery in zip(ours, outbox.deliver(ours, _sender), strict=True):
            judged[state_file].report.delivery, judged[state_file].acted = delivery, True
    heartbeat.beat([judged[state_file] for state_file in ours], options.state)
    return [_with_state(judged[state_file], state_file) for state_file in state_files]


def _with_state(outcome: Outcome, state_file: StateFile) -> Outcome:
    outcome.undelivered, outcome.state_trouble = state_file.state.undelivered, state_file.trouble
    outcome.has_history = bool(state_file.state.past.cursors)
    return outcome


def _in_fair_order(state_files: list[StateFile], options: Options) -> list[StateFile]:
    """Jobs that were skipped go first. Without state that is not known, so each check starts at another job."""
    if options.state:
        return sorted(state_files, key=lambda state_file: -state_file.state.skips)
    first = time.time_ns() // 1000 % (len(state_files) or 1)
    return state_files[first:] + state_files[:first]


def _observe(state_files: list[StateFile], options: Options) -> list[Snapshot]:
    snapshots = [Snapshot(time.time(), state_file.state.past if options.state else None) for state_file in state_files]
    for state_file, snapshot in zip(state_files, snapshots, strict=True):
        snapshot.is_kept, snapshot.interval = state_file.is_kept, options.interval
    state_is_sound = options.state and options.sends and not all(state_file.trouble for state_file in state_files)
    gpu_lock = options.state / "gpu.lock" if options.state and state_is_sound else None
    observe(
        [state_file.job for state_file in state_files],
        snapshots,
        verdicts.has_finished,
        options.looking_seconds,
        gpu_lock,
    )
    return snapshots


def _judge(state_file: StateFile, snapshot: Snapshot, options: Options) -> Outcome:
    job, state = state_file.job, state_file.state
    state.checked_at = snapshot.now
    state.skips = state.skips + 1 if snapshot.skipped and not snapshot.hung else 0  # what hangs must not go first
    verdict = _verdict(state_file, snapshot)
    verdict.notes += state_file.notes()
    shown, chart = report.build_or_outline(job, snapshot, verdict)
    if not job.errors or options.unattended or options.state or options.notify == "always":
        news = outbox.News(job, verdict, shown, chart, _run_key(state_file))
        outbox.post(state.outboxes, news, _policy(state_file, options))
    return Outcome(job, shown, verdict.judged, blind_spots=_blind_spots(job, shown))


def _blind_spots(job: Job, shown: report.Report) -> list[str]:
    if job.notify and not job.errors:
        return []
    return [line for alert in shown.alerts if alert.severity == "unknown" for line in alert.evidence]


def _verdict(state_file: StateFile, snapshot: Snapshot) -> Verdict:
    """The run's state moves on only with a verdict, so that what was not judged is read again."""
    job, state = state_file.job, state_file.state
    if snapshot.skipped:
        return verdicts.unjudged(job, state.past, _OUT_OF_TIME)
    try:
        past = state.past if job.errors else history.fold(snapshot)
        verdict = verdicts.judge(job, snapshot, past)
        past.limits = past.limits | {alert.key: alert.limit for alert in verdict.alerts if alert.limit}
        if verdict.job_status.state in ENDED:
            past.ending = report.masked(verdict.job_status, job)
    except Exception as error:  # it costs only this job
        return verdicts.unjudged(job, state.past, describe(error))
    state.past = past
    return verdict


def _run_key(state_file: StateFile) -> str:
    past = state_file.state.past
    return past.run if state_file.is_kept else f"{os.uname().nodename} {past.named} {past.runner_id}"


def _policy(state_file: StateFile, options: Options) -> Policy:
    always = options.notify == "always"
    if state_file.is_kept:
        return Policy(always=always, repeats=bool(state_file.trouble)).at_interval(options.interval)
    return Policy(always=always, patience=1)


def _sender(queue: list[outbox.PendingMessages]) -> Iterator[tuple[outbox.PendingMessages, str | None]]:
    from watcher.deliver import sending

    return sending.sender(queue)
