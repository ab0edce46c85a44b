"""Remarks that are no alerts."""

from collections.abc import Iterator

from watcher.judge import held_back
from watcher.judge.context import RuleContext
from watcher.judge.rules.stalls import awaits_second_look
from watcher.model.run import ENDED
from watcher.support import units

NAN_UNWATCHED = "so NaN"  # in each note that says so, which even a short message shows

_LISTED_PROCESSES = 16
_NEARLY_DONE = 0.9
_CLOCK_SLACK_SECONDS = 300


def notes(context: RuleContext) -> Iterator[str]:
    snapshot = context.snapshot
    if snapshot.process:
        yield from snapshot.process.notes
    if context.history.terminal or context.history.kernel:
        from watcher.judge import unlogged  # a job with a log does not load it

        yield from unlogged.notes(context)
    yield from context.log.notes
    if snapshot.tracker:
        yield from snapshot.tracker.notes
    for more in (_on_what_is_judged, _on_the_runner, _on_the_end, _on_gpus, _on_the_clock, _on_numbers, _on_the_loss):
        yield from more(context)


def _has_not_started(context: RuleContext) -> bool:
    runner = context.snapshot.runner
    return context.job_status.state == "pending" or bool(runner and runner.obstacle)


def _on_what_is_judged(context: RuleContext) -> Iterator[str]:
    snapshot = context.snapshot
    has_numbers = snapshot.log or snapshot.tracker or context.numbers.series
    may_have_one = "log" in snapshot.blind or (not snapshot.is_local and context.job_status.state == "unknown")
    if not has_numbers and not may_have_one and not _has_not_started(context):
        yield f"there is no `log`, and no tracker was read, {NAN_UNWATCHED}, α and progress are not watched"
    if context.running and snapshot.live is None:
        yield f"no process is named, so {_source(context)} alone is judged"


def _on_the_runner(context: RuleContext) -> Iterator[str]:
    snapshot = context.snapshot
    if not snapshot.runner:
        return
    if snapshot.runner.forgotten and snapshot.log and not snapshot.runner.notes:
        yield f"{snapshot.runner_name} has forgotten the job, so the log alone is judged"
    yield from snapshot.runner.notes
    is_unseen = context.running and not context.numbers.pacing.began and "log" not in snapshot.blind
    if is_unseen and held_back.output_of(context):
        yield f"no step shows yet, and a progress bar is held back for some 200 steps; {held_back.SHOW_IT}"


def _on_the_end(context: RuleContext) -> Iterator[str]:
    survivors = context.snapshot.process.survivors if context.snapshot.process else []
    if pids := [str(member.identity.pid) for member in survivors if member.role != "loader worker"]:
        yield f"processes of its live on, and are not watched: {' '.join(pids[:_LISTED_PROCESSES])}"
    is_early = (context.numbers.progress.fraction or 1) < _NEARLY_DONE
    if context.job_status.state == "finished" and is_early and not context.log.finish:
        yield "it exited 0 well before its last step; behind a pipe, that is the status of the pipe's last command"


def _on_gpus(context: RuleContext) -> Iterator[str]:
    snapshot = context.snapshot
    if snapshot.driver and not snapshot.driver.present:
        yield "no NVIDIA driver, so no GPU is watched"
    yield from (gpu.note for gpu in snapshot.gpus if gpu.note)


def _on_the_clock(context: RuleContext) -> Iterator[str]:
    ahead = context.log.modified - context.snapshot.now
    if awaits_second_look(context):
        yield "by its file's time the log has long been still; if it has not moved by the next check, that is a stall"
    elif context.running and ahead > _CLOCK_SLACK_SECONDS and not context.snapshot.past:
        yield f"the log's time is {units.duration(ahead)} ahead of this clock, so a stall is seen only with --state"


def _on_numbers(context: RuleContext) -> Iterator[str]:
    job, progress = context.job, context.numbers.progress
    if not context.numbers.pacing.began:
        return
    yield from _on_missing_names(context)
    if context.running and job.deadline and progress.fraction is None and not progress.eta_seconds:
        yield f"{_source(context)} gives no total, so `deadline` cannot be judged"


def _on_the_loss(context: RuleContext) -> Iterator[str]:
    numbers, state = context.numbers, context.job_status.state
    if not (state in ENDED or numbers.pacing.began) or not _shows_no_loss(context):
        return
    note = "no training loss was read"
    if not numbers.other_losses:
        note += f", {NAN_UNWATCHED} {'was' if state in ENDED else 'is'} not watched"
    if not context.job.names.loss and (numbers.pacing.began or state == "finished"):
        note += "; if it has another name, set `names: {loss: NAME}`"
    yield note


def _shows_no_loss(context: RuleContext) -> bool:
    snapshot = context.snapshot
    was_read = context.series("loss") or "loss" in context.history.series or any(run.loss for run in context.runs)
    return bool(snapshot.log or snapshot.tracker) and not was_read


def _source(context: RuleContext) -> str:
    return "the tracker" if context.snapshot.tracker and not context.snapshot.log else "the log"


def _on_missing_names(context: RuleContext) -> Iterator[str]:
    job = context.job
    curves = () if job.chart is True else job.curves
    wanted = {name: name for name in (*job.thresholds.metrics, *curves)}
    wanted |= {key: name for key, name in (("loss", job.names.loss), ("alpha", job.names.alpha)) if name}
    for key, name in wanted.items():
        if not context.series(key):
            yield f"{_source(context)} shows no `{name}`{_nearest_names(name, context.numbers.names)}"


def _nearest_names(name: str, names: list[str]) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(name, set(names), n=3, cutoff=0.3)
    return f"; the nearest names are {', '.join(nearest)}" if nearest else ""
