"""One check: observe, judge, present, deliver."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from watcher.deliver import dispatch, heartbeat, posting
from watcher.deliver.outcome import Outcome
from watcher.jobfile.schema import Job
from watcher.judge import verdicts
from watcher.model.snapshot import Snapshot
from watcher.model.verdict import Verdict
from watcher.observe.probes import observe
from watcher.present import report
from watcher.state import store
from watcher.state.store import StateFile


class Options(Struct, frozen=True):
    notify: str = "auto"
    state: Path | None = None
    unattended: bool = False  # nobody reads the output, so a broken job file is sent too
    wait_for_lock: float = 0
    interval: float | None = None  # between checks, where it is known
    looking_seconds: float = 100  # the rest of a check's time is for judging and sending


def tick(jobs: Sequence[Job], options: Options) -> list[Outcome]:
    sends = options.notify != "never"
    with store.opened(jobs, options.state, sends, options.wait_for_lock) as files:
        snapshots = {file: file.blank_snapshot(options.interval) for file in store.in_fair_order(files)}
        watched = [(file.job, snapshot) for file, snapshot in snapshots.items()]
        observe(watched, verdicts.has_finished, options.looking_seconds, store.gpu_lock(files))
        judged = {file: _judge(file, snapshots[file]) for file in files}
        _locate_hangs(judged, snapshots)
        outcomes = {file: _post(file, snapshots.pop(file), judged.pop(file), options) for file in files}
        if sends:
            _deliver(outcomes, options)
    heartbeat.beat([outcome for outcome in outcomes.values() if outcome.acted], options.state)
    return [file.complete(outcome) for file, outcome in outcomes.items()]


def _judge(file: StateFile, snapshot: Snapshot) -> Verdict:
    verdict, run = verdicts.judge_safely(file.job, snapshot, file.state.past)
    file.record(snapshot, run)
    verdict.notes += file.notes()
    return verdict


def _locate_hangs(judged: dict[StateFile, Verdict], snapshots: dict[StateFile, Snapshot]) -> None:
    stalls = {file: alert for file, verdict in judged.items() for alert in verdict.alerts if alert.wants_stacks}
    if not stalls:
        return
    from watcher.judge import hangs  # a healthy check loads neither
    from watcher.observe.stacks import read_stacks

    with suppress(Exception):  # the alert goes out without the place
        for file, stacks in read_stacks({file: snapshots[file] for file in stalls}).items():
            hangs.explain(stalls[file], stacks, snapshots[file].gpus)


def _post(file: StateFile, snapshot: Snapshot, verdict: Verdict, options: Options) -> Outcome:
    """Makes one job's report, and queues what its targets should hear."""
    job = file.job
    shown, chart = report.build_or_outline(job, snapshot, verdict)
    file.keep_report(shown)
    always = options.notify == "always"
    if not job.errors or options.unattended or options.state or always:
        news = posting.News(job, verdict, shown, chart, file.run_key, file.mute_command)
        posting.post(file.outboxes, news, file.policy(always, options.interval))
    return Outcome(job, shown, verdict.judged)


def _deliver(outcomes: dict[StateFile, Outcome], options: Options) -> None:
    """A job whose lease another check holds is left to that check."""
    ours = [file for file in outcomes if not file.busy]
    for file, delivery in zip(ours, dispatch.deliver(ours), strict=True):
        outcomes[file].report.delivery, outcomes[file].acted = delivery, True
    if options.wait_for_lock:  # whoever waited for the lease must not take silence for delivery
        for file, outcome in outcomes.items():
            outcome.report.delivery += file.unsent_while_busy()
