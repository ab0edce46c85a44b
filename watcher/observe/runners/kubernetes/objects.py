"""The few fields of Kubernetes' objects that are read. A container's `env` and `command` are not among them."""

import re
from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")


class Fields(Struct, frozen=True, rename="camel"):
    pass


def seconds(time: datetime | None) -> float | None:
    """A container that never started has started in 1970."""
    return (time.timestamp() or None) if time else None


class Reference(Fields, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False
    field_path: str = ""


class Metadata(Fields, frozen=True):
    name: str = ""
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[Reference] = []
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None  # when its grace period ends
    deletion_grace_period_seconds: int | None = None

    @property
    def owner(self) -> Reference | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class Condition(Fields, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None

    @property
    def since(self) -> float | None:
        return seconds(self.last_transition_time)


class WithConditions(Fields, frozen=True):
    conditions: list[Condition] = []
    start_time: datetime | None = None

    def condition(self, *types: str, status: str = "True") -> Condition | None:
        return next((each for each in self.conditions if each.type in types and each.status == status), None)


class Resources(Fields, frozen=True):
    limits: dict[str, str] = {}
    requests: dict[str, str] = {}


class ContainerSpec(Fields, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    restart_policy: str = ""  # `Always` makes a sidecar of an init container


class Period(Fields, frozen=True):
    """What `waiting`, `running` and `terminated` hold."""

    reason: str = ""
    message: str = ""
    exit_code: int = 0
    started_at: datetime | None = None
    finished_at: datetime | None = None


class ContainerPeriods(Fields, frozen=True):
    waiting: Period | None = None
    running: Period | None = None
    terminated: Period | None = None


class ContainerStatus(Fields, frozen=True):
    name: str = ""
    state: ContainerPeriods = ContainerPeriods()
    last_state: ContainerPeriods = ContainerPeriods()
    restart_count: int = 0

    @property
    def exit(self) -> Period | None:
        """How its latest attempt ended, if that is over. Between two attempts, `state` has it only at times."""
        return None if self.state.running else self.state.terminated or self.last_state.terminated


class PodSpec(Fields, frozen=True):
    containers: list[ContainerSpec] = []
    init_containers: list[ContainerSpec] = []
    node_name: str = ""
    restart_policy: str = "Always"
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int = 30


class PodStatus(WithConditions, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    container_statuses: list[ContainerStatus] = []
    init_container_statuses: list[ContainerStatus] = []


class Pod(Fields, frozen=True):
    metadata: Metadata
    spec: PodSpec
    status: PodStatus = PodStatus()

    @property
    def init_steps(self) -> list[ContainerStatus]:
        """The init containers that run to their end, unlike sidecars."""
        sidecars = {spec.name for spec in self.spec.init_containers if spec.restart_policy == "Always"}
        return [status for status in self.status.init_container_statuses if status.name not in sidecars]

    def container(self, name: str) -> ContainerStatus:
        return next((each for each in self.status.container_statuses if each.name == name), ContainerStatus(name))

    @property
    def repeats_itself(self) -> bool:
        """Even a trainer that has finished is started again. That is the default for a bare pod."""
        return self.spec.restart_policy == "Always"

    @property
    def is_over(self) -> bool:
        """Nothing in it will be started again."""
        return self.status.phase in ("Succeeded", "Failed") or bool(self.metadata.deletion_timestamp)


class Selector(Fields, frozen=True):
    match_labels: dict[str, str] = {}


class BatchSpec(Fields, frozen=True):
    selector: Selector = Selector()
    manual_selector: bool = False
    completions: int | None = None
    parallelism: int = 1
    suspend: bool = False
    active_deadline_seconds: int | None = None


class BatchStatus(WithConditions, frozen=True):
    active: int = 0
    ready: int = 0
    succeeded: int = 0
    failed: int = 0
    failed_indexes: str = ""  # 1,3-5


class KubeJob(Fields, frozen=True):
    """Kubernetes' Job."""

    metadata: Metadata
    spec: BatchSpec = BatchSpec()
    status: BatchStatus = BatchStatus()

    @property
    def failure(self) -> Condition | None:
        """`FailureTarget` is set first, while the pods are still being stopped."""
        return self.status.condition("FailureTarget") or self.status.condition("Failed")

    @property
    def completion(self) -> Condition | None:
        return self.status.condition("SuccessCriteriaMet", "Complete")

    @property
    def has_counted_a_failure(self) -> bool:
        return self.status.failed > 0 and not self.spec.suspend

    def has_given_up(self, index: int) -> bool:
        """With `backoffLimitPerIndex`, the other indexes go on."""
        spans = re.findall(r"(\d+)(?:-(\d+))?", self.status.failed_indexes)
        return any(int(first) <= index <= int(last or first) for first, last in spans)

    @property
    def goes_on(self) -> bool:
        return not (self.failure or self.completion or self.metadata.deletion_timestamp)


class Repeats(Fields, frozen=True):
    count: int = 1
    last_observed_time: datetime | None = None


class ClusterEvent(Fields, frozen=True):
    involved_object: Reference = Reference()
    reason: str = ""
    message: str = ""
    count: int | None = None
    last_timestamp: datetime | None = None
    event_time: datetime | None = None  # the scheduler gives this and `series` instead
    series: Repeats | None = None

    @property
    def at(self) -> float:
        repeated = self.series.last_observed_time if self.series else None
        return seconds(repeated or self.last_timestamp or self.event_time) or 0


class Listing(Struct, Generic[T]):
    items: list[T]
    metadata: dict[str, object] = {}

    @property
    def is_whole(self) -> bool:
        return not self.metadata.get("continue")
