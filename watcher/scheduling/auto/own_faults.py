"""What keeps `--auto` itself from working. It is told once, and not once for each job."""

from watcher.jobfile.schema import Job
from watcher.judge.rules.blindness import blind, config
from watcher.model.run import JobStatus
from watcher.model.verdict import Alert, Verdict, Watch, alert_key
from watcher.scheduling.auto.search import SOURCES

_WAITING = "no job is watched until that is fixed; what has happened to them is sent then"


def verdict_on(defaults: Job, failures: dict[str, str]) -> Verdict:
    """`failures`: why a source could not be searched."""
    verdict = Verdict(JobStatus("running", "it looks for jobs"), judged=not defaults.errors, run="auto")
    verdict.watches[config.id] = Watch(traits=config.traits)
    if defaults.errors:
        errors = list(defaults.errors)
        verdict.alerts = [Alert("unknown", "your defaults cannot be used", None, errors, [_WAITING], rule=config.id)]
        return verdict
    verdict.cleared = {
        alert_key(config.id, ""),
        *(alert_key(blind.id, each) for each in SOURCES if each not in failures),
    }
    if blind.id not in defaults.mute:
        verdict.watches[blind.id] = Watch(traits=blind.traits)
        verdict.alerts = [_blind(source, why) for source, why in failures.items()]
    return verdict


def _blind(source: str, why: str) -> Alert:
    summary = f"cannot read {source}, so a new job may be missed"
    return Alert("unknown", summary, evidence=[why], subject=source, rule=blind.id)
