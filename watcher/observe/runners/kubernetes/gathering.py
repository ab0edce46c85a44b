"""Gathers the pods and the Jobs of a job's latest run, with those that have been deleted since the last check."""

import re
from collections import defaultdict

from msgspec.structs import replace

from watcher.observe.runners.kubernetes import departed
from watcher.observe.runners.kubernetes.access.api import Api
from watcher.observe.runners.kubernetes.access.client import Denial
from watcher.observe.runners.kubernetes.memory import Recollection
from watcher.observe.runners.kubernetes.objects import KubeJob, Pod, Reference
from watcher.observe.runners.kubernetes.pods import roles
from watcher.observe.runners.kubernetes.pods.parts import Controller, JobPart
from watcher.observe.runners.kubernetes.pods.reading import read_pod
from watcher.observe.runners.kubernetes.workload import Workload

_ONE_JOB = r"(?:job/|(?:batch\.kubernetes\.io/)?job-name==?)([a-z0-9.-]+)"  # job/sft, or job-name=sft
_JOB_NAME = "batch.kubernetes.io/job-name"
_OLD_JOB_NAME = "job-name"  # the only one before 1.27
_JOB_UID = "controller-uid"
_MOST_OWNERS = 8  # to ask about, one at a time


def gather(api: Api, address: str, kept: Recollection | None, now: float) -> Workload:
    workload = Workload(now)
    workload.pods = {pod.metadata.uid: pod for pod in _ask(api, address, workload)}
    workload.parts = _latest_run(_parts(api, workload, kept))
    workload.id = _id(workload, kept)
    _add_owners(api, workload)
    workload.has_left = not workload.jobs and all(part.is_gone for part in workload.parts)
    if workload.has_left and not (kept and kept.end):
        _add_departed_owners(api, address, workload)
    return workload


def _parts(api: Api, workload: Workload, kept: Recollection | None) -> list[JobPart]:
    parts = [read_pod(pod, workload.now) for pod in workload.pods.values()]
    if not kept or (workload.named and workload.named.metadata.uid != kept.id):
        return parts
    parts = [part for part in parts if part.created >= kept.since]
    return parts if kept.is_followed_by(parts) else parts + departed.pods(api, kept, parts)


def _ask(api: Api, address: str, workload: Workload) -> list[Pod]:
    if address.startswith("pod/"):
        return api.pods_named(address.removeprefix("pod/"))
    if not (match := re.fullmatch(_ONE_JOB, address)):
        return api.pods_labelled(address)
    name = match[1]
    try:
        job = workload.named = api.job(name)
    except Denial as error:
        if error.reason == "Forbidden" and (pods := _named_after(api, name)):
            return pods
        raise
    if not job:
        return _named_after(api, name)
    workload.jobs[job.metadata.uid] = job
    return _pods_of(api, job)


def _named_after(api: Api, name: str) -> list[Pod]:
    return api.pods_labelled(f"{_JOB_NAME}={name}") or api.pods_labelled(f"{_OLD_JOB_NAME}={name}")


def _pods_of(api: Api, job: KubeJob) -> list[Pod]:
    """An earlier Job of the same name may have left its own, with an owner or as orphans."""
    own, labels = job.metadata, job.spec.selector.match_labels
    if job.spec.manual_selector and labels:
        pods = api.pods_labelled(",".join(f"{label}={value}" for label, value in labels.items()))
    else:
        pods = _named_after(api, own.name)
    return [_adopted(pod, job) for pod in pods if _belongs_to(pod, job)]


def _belongs_to(pod: Pod, job: KubeJob) -> bool:
    labels, own = pod.metadata.labels, job.metadata
    if uid := pod.metadata.owner.uid if pod.metadata.owner else labels.get(_JOB_UID):
        return uid == own.uid
    return own.name in (labels.get(_JOB_NAME), labels.get(_OLD_JOB_NAME))


def _adopted(pod: Pod, job: KubeJob) -> Pod:
    owner = Reference("Job", job.metadata.name, job.metadata.uid, controller=True)
    return replace(pod, metadata=replace(pod.metadata, owner_references=[owner]))


def _latest_run(parts: list[JobPart]) -> list[JobPart]:
    """A selector also finds what earlier runs have left. Those were over before this one was created."""
    families: dict[str, list[JobPart]] = defaultdict(list)
    for part in sorted(parts, key=lambda part: part.created):
        families[part.family].append(part)
    latest = max(families.values(), key=lambda family: (not family[-1].is_gone, family[0].created), default=[])
    run = [part for family in families.values() if family is latest or not _was_over(family, latest) for part in family]
    return sorted(run, key=lambda part: (part.created, part.name))


def _was_over(family: list[JobPart], later: list[JobPart]) -> bool:
    """Its workers may linger long after the end of its master."""
    if _has_made_way(family, later):
        return True
    newest = {(part.role, part.index): part for part in family}.values()
    ended = [part for part in newest if part.ended_before(later[0].created)]
    return len(ended) == len(newest) or any(part.failure or roles.is_master(part) for part in ended)


def _has_made_way(family: list[JobPart], later: list[JobPart]) -> bool:
    names = {part.name for part in later}
    return all(part.is_gone for part in family) and any(part.name in names for part in family)


def _id(workload: Workload, kept: Recollection | None) -> str:
    if workload.named:
        return workload.named.metadata.uid
    families = [part.family for part in workload.parts]
    if kept and (not families or not {kept.id, *(part.family for part in kept.parts)}.isdisjoint(families)):
        return kept.id
    return families[0] if families else ""


def _add_owners(api: Api, workload: Workload) -> None:
    """Only a pod's Job knows whether it will be replaced, so those of the pods that have ended come first."""
    parts = sorted(workload.parts, key=lambda part: (part.is_live, roles.rank(part)))
    owners = list(dict.fromkeys(part.owner for part in parts if part.job_uid and not workload.job_of(part)))
    workload.unread_jobs = {owner.uid for owner in owners}
    try:
        for owner in owners[:_MOST_OWNERS]:
            _add_job(api, owner, workload)
    except Denial as error:
        if error.reason != "Forbidden":
            raise
        workload.notes.append("its Job may not be read, so its retries and its time limit are not known")


def _add_job(api: Api, owner: Controller, workload: Workload) -> None:
    job = api.job(owner.name)
    workload.unread_jobs.remove(owner.uid)
    if job and job.metadata.uid == owner.uid:
        workload.jobs[owner.uid] = job


def _add_departed_owners(api: Api, address: str, workload: Workload) -> None:
    """The events of a Job outlast it by an hour."""
    owners = list(dict.fromkeys(part.owner for part in workload.parts if part.owner.uid))
    if not owners and (match := re.fullmatch(_ONE_JOB, address)):
        owners = [Controller("Job", match[1], workload.id)]
    for owner in owners[:_MOST_OWNERS]:
        if job := departed.owner(api, owner.name, owner.uid):
            workload.jobs[job.metadata.uid] = job
            workload.id = workload.id or job.metadata.uid
