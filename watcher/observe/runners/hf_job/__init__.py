"""The runner for a Hugging Face Job. It imports httpx only to ask, since `install` and `status` load it too."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from watcher.jobfile import writer
from watcher.jobfile.schema import Job
from watcher.model.runner import CronNeeds
from watcher.observe.runners import Watched, engines

SUBJECT = "the Hugging Face Job"
IS_LOCAL = False
CRON_NEEDS = CronNeeds(asks_hub=True)

_SHORT_ID = 8  # an id begins with the time of its making, so its end tells jobs apart

is_same_run = engines.is_same_run


def poll(jobs: Sequence[Watched], seconds: float) -> list[engines.Answer]:
    from watcher.observe.runners.hf_job.reading import ask
    from watcher.observe.runners.hf_job.replay import lines_for_each

    return engines.poll_each(partial(ask, most_lines=lines_for_each(len(jobs))), jobs, seconds)


def describe(job: Job) -> dict[str, Any]:
    from watcher.observe.runners.hf_job.reading import identify

    details = engines.require_known(identify, job).details or {}
    name = writer.plain_name(details["label"] or "") or f"hf-{details['id'][-_SHORT_ID:]}"
    return {"name": name, "hf_job": details["id"]}
