"""What Slurm says about a job."""

from msgspec import Struct

# A state that is in none of these sets is unknown: the job then counts as neither alive nor ended.
_HELD = {"REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
_WAITING = {"PENDING", "CONFIGURING", "EXPEDITING", "REQUEUED", "REQUEUE_FED", *_HELD}
_RUNNING = {"RUNNING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "STAGE_OUT"}
_OVER = {
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "DEADLINE"),
    *("OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED"),
}
_HELD_REASONS = (
    "requeued held",  # after "launch failed", "launch failure limit exceeded" or "user env retrieval failed"
    "requeued in held state",
    "requeued in special exit state",
    "JobHoldMaxRequeue",
)


class Allocation(Struct):
    """A Slurm job or array task."""

    id: str
    state: str  # Slurm's word, or FORGOTTEN
    name: str = ""
    reason: str = ""
    exit_code: int | None = None
    restarts: int = 0
    nodes: str = ""
    limit: float | None = None
    submitted: float | None = None
    started: float | None = None
    ended: float | None = None
    folder: str = ""  # its working directory
    logs: list[str] = []
    has_successor: bool = False
    failed_predecessor: "Allocation | None" = None  # the previous job of the chain, if it failed
    requeue_renames_logs: bool = False

    @property
    def waiting(self) -> bool:
        return self.state in _WAITING

    @property
    def running(self) -> bool:
        return self.state in _RUNNING

    @property
    def over(self) -> bool:
        return self.state in _OVER

    @property
    def held_after_failure(self) -> bool:
        """It was requeued on hold or lost its reservation, and waits for a person. `scontrol hold` does not count."""
        return self.state in _HELD or (self.waiting and self.reason.replace("_", " ").endswith(_HELD_REASONS))

    @property
    def doomed(self) -> bool:
        """It can never start."""
        return self.waiting and self.reason == "DependencyNeverSatisfied"
