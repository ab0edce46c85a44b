"""The runner for a Job, a Pod or a label selector on Kubernetes.

`gathering` finds a job's pods through `access/`, and `pods/` reads each. `outcomes` and `retries` say whether that
`workload` is over, and `status/` adds the logs. `memory` keeps what the next check needs once pods are deleted.
"""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from watcher.jobfile import writer
from watcher.jobfile.schema import Job
from watcher.model.log import Log
from watcher.model.run import RunState
from watcher.model.runner import CronNeeds, RunnerStatus
from watcher.observe.runners import Watched, engines
from watcher.observe.runners.engines import Answer, Ask, Deadline
from watcher.observe.runners.kubernetes.access.api import Api, Session
from watcher.observe.runners.kubernetes.access.client import Site
from watcher.observe.runners.kubernetes.access.cron_needs import cron_needs
from watcher.observe.runners.kubernetes.access.once import Once
from watcher.observe.runners.kubernetes.gathering import gather
from watcher.observe.runners.kubernetes.memory import Recollection, recall
from watcher.observe.runners.kubernetes.status.summary import Summary
from watcher.support.errors import WatcherError

SUBJECT = "Kubernetes"
IS_LOCAL = False
CRON_NEEDS = CronNeeds(uses_env_file=True, more=cron_needs)

_AT_ONCE = 8  # each kubectl takes 50 MiB
_MANY_JOBS = 3
_FIRST_VALUE = r"(?:^job/|^pod/|=|\()\s*([\w.-]+)"  # sft in job/sft, app=sft or app in (sft, dpo)


def poll(jobs: Sequence[Watched], seconds: float) -> list[Answer]:
    return engines.poll_each(_asker(len(jobs)), jobs, seconds, _AT_ONCE)


def is_same_run(status: RunnerStatus, past: RunState, log: Log | None) -> bool:
    """A Job whose pods run one after another is one run. Only a failure begins it anew."""
    if not status.failed_attempt:
        status = replace(status, started=None)
    return engines.is_same_run(status, past, log)


def describe(job: Job) -> dict[str, Any]:
    """The namespace is written down, since kubectl's default may change."""
    details = engines.require_known(_asker(1), job).details or {}
    match = re.search(_FIRST_VALUE, job.kubernetes or "")
    name = writer.plain_name(match[1] if match else "") or "kubernetes"
    return {"name": name, "kubernetes": job.kubernetes, "namespace": details["namespace"]}


def _asker(count: int) -> Ask:
    once = Once()  # it is first used in the child process, where the variables of the jobs' `env_file` are set

    def ask(job: Job, past: RunState | None) -> RunnerStatus:
        return _ask(once.get("session", lambda: Session(count >= _MANY_JOBS)), job, past)

    return ask


def _ask(session: Session, job: Job, past: RunState | None) -> RunnerStatus:
    """A job is looked for where it was last seen. Once it is over and gone from there, its name is free again."""
    kept, deadline = recall(job, past), Deadline()
    if not (kept and past and past.ending) or _site(session, job, None, deadline) == kept.site:
        return _look(session, job, past, kept, deadline)
    before = None
    with suppress(WatcherError):  # that cluster may have been taken down
        before = _look(session, job, past, kept, deadline)
    if before and not before.forgotten:
        return before
    here = _look(session, job, past, None, deadline)
    return here if here.live else before or RunnerStatus(phase="ended", forgotten="its cluster is out of reach")


def _site(session: Session, job: Job, before: Site | None, deadline: Deadline) -> Site:
    site = session.client.site(before, deadline)
    return replace(site, namespace=job.namespace or (before or site).namespace)


def _look(
    session: Session, job: Job, past: RunState | None, kept: Recollection | None, deadline: Deadline
) -> RunnerStatus:
    site = _site(session, job, kept.site if kept else None, deadline)
    api = Api(session, site, deadline)
    workload = gather(api, job.kubernetes or "", kept, time.time())
    if kept and kept.site.server != site.server and (workload.has_left or workload.id != kept.id):
        raise WatcherError("the job was seen in another cluster; to watch it in this one, delete its state file")
    return Summary(job, past, kept, api, workload).status()
