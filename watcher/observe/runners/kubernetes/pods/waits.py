"""Why a pod has not started, and whether it will by itself."""

import re

from msgspec import Struct

from watcher.model.runner import Obstacle
from watcher.observe.runners.kubernetes.access.api import Api
from watcher.observe.runners.kubernetes.objects import ClusterEvent, ContainerStatus, KubeJob, Period, Pod, seconds
from watcher.observe.runners.kubernetes.pods import roles
from watcher.observe.runners.kubernetes.pods.quoting import evidence, quoted

_SETTLING_SECONDS = 60  # a Secret or a ServiceAccount may be created just after the pod
_PULLING_SECONDS = 120
_ATTACHING_SECONDS = 600  # a disk takes six minutes to leave a dead node
_CREATING_SECONDS = 1800  # longer than a large image takes
_PULLS_OF_A_BAD_IMAGE = 3

_FAILED_PULLS = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError")
_HOPELESS_PULLS = ("InvalidImageName", "ErrImageNeverPull", "SignatureValidationFailed")
_FAILED_STARTS = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError", "CrashLoopBackOff")
_VOLUME_EVENTS = ("FailedMount", "FailedAttachVolume", "FailedMapVolume")
_SANDBOX_EVENTS = ("FailedCreatePodSandBox", "NetworkNotReady")
_PROGRESS_EVENTS = ("Pulling", "Pulled", "Created", "Started", "SuccessfulAttachVolume")
_MISSING = r'(?i)(secret|configmap|persistentvolumeclaim) "[^"]*" not found'  # secret "hf-token" not found
_MISSING_KEY = r"couldn't find key \S+ in (Secret|ConfigMap)"  # couldn't find key token in Secret default/hf
_NO_GPU = r"(?i)Insufficient \S*(?:gpu|mig-)"  # 0/4 nodes are available: 4 Insufficient nvidia.com/gpu.
# exceeded quota: team, requested: pods=1,limits.cpu=2, used: pods=4,limits.cpu=8, limited: pods=4,limits.cpu=8
_QUOTA = r"exceeded quota: .*requested: (\S+), used: \S+, limited: (\S+)"
_AMOUNT = r"([^=,]+)=(\d+(?:\.\d+)?)([a-zA-Z]*)"  # requests.memory=1536Mi
_UNITS = {"m": 0.001, "": 1.0} | {unit: 1000.0**power for power, unit in enumerate("kMGTPE", 1)}
_UNITS |= {f"{unit}i": 1024.0**power for power, unit in enumerate("KMGTPE", 1)}


class Wait(Struct, frozen=True):
    reason: str
    obstacle: Obstacle | None = None
    is_partial: bool = False  # other pods run: ranks that wait for this one, or indexes with work of their own


def wait_of_pod(pod: Pod, api: Api, now: float) -> Wait:
    age = now - (seconds(pod.status.start_time or pod.metadata.creation_timestamp) or now)
    if not pod.spec.node_name:
        return _unscheduled(pod, age)
    for status in (*pod.status.init_container_statuses, pod.container(roles.trainer_of(pod).name)):
        if wait := _troubled_container(pod, status, api, age):
            return wait
    if step := next((step for step in pod.init_steps if step.state.running), None):
        return Wait(f"its init container {step.name} is running")
    return _being_created(pod, api.events(pod.metadata.name, pod.metadata.uid), age)


def wait_of_job(job: KubeJob, api: Api, now: float) -> Wait | None:
    """For a Job that has fewer pods than it wants. A pod that was refused leaves only an event."""
    if job.spec.suspend:
        return Wait("the Job is suspended")
    events = api.events(job.metadata.name, job.metadata.uid)
    if events is None:
        return _unexplained("the Job", now - (seconds(job.status.start_time) or now)) if _is_empty(job) else None
    creations = [event for event in events if event.reason in ("SuccessfulCreate", "FailedCreate")]
    last = max(creations, key=lambda event: (event.at, event.reason == "FailedCreate"), default=None)
    if not last or last.reason != "FailedCreate":
        return None
    return _refused(job, last.message, now - (seconds(job.status.start_time) or now))


def _is_empty(job: KubeJob) -> bool:
    return not (job.status.active or job.status.succeeded or job.status.failed)


def _refused(job: KubeJob, message: str, age: float) -> Wait:
    words = evidence(f"Job {job.metadata.name}", "FailedCreate", message)
    if not (quota := re.search(_QUOTA, message)):
        advice = "put right what the message names; the Job tries again by itself"
        return _stuck("the cluster refuses to create its pod", advice, words, age >= _SETTLING_SECONDS)
    requested, limited = _amounts(quota[1]), _amounts(quota[2])
    if all(amount <= limited.get(resource, amount) for resource, amount in requested.items()):
        return Wait("it waits for room in the namespace's quota")
    advice = "ask for less, or have the ResourceQuota raised: see `kubectl describe quota`"
    return _stuck("its pod asks for more than the namespace's whole quota", advice, words, True)


def _amounts(text: str) -> dict[str, float]:
    return {name: float(number) * _UNITS.get(unit, 1) for name, number, unit in re.findall(_AMOUNT, text)}


def _unscheduled(pod: Pod, age: float) -> Wait:
    condition = pod.status.condition("PodScheduled", status="False")
    if not condition:
        return Wait("it waits for a node")
    message = condition.message
    words = evidence(f"pod {pod.metadata.name}", condition.reason, message)
    if missing := _missing(message, words, age):
        return missing
    if "unbound immediate PersistentVolumeClaims" in message:
        advice = "see `kubectl describe pvc`"
        return _stuck("its PersistentVolumeClaim has no volume", advice, words, age >= _ATTACHING_SECONDS)
    wanted = "a GPU" if re.search(_NO_GPU, message) else "a node"
    return Wait(f"it waits for {wanted}: {quoted(message.partition('. ')[0]) or condition.reason}")


def _troubled_container(pod: Pod, status: ContainerStatus, api: Api, age: float) -> Wait | None:
    waiting = status.state.waiting or Period()
    words = evidence(f"pod {pod.metadata.name}", waiting.reason, waiting.message)
    if waiting.reason in (*_FAILED_PULLS, *_HOPELESS_PULLS):
        advice = "check the image's name and tag, and the pod's imagePullSecrets"
        lasts = waiting.reason in _HOPELESS_PULLS or _keeps_failing(pod, api, age)
        return _stuck("its image cannot be pulled", advice, words, lasts)
    if waiting.reason in _FAILED_STARTS:
        summary, advice = f"its container {status.name} cannot start", "see `kubectl describe pod`"
        return _missing(waiting.message, words, age) or _stuck(summary, advice, words, age >= _SETTLING_SECONDS)
    return None


def _keeps_failing(pod: Pod, api: Api, age: float) -> bool:
    """One failed pull is retried in seconds, however long it took."""
    events = api.events(pod.metadata.name, pod.metadata.uid) or []
    failures = sum(event.count or 1 for event in events if "Failed to pull image" in event.message)
    return failures >= _PULLS_OF_A_BAD_IMAGE or (failures != 1 and age >= _PULLING_SECONDS)


def _being_created(pod: Pod, events: list[ClusterEvent] | None, age: float) -> Wait:
    """The pod says only ContainerCreating, whether it pulls a large image or will never get its volume."""
    if events is None:
        return _unexplained("its pod", age)
    steps = [event for event in events if event.reason in (*_VOLUME_EVENTS, *_SANDBOX_EVENTS, *_PROGRESS_EVENTS)]
    last = max(steps, key=lambda event: (event.at, event.reason in _PROGRESS_EVENTS), default=None)
    if not last or last.reason in _PROGRESS_EVENTS:
        return Wait("its image is being pulled" if last and last.reason == "Pulling" else "it is being started")
    words, lasts = evidence(f"pod {pod.metadata.name}", last.reason, last.message), age >= _ATTACHING_SECONDS
    if last.reason in _SANDBOX_EVENTS:
        return _stuck("its node cannot set up the pod", "delete the pod, and tell the cluster's owner", words, lasts)
    advice = "check the pod's volumes, and that no other pod holds the disk"
    return _missing(last.message, words, age) or _stuck("its volume cannot be mounted", advice, words, lasts)


def _unexplained(subject: str, age: float) -> Wait:
    reason = f"{subject} has not started, and the events that would say why may not be read"
    obstacle = Obstacle(reason, "see `kubectl describe`, and allow `list` on events", severity="warning")
    return Wait(reason, obstacle if age >= _CREATING_SECONDS else None)


def _missing(message: str, words: str, age: float) -> Wait | None:
    if not (match := re.search(_MISSING, message) or re.search(_MISSING_KEY, message)):
        return None
    kind = {"secret": "Secret", "configmap": "ConfigMap"}.get(match[1].lower(), "PersistentVolumeClaim")
    what = f"a key of a {kind}" if match.re.pattern == _MISSING_KEY else f"a {kind}"
    advice = "create it in the pod's namespace, and the pod starts by itself"
    return _stuck(f"{what} that it needs is missing", advice, words, age >= _SETTLING_SECONDS)


def _stuck(summary: str, advice: str, words: str, lasts: bool) -> Wait:
    if not lasts:
        return Wait(f"{summary}; Kubernetes tries again")
    return Wait(summary, Obstacle(summary, advice, (words,)))
