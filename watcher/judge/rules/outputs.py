"""Has a finished job saved what it should?"""

from datetime import datetime

from watcher.judge.context import RuleContext
from watcher.judge.rule import Findings, rule
from watcher.model.host import Artifact
from watcher.model.verdict import Alert

_PREPARATION_SECONDS = 3600  # from a run's start to its first step
_LONGEST_UNTIMED_SECONDS = 30 * 86400
_LAUNCH_SECONDS = 60  # from a run's start until the file that names it is written
_CLOCK_SLACK_SECONDS = 2
_FILE_ADVICE = ["check that the script saves there"]
_HUB_ADVICE = [
    "Trainer ignores a failed upload: rescue the local output before the machine goes",
    "set push_to_hub=True and hub_model_id, and use a write token",
]
_LOST_DISK_ADVICE = [
    "its disk has gone with it, so what it did not push must be trained again",
    "set push_to_hub=True and hub_model_id, and give the job a write token (`--secrets HF_TOKEN`)",
]


@rule()
def expect(context: RuleContext) -> Findings:
    if context.job_status.state != "finished":
        return
    began = _run_began(context) - _CLOCK_SLACK_SECONDS
    for artifact in context.snapshot.artifacts:
        if not artifact.unread and (artifact.modified is None or artifact.modified < began):
            yield _not_saved(context, artifact)


def _not_saved(context: RuleContext, artifact: Artifact) -> Alert:
    name = artifact.name.removeprefix(f"{context.job.path.parent}/")
    advice = _hub_advice(context) if name.startswith("hf://") else _FILE_ADVICE
    if artifact.maybe_private:
        advice = [*advice, "the Hub gives the same answer for a private repository: check the token's access"]
        summary = f"it finished, but {name} is missing, or this token may not see it"
        return Alert("critical", summary, advice=advice, subject=name)
    if artifact.modified is None:
        return Alert("critical", f"it finished, but {name} is missing", advice=advice, subject=name)
    evidence = [f"last written {datetime.fromtimestamp(artifact.modified):%Y-%m-%d %H:%M}"]
    summary = f"it finished, but {name} is older than the run"
    return Alert("critical", summary, evidence=evidence, advice=advice, subject=name)


def _hub_advice(context: RuleContext) -> list[str]:
    runner = context.snapshot.runner
    return _LOST_DISK_ADVICE if runner and runner.loses_disk else _HUB_ADVICE


def _run_began(context: RuleContext) -> float:
    snapshot = context.snapshot
    if snapshot.runner and snapshot.runner.chained and snapshot.runner.submitted:
        return snapshot.runner.submitted  # an earlier job of the chain may have saved it
    return snapshot.started or _guess_start(context)


def _guess_start(context: RuleContext) -> float:
    """On the early side: a file of this run's must not look old."""
    process, elapsed = context.snapshot.process, context.numbers.pacing.elapsed
    named_at = (process and process.written) or context.job.written
    first_step = (context.log.modified or context.snapshot.now) - (elapsed or 0)
    guess = min(named_at, first_step) - _LAUNCH_SECONDS
    if context.job.pid_file:
        return guess
    # A job file may serve many runs, and then says nothing of when this one began.
    longest_lead = _LONGEST_UNTIMED_SECONDS if elapsed is None else _PREPARATION_SECONDS
    return max(guess, first_step - longest_lead)
