"""What Slurm says about a job."""

from msgspec import Struct


class Allocation(Struct):
    """A Slurm job, array task, or link of a chain."""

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
    logs: list[str] = []
    has_successor: bool = False
    broken_link: "Allocation | None" = None  # the link before this one, if it failed

    @property
    def waiting(self) -> bool:
        return self.state.startswith(("PENDING", "REQUEUE", "CONFIGURING", "RESV_DEL_HOLD", "SPECIAL_EXIT"))

    @property
    def running(self) -> bool:
        return self.state in ("RUNNING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "STAGE_OUT")

    @property
    def held_after_failure(self) -> bool:
        """Slurm has put it on hold, and it waits for a person."""
        return self.waiting and self.reason == "launch failed requeued held"

    @property
    def doomed(self) -> bool:
        return self.waiting and self.reason == "DependencyNeverSatisfied"
