"""One check: observe, judge, present, deliver."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from watcher.deliver import dispatch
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
    beats: bool = True  # false where the caller sends the heartbeat
    # For jobs that nobody has asked to have watched. Its last argument is its answer at the job's last check.
    is_worth_telling: Callable[[Job, Snapshot, Verdict, bool], bool] | None = None


def tick(jobs: Sequence[Job], options: Options) -> list[Outcome]:
    sends = options.notify != "never"
    with store.opened(jobs, options.state, sends, options.wait_for_lock) as files:
        snapshots = {file: file.blank_snapshot(options.interval) for file in store.in_fair_order(files)}
        watched = [(file.job, snapshot) for file, snapshot in snapshots.items()]
        observe(watched, verdicts.has_finished, options.looking_seconds, store.gpu_lock(files))
        judged = {file: _judge(file, snapshots[file], options) for file in files}
        _locate_hangs(judged, snapshots)
        outcomes = {file: _post(file, snapshots.pop(file), judged.pop(file), options) for file in files}
        if sends:
            _deliver(outcomes, options)
    if options.beats:
        beat(list(outcomes.values()), options.state)
    return [file.complete(outcome) for file, outcome in outcomes.items()]


def tell(job: Job, verdict: Verdict, options: Options) -> Outcome:
    """Delivers a verdict on the watcher's own work, as if `job` had been checked."""
    sends = options.notify != "never"
    with store.opened([job], options.state, sends, options.wait_for_lock) as [file]:
        snapshot = file.blank_snapshot(options.interval)
        file.record(snapshot, file.state.past)
        outcome = _post(file, snapshot, verdict, replace(options, notify="auto", unattended=True))
        file.state.silent = not verdict.alerts and not file.state.undelivered
        if sends:
            _deliver({file: outcome}, options)
    return file.complete(outcome)


def beat(outcomes: list[Outcome], state: Path | None) -> None:
    if any(outcome.job.heartbeat for outcome in outcomes):
        from watcher.deliver import heartbeat  # most jobs have none

        heartbeat.beat([outcome for outcome in outcomes if outcome.acted], state)


def _judge(file: StateFile, snapshot: Snapshot, options: Options) -> Verdict:
    verdict, run = verdicts.judge_safely(file.job, snapshot, file.state.past)
    if options.is_worth_telling:
        was_so = bool(file.state.checked_at) and not file.state.silent
        file.state.silent = not options.is_worth_telling(file.job, snapshot, verdict, was_so)
    file.record(snapshot, run)
    verdict.notes += file.notes()
    return verdict


def _locate_hangs(judged: dict[StateFile, Verdict], snapshots: dict[StateFile, Snapshot]) -> None:
    told = [file for file in judged if not file.state.silent]
    stalls = {file: alert for file in told for alert in judged[file].alerts if alert.wants_stacks}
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
    is_held_back = options.is_worth_telling and file.state.silent
    may_be_told = not job.errors or options.unattended or options.state or always
    if (job.notify or file.outboxes) and may_be_told and not is_held_back:
        from watcher.deliver import posting  # a job with no target does not load it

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
