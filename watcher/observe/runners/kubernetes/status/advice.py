"""What to do about a job here, and what else holds for every status."""

from watcher.model.mounts import UNREACHABLE
from watcher.model.runner import NO_CAUSE, SLOW_START, RunnerPhase, RunnerStatus

_ADVICE = {
    "host_oom": ["raise the container's resources.limits.memory"],
    "killed": ["a liveness probe may have failed, or RAM run out: see `kubectl describe pod`"],
    SLOW_START: [
        "set PYTHONUNBUFFERED=1 in the pod, or its log lags",
        "see with `kubectl logs` whether it downloads, tokenises, or waits for another pod",
    ],
    NO_CAUSE: [
        "its pods were deleted between two checks, and no event says why",
        "a Job keeps its pods for a look with restartPolicy: Never, and a longer ttlSecondsAfterFinished",
    ],
}


def new_status(phase: RunnerPhase, id: str) -> RunnerStatus:
    time_flag = "activeDeadlineSeconds: {seconds}"
    return RunnerStatus(phase=phase, id=id, advice=dict(_ADVICE), time_flag=time_flag, mounts=UNREACHABLE)
