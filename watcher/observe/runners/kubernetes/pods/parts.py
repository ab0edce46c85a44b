"""A job's pods, in the runner's own words. These are stored, since pods get deleted."""

from typing import Literal

from msgspec import Struct

# `lost`: its node does not answer. `vanished`: it was deleted, and nothing says why.
PartState = Literal["waiting", "running", "lost", "succeeded", "failed", "vanished"]


class Attempt(Struct, frozen=True, omit_defaults=True):
    """One start of one container. Each has its own log."""

    pod: str
    uid: str  # the pod's
    container: str
    node: str = ""
    number: int = 0  # how many came before it
    started: float | None = None

    @property
    def id(self) -> str:
        return f"pod {self.pod} ({self.uid[:8]}), container {self.container}, start {self.number + 1}"


class PodExit(Struct, frozen=True, omit_defaults=True):
    """How an attempt ended."""

    attempt: Attempt
    at: float  # for a stop from outside, when that began
    evidence: str
    code: int | None = None
    over_at: float | None = None  # when such a stop took effect
    cause: str | None = None  # if Kubernetes knows it
    summary: str = ""
    advice: str = ""
    is_deletion: bool = False  # someone deleted its pod: a person, a drain, or a controller that tidies up
    may_hide_a_crash: bool = False  # a crash would have been restarted, and left no trace once the pod is deleted
    never_started: bool = False
    message: str = ""  # what the container left in its termination log


class Controller(Struct, frozen=True, omit_defaults=True):
    """A pod's controller. A bare pod has an empty one."""

    kind: str = ""
    name: str = ""
    uid: str = ""


class JobPart(Struct, frozen=True, omit_defaults=True):
    """One pod, as far as its trainer goes."""

    attempt: Attempt  # the latest
    state: PartState
    created: float
    family: str  # the same for the pods of one Job, PyTorchJob or JobSet
    owner: Controller = Controller()
    role: str = ""  # such as master or worker
    index: int = 0
    exit: PodExit | None = None  # of the latest attempt
    earlier: PodExit | None = None  # of the one before, if that failed
    restarts_in_place: bool = False
    backs_off: bool = False
    is_held_open: bool = False  # its trainer has ended, and a sidecar keeps the pod running
    is_gone: bool = False
    deadline: tuple[float, int] | None = None  # when it falls, and the seconds that were allowed

    @property
    def name(self) -> str:
        return self.attempt.pod

    @property
    def job_uid(self) -> str | None:
        return self.owner.uid if self.owner.kind == "Job" else None

    @property
    def success(self) -> PodExit | None:
        return self.exit if self.state == "succeeded" else None

    @property
    def failure(self) -> PodExit | None:
        return self.exit if self.state == "failed" else None

    @property
    def was_deleted(self) -> bool:
        """Before it had ended, and for no reason that Kubernetes names."""
        return self.state == "vanished" or bool(self.failure and self.failure.is_deletion)

    @property
    def is_live(self) -> bool:
        return self.state in ("waiting", "running", "lost") or (self.state == "failed" and self.restarts_in_place)

    def ended_before(self, time: float) -> bool:
        """Times are whole seconds, so what was created in the same second belongs together."""
        return not self.is_live and self.created < time and (not self.exit or self.exit.at <= time)
