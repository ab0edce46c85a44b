"""Which of a pod's containers is the trainer, and which of a job's pods prints the numbers."""

import re

from watcher.observe.runners.kubernetes.objects import ContainerSpec, Pod
from watcher.observe.runners.kubernetes.pods.parts import JobPart

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_ACCELERATOR = r"(?i)gpu|tpu|neuron|gaudi|ascend|/mig-"  # nvidia.com/gpu, google.com/tpu
_TRAINER = r"train|^(?:pytorch|tensorflow|jax|main|node)$"  # trainer, or what Kubeflow and Argo call it
# istio-proxy, log-shipper, or the image fluent-bit
_SIDECAR = (
    r"sidecar|proxy|envoy|istio|linkerd|fluent|filebeat|promtail|opentelemetry|exporter|tensorboard|datadog|shipper"
    r"|(?<![a-z])(?:logs?|logger|logging|vector|alloy|sync|wait|metrics|otel(?:col)?|vault|\w*fuse)(?![a-z])"
)
_ROLE_LABELS = (
    "training.kubeflow.org/job-role",
    "training.kubeflow.org/replica-type",
    "jobset.sigs.k8s.io/replicatedjob-name",
    "volcano.sh/task-spec",
    "ray.io/node-type",
    "role",
)
_JOB_INDEX = "jobset.sigs.k8s.io/job-index"
_INDEX_LABELS = (
    "training.kubeflow.org/replica-index",
    "batch.kubernetes.io/job-completion-index",  # only an annotation before 1.28
    "apps.kubernetes.io/pod-index",
    "volcano.sh/task-index",
    "rank",
)
_NUMBERED = r"-(\d{1,4})$"  # sft-worker-0
_PODS_PER_JOB = 10**6  # more than any Job has
_MASTERS = ("master", "launcher", "chief", "head", "leader", "driver")
_ASSISTANTS = r"init|^ps$|eval"  # dataset-initializer, or TensorFlow's parameter server and evaluator


def trainer_of(pod: Pod) -> ContainerSpec:
    """Of equals, the first."""
    default = pod.metadata.annotations.get(_DEFAULT_CONTAINER)

    def likelihood(container: ContainerSpec) -> tuple[bool, ...]:
        has_accelerator = any(re.search(_ACCELERATOR, resource) for resource in container.resources.limits)
        is_named_so = bool(re.search(_TRAINER, container.name))
        return has_accelerator, not _is_sidecar(container), container.name == default, is_named_so

    return max(pod.spec.containers, key=likelihood)


def _is_sidecar(container: ContainerSpec) -> bool:
    image = re.split("[:@]", container.image.rpartition("/")[2])[0]
    return bool(re.search(_SIDECAR, f"{container.name} {image}"))


def role_of(pod: Pod) -> str:
    labels = pod.metadata.labels
    return next((labels[label].lower() for label in _ROLE_LABELS if label in labels), "")


def index_of(pod: Pod) -> int:
    marks = pod.metadata.annotations | pod.metadata.labels
    numbers = [marks.get(label, "") for label in _INDEX_LABELS] + re.findall(_NUMBERED, pod.metadata.name)
    return _number(marks.get(_JOB_INDEX, "")) * _PODS_PER_JOB + _number(next(filter(None, numbers), ""))


def _number(text: str) -> int:
    return int(text) if re.fullmatch("[0-9]{1,6}", text) else 0


def is_master(part: JobPart) -> bool:
    """Its end is the job's, whatever becomes of the others."""
    return part.role in _MASTERS


def is_assistant(part: JobPart) -> bool:
    return bool(re.search(_ASSISTANTS, part.role))


def rank(part: JobPart) -> tuple[bool, bool, int, float, str]:
    """The lowest prints the numbers. Of two pods in the same place, the newer has replaced the older."""
    return not is_master(part), is_assistant(part), part.index, -part.created, part.name
