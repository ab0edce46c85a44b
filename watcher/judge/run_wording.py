"""How a run and its fault are named in a summary."""

from watcher.model.run import KeptRun

_VERBS = {
    "gpu_oom": "ran out of GPU memory",
    "host_oom": "ran out of RAM",
    "disk_full": "ran out of disk space",
    "time_limit": "ran out of time",
    "numerical": "went NaN",
    "killed": "was killed",
    "interrupted": "was interrupted",
    "preempted": "was preempted",
    "cancelled": "was cancelled",
}


def name_of(run: KeptRun) -> str:
    return run.label or f"run {run.number}"


def what_befell(run: KeptRun) -> str:
    """`lr=2 ran out of GPU memory at step 19`"""
    fault = run.fault or run.status
    verb = _VERBS.get(fault.cause or "")
    if not verb or fault == run.nan:
        return f"{name_of(run)}: {fault.summary}"
    return f"{name_of(run)} {verb}" + (f" at {run.place}" if run.place else "")


def at_its_end(run: KeptRun) -> str:
    """` at step 19 of 50`, or nothing."""
    if not run.place:
        return ""
    return f" at {run.place} of {run.total:,}" if run.total else f" at {run.place}"


def failed_attempts(count: int) -> str:
    return "1 failed attempt" if count == 1 else f"{count:,} failed attempts"
