"""What could not be seen. Blind is not healthy."""

from collections.abc import Iterator

from watcher.rules.case import Case
from watcher.verdict import Alert

_SUBJECTS = {
    "process": "the process",
    "allocation": "Slurm",
    "log": "the log",
    "exit_code": "the exit file",
    "ram": "the RAM",
    "volumes": "the disks",
    "artifacts": "the expected output",
    "gpus": "the GPU",
}


def unseen(case: Case) -> dict[str, str]:
    """The probes that should have seen something and did not, each with its reason."""
    seen, state = case.seen, case.ending.state
    blind = dict(seen.blind)
    if case.log.unread:
        blind["log"] = "; ".join(case.log.unread)
    if seen.driver and (case.running or state == "unknown"):
        reasons = [seen.driver.unread, *(f"GPU {gpu.index}: {gpu.unread}" for gpu in seen.gpus if gpu.unread)]
        if not seen.driver.present and case.history.gpus:
            reasons.append("the NVIDIA driver has gone")
        if reason := next(filter(None, reasons), None):
            blind["gpus"] = reason
    if seen.allocation and seen.allocation.state == "FORGOTTEN" and state == "unknown":
        job = case.job.slurm or f"named {case.job.slurm_name}"
        blind["allocation"] = f"it knows no job {job}; with a `log` key, the log is judged instead"
    if unread := [artifact.unread for artifact in seen.artifacts if artifact.unread]:
        blind["artifacts"] = "; ".join(unread)
    if state != "finished":
        blind.pop("artifacts", None)
    return blind


def blind(case: Case) -> Iterator[Alert]:
    for probe, reason in unseen(case).items():
        yield Alert("blind", "unknown", f"cannot read {_SUBJECTS[probe]}", evidence=[reason])


def notes(case: Case) -> Iterator[str]:
    job, seen = case.job, case.seen
    yield from seen.process.notes if seen.process else ()
    yield from case.log.notes
    if not seen.log and "log" not in seen.blind and case.ending.state != "pending":
        yield "there is no `log`, so NaN, α and progress are not watched"
    if case.running and seen.live is None:
        yield "no process is named, so the log alone is judged"
    if seen.allocation and seen.allocation.state == "FORGOTTEN" and seen.log:
        yield "Slurm has forgotten the job, so the log alone is judged"
    if seen.allocation and seen.allocation.restarts:
        yield f"Slurm has requeued the job (restart {seen.allocation.restarts})"
    survivors = seen.process.survivors if seen.process else []
    if left := [str(member.identity.pid) for member in survivors if member.role != "loader worker"]:
        yield f"processes of its live on, and are not watched: {' '.join(left[:16])}"
    if case.ending.state == "finished" and not case.log.finish and (case.log.progress.fraction or 1) < 0.9:
        yield "it exited 0 well before its last step; behind a pipe, that is the status of the pipe's last command"
    if seen.driver and not seen.driver.present:
        yield "no NVIDIA driver, so no GPU is watched"
    yield from (gpu.note for gpu in seen.gpus if gpu.note)
    if case.log.pacing.began:
        yield from _missing_names(case)
        if case.running and job.deadline and case.log.progress.fraction is None and not case.log.progress.eta_seconds:
            yield "the log gives no total, so `deadline` cannot be judged"
        if not case.series("loss") and not job.names.loss:
            yield "no training loss has been logged; if it has another name, set `names: {loss: NAME}`"


def _missing_names(case: Case) -> Iterator[str]:
    job = case.job
    wanted = {name: name for name in (*job.thresholds.metrics, *(job.curves if job.chart is not True else ()))}
    wanted |= {key: name for key, name in (("loss", job.names.loss), ("alpha", job.names.alpha)) if name}
    for key, name in wanted.items():
        if not case.series(key):
            from difflib import get_close_matches

            near = get_close_matches(name, set(case.log.names), n=3, cutoff=0.3)
            yield f"the log shows no `{name}`" + (f"; the nearest names are {', '.join(near)}" if near else "")
