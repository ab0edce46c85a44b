"""From a snapshot to a verdict. Rules are pure functions of a Case."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from watcher.errors import describe
from watcher.job import Job
from watcher.model.severity import RANK
from watcher.rules import ending, liveness, machine, numbers, sight
from watcher.rules.case import Case
from watcher.snapshot import Ending, Past, Snapshot
from watcher.verdict import RULE_IDS, Alert, Verdict

RECOVERY_MARGIN = 0.05

Rule = Callable[[Case], Iterable[Alert]]

# Each rule, with what it must have seen anew before it may be said to have recovered:
# a probe by its field in the snapshot, or a series of the log's after a colon.
RULES: dict[Rule, tuple[str, ...]] = {
    numbers.nan: ("log", ":loss"),
    liveness.alive: ("process", "allocation"),
    liveness.error: ("process", "allocation", "log", ":failure"),
    machine.gpu: ("gpus",),
    numbers.alpha: ("log", ":alpha"),
    liveness.expect: ("artifacts",),
    liveness.stall: ("process", "allocation", "log"),
    numbers.diverged: ("log", ":loss"),
    numbers.metric: ("log", ":metrics"),
    liveness.deadline: ("process", "allocation", "log"),
    machine.vram: ("process", "gpus"),
    machine.leak: ("process", "gpus", "ram"),
    machine.leftover: ("process", "gpus"),
    machine.cpu_only: ("process", "gpus", "log"),
    machine.temperature: ("process", "gpus"),
    machine.disk: ("process", "allocation", "log", "volumes"),
    machine.ram: ("process", "ram"),
    sight.blind: (),
}


def judge(job: Job, seen: Snapshot, history: Past) -> Verdict:
    if job.errors:
        alert = Alert("config", "unknown", "the job file cannot be used", evidence=list(job.errors))
        return Verdict(Ending("unknown"), [alert], held=set(RULE_IDS), run=history.run)
    case = Case(job, seen, ending.decide(job, seen, history), history)
    alerts = _apply(case)
    verdict = Verdict(case.ending, alerts, notes=list(sight.notes(case)), run=history.run, restarts=history.restarts)
    verdict.time_left = liveness.time_left(case) if case.running else None
    if seen.past:
        verdict.held = _held(case) - set(job.mute)
    return verdict


def _apply(case: Case) -> list[Alert]:
    alerts: list[Alert] = []
    for rule in RULES:
        try:
            alerts += rule(case) if rule.__name__ not in case.job.mute else ()
        except Exception as error:  # one failing rule must not silence the others
            alerts.append(Alert("blind", "unknown", f"the rule `{rule.__name__}` failed", evidence=[describe(error)]))
    return sorted(alerts, key=lambda alert: -RANK[alert.severity])


def _held(case: Case) -> set[str]:
    def is_stale(name: str) -> bool:
        series = case.series(name)
        return not series or not series.last.new

    unseen = set(sight.unseen(case))
    unseen |= {f":{name}" for name in ("loss", "alpha") if is_stale(name)}
    if all(map(is_stale, case.job.thresholds.metrics)) and case.job.thresholds.metrics:
        unseen.add(":metrics")
    if case.log.failure:
        unseen.add(":failure")
    near = {alert.key for alert in _apply(replace(case, margin=RECOVERY_MARGIN)) if not alert.passed}
    blind = {rule.__name__ for rule, needs in RULES.items() if unseen.intersection(needs)}
    return near | blind | {"vram"}  # allocators keep what they take, so VRAM is told once a run
