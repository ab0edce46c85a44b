"""Whether a job that was found is worth a message. Most things that hold a GPU are not. Pure."""

import re

from watcher.jobfile.schema import Job
from watcher.model.log import Log
from watcher.model.series import Numbers, Series
from watcher.model.snapshot import Snapshot
from watcher.model.verdict import Verdict

_NO_ERRORS = ("cancelled", "interrupted", "killed", "time_limit", "preempted", "broken_pipe")  # someone stopped it
_TRAINER_NAME = r"(?<![a-z])(?:(?:pre)?train(?:er|ing)?|fine[_-]?tun(?:e|ing)|sft|dpo|grpo|ppo)(?![a-z])"  # run_sft
_TRAINER_OPTION = r"[\s.-](?:lr|learning[_-]rate|\w*epochs)[\s=]"  # --lr 3e-4, or trainer.max_epochs=3
_SERVER_NAME = r"(?<![a-z])(?:serv(?:e|er|ing)|vllm|sglang|ollama|triton|webui|comfyui|gradio|streamlit|jupyter)"
_INFERENCE_NAME = r"(?<![a-z])(?:infer|generat|predict|sampl|eval|demo|chat|bench|embed|export)"  # run_inference
_SERVER_LINE = (
    rb'[-\]] "(?:GET|POST) /\S* HTTP/'  # 127.0.0.1:5012 - "POST /v1/completions HTTP/1.1" 200 OK
    rb"|(?i:(?:running|listening|serving|gui go to)\b[^\n]{0,30}(?:https?://|port \d|\d:\d{4}))"  # Running on http://0.0.0.0
    rb"|Application startup complete"
)
_LAUNCHED_LINE = rb"(?m)^Started \S+ as PID \d+"  # by `watcher launch` in a batch script


def is_worth_telling(job: Job, snapshot: Snapshot, verdict: Verdict, was_so: bool) -> bool:
    """`was_so`: at the last check."""
    if _is_an_idle_kernel(snapshot):  # only what its last cell has left behind is news
        return was_so and bool(snapshot.live and verdict.alerts)
    return was_so or _has_become_so(job, snapshot, verdict)


def _has_become_so(job: Job, snapshot: Snapshot, verdict: Verdict) -> bool:
    log = snapshot.log or Log()
    if job.slurm and re.search(_LAUNCHED_LINE, log.opening + log.ending):
        return False
    if _is_a_server(job, log, snapshot.numbers):  # its log may be a nohup.out that an earlier run has filled
        return bool(snapshot.last_check and any(map(_has_grown, _curves(snapshot.numbers))))
    return _has_trained(job, snapshot) or _died_of_an_error(snapshot, verdict)


def _is_an_idle_kernel(snapshot: Snapshot) -> bool:
    """Once it has gone, as it was last seen."""
    seen = snapshot.process.kernel if snapshot.process else None
    return bool(seen and seen.kernel.idle)


def _is_a_server(job: Job, log: Log, numbers: Numbers) -> bool:
    """A trainer may start a dashboard too, but then its losses come later."""
    serves, trains = (bool(re.search(pattern, job.name.lower())) for pattern in (_SERVER_NAME, _TRAINER_NAME))
    if serves != trains:
        return serves
    lines = [curve.last.line.encode(errors="replace") for curve in _curves(numbers) if curve.last.line]
    if not lines:
        return bool(re.search(_SERVER_LINE, log.opening + log.ending))
    return bool(re.search(_SERVER_LINE, log.ending[max(0, *map(log.ending.rfind, lines)) :]))


def _curves(numbers: Numbers) -> list[Series]:
    """What only training logs again and again."""
    own = [series for name, series in numbers.series.items() if name.startswith(("loss", "grad_norm"))]
    return [*own, *numbers.other_losses, *(series for name, series in numbers.evaluations.items() if "rew" in name)]


def _has_grown(curve: Series) -> bool:
    return len(curve.points) > 1 and bool(curve.fresh)


def _has_trained(job: Job, snapshot: Snapshot) -> bool:
    """A counter or a bar is not enough, since inference has them too. A loss may yet be in a buffer, though."""
    numbers = snapshot.numbers
    curves = _curves(numbers)
    if any(len(curve.points) > 1 for curve in curves):
        return True
    if not numbers.pacing.began:
        return False
    if _is_called_training(job, snapshot):
        return True
    if re.search(_INFERENCE_NAME, job.name.lower()):  # it may print the epoch and the loss of the checkpoint it loads
        return False
    return bool(curves or snapshot.tracker) or numbers.progress.epoch is not None


def _is_called_training(job: Job, snapshot: Snapshot) -> bool:
    commands = [member.command for member in snapshot.process.members] if snapshot.process else []
    return bool(re.search(_TRAINER_NAME, job.name.lower()) or re.search(_TRAINER_OPTION, " ".join(commands)))


def _died_of_an_error(snapshot: Snapshot, verdict: Verdict) -> bool:
    """A traceback that it may have caught does not count, even if it is the last thing that it printed."""
    if not any(alert.cause and alert.cause not in _NO_ERRORS for alert in verdict.alerts):
        return False
    logs = [snapshot.log, *(run.log for run in snapshot.log.earlier)] if snapshot.log else []
    return any(log.failure and log.failure.certain for log in logs) or _is_recorded_as_failed(snapshot)


def _is_recorded_as_failed(snapshot: Snapshot) -> bool:
    runner, end = snapshot.runner, snapshot.tracker and snapshot.tracker.end
    return bool((end and end.failed) or snapshot.exit_code or (runner and (runner.failed or runner.cause)))
