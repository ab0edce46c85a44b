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
from watcher.state.store import Keeper
from watcher.support.errors import describe

_LOOKING_SECONDS = 100  # the rest of a check's time is for judging and sending
_OUT_OF_TIME = "the check ran out of time before it came to this job; with --state, it goes first at the next"


class Options(Struct, frozen=True):
    notify: str = "auto"
    state: Path | None = None
    unattended: bool = False  # nobody reads the output, so a broken job file is sent too
    wait_for_lock: float = 0
    looking_seconds: float = _LOOKING_SECONDS

    @property
    def sends(self) -> bool:
        return self.notify != "never"


def tick(jobs: Sequence[Job], options: Options) -> list[Outcome]:
    with store.opened(jobs, options.state, options.sends, options.wait_for_lock) as keepers:
        queue = _in_fair_order(keepers, options)
        snapshots = _observe(queue, options)
        judged = {keeper: _judge(keeper, snapshot, options) for keeper, snapshot in zip(queue, snapshots, strict=True)}
        outcomes = [judged[keeper] for keeper in keepers]
        ours = [outcome for outcome in outcomes if options.sends and not outcome.keeper.busy]
        for outcome, delivery in zip(ours, outbox.deliver([each.keeper for each in ours], _courier), strict=True):
            outcome.report.delivery, outcome.acted = delivery, True
    heartbeat.beat(ours, options.state)
    return outcomes


def _in_fair_order(keepers: list[Keeper], options: Options) -> list[Keeper]:
    """Jobs that were skipped go first. Without state that is not known, so each check starts at another job."""
    if options.state:
        return sorted(keepers, key=lambda keeper: -keeper.memory.skips)
    first = time.time_ns() // 1000 % (len(keepers) or 1)
    return keepers[first:] + keepers[:first]


def _observe(keepers: list[Keeper], options: Options) -> list[Snapshot]:
    snapshots = [Snapshot(time.time(), keeper.memory.past if options.state else None) for keeper in keepers]
    for keeper, snapshot in zip(keepers, snapshots, strict=True):
        snapshot.is_kept = keeper.is_kept
    state_is_sound = options.state and options.sends and not all(keeper.trouble for keeper in keepers)
    gpu_lock = options.state / "gpu.lock" if options.state and state_is_sound else None
    observe([keeper.job for keeper in keepers], snapshots, options.looking_seconds, gpu_lock)
    return snapshots


def _judge(keeper: Keeper, snapshot: Snapshot, options: Options) -> Outcome:
    job, state = keeper.job, keeper.memory
    state.ticked_at = snapshot.now
    state.skips = state.skips + 1 if snapshot.skipped and not snapshot.hung else 0  # what hangs must not go first
    verdict = _verdict(keeper, snapshot)
    verdict.notes += keeper.notes()
    shown, chart = report.build_or_outline(job, snapshot, verdict)
    if not job.errors or options.unattended or options.state or options.notify == "always":
        news = outbox.News(job, verdict, shown, chart, _run_key(keeper))
        outbox.post(state.outboxes, news, _policy(keeper, options))
    return Outcome(keeper, shown, was_judged=verdict.judged)


def _verdict(keeper: Keeper, snapshot: Snapshot) -> Verdict:
    """The run's state moves on only with a verdict, so that what was not judged is read again."""
    job, state = keeper.job, keeper.memory
    if snapshot.skipped:
        return verdicts.unjudged(job, state.past, _OUT_OF_TIME)
    try:
        past = state.past if job.errors else history.fold(job, snapshot)
        verdict = verdicts.judge(job, snapshot, past)
        past.limits = past.limits | {alert.key: alert.limit for alert in verdict.alerts if alert.limit}
        if verdict.ending.state in ENDED:
            past.ending = report.masked(verdict.ending, job)
    except Exception as error:  # it costs only this job
        return verdicts.unjudged(job, state.past, describe(error))
    state.past = past
    return verdict


def _run_key(keeper: Keeper) -> str:
    past = keeper.memory.past
    return past.run if keeper.is_kept else f"{os.uname().nodename} {past.named} {past.slurm_id}"


def _policy(keeper: Keeper, options: Options) -> Policy:
    always = options.notify == "always"
    if keeper.is_kept:
        return Policy(always=always, repeats=bool(keeper.trouble))
    return Policy(always=always, patience=1)


def _courier(parcels: list[outbox.Parcel]) -> Iterator[tuple[outbox.Parcel, str | None]]:
    from watcher.deliver import sending

    return sending.courier(parcels)
