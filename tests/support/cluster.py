"""What each job of the Slurm scenario must be reported as, live or replayed."""

# name: (state, the alive alert's severity and cause, exit code)
EXPECTED = {
    "runs": ("running", None, None),
    "finishes": ("finished", None, 0),
    "exits3": ("failed", ("critical", "exception"), 3),
    "raises": ("failed", ("critical", "gpu_oom"), 1),
    "cancelled": ("failed", ("warning", "cancelled"), 143),
    "timeout": ("failed", ("critical", "time_limit"), 143),
    "requeued": ("pending", None, None),
    "pending": ("pending", None, None),
    "doomed": ("failed", ("critical", "cancelled"), None),
    "task": ("finished", None, 0),
    "chain": ("running", None, None),
}


def outline(report):
    alive = [(alert["severity"], alert["cause"]) for alert in report["alerts"] if alert["rule"] == "alive"]
    return report["state"], alive[0] if alive else None, report["process"]["exit_code"]
