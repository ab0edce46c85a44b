"""The Hub's stand-in, and what the runner knows of Jobs, against the newest release of the official client."""

import json
import subprocess
import sys

import pytest
from helpers.hf_jobs_mock import ORG, TOKEN, USER, JobsHub

from watcher.observe.runners.hf_job import records
from watcher.observe.runners.hf_job.flavours import BY_NAME

pytestmark = pytest.mark.hub_client

PRELUDE = """
import json
from huggingface_hub import *
from huggingface_hub._jobs_api import JobHardware, JobStage
from huggingface_hub.errors import HfHubHTTPError

def refusal(id, **options):
    try:
        inspect_job(job_id=id, **options)
    except HfHubHTTPError as error:
        return [error.response.status_code, type(error).__name__]
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", "huggingface_hub>=2.8"], check=True)
    return folder / "bin/python"


@pytest.fixture
def hub():
    with JobsHub() as server:
        yield server


@pytest.fixture
def client(python, hub, user):
    """Gives the value of an expression, with the client's names in it."""
    variables = {"HOME": str(user.home), "HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN, "HF_HUB_DISABLE_TELEMETRY": "1"}

    def evaluate(expression):
        code = f"{PRELUDE}\nprint(json.dumps({expression}, default=vars))"
        return json.loads(subprocess.check_output([python, "-c", code], env=variables, timeout=60))

    return evaluate


def test_the_state(hub, client):
    own, shared = hub.add("ERROR", "Job timeout", labels={"name": "sft"}), hub.add("SCHEDULING", owner=ORG)
    job = f"inspect_job(job_id={own.id!r})"
    found = client(f"[(job := {job}).status.stage, job.status.message, job.owner.name, job.flavor, job.labels]")
    assert found == ["ERROR", "Job timeout", USER, "a10g-small", {"name": "sft"}]
    assert client(f"{job}.started_at.timestamp()") == pytest.approx(own.started, abs=0.01)
    assert client(f"inspect_job(job_id={shared.id!r}, namespace={ORG!r}).started_at") is None
    assert client("whoami()")["orgs"] == [{"name": ORG}]


def test_the_log(hub, client):
    lines = ["one", "", "\r 1%|▏ | 1/99 [00:01<01:38]"]
    running, ended = hub.add(lines=lines), hub.add("COMPLETED", lines=lines)
    assert client(f"list(fetch_job_logs(job_id={running.id!r}))") == lines
    assert client(f"list(fetch_job_logs(job_id={ended.id!r}, follow=True))") == lines
    assert client(f"list(fetch_job_logs(job_id={ended.id!r}, tail=2))") == lines[-2:]
    assert hub.requests[-1] == ("GET", f"/api/jobs/me/{ended.id}/logs?tail=2")


def test_the_metrics(hub, client):
    running, ended = hub.add(), hub.add("COMPLETED")
    assert client(f"next(iter(fetch_job_metrics(job_id={running.id!r})))") == running.sample()
    assert client(f"list(fetch_job_metrics(job_id={ended.id!r}))") == []


def test_refusals(hub, client):
    job = hub.add()
    assert client(f"refusal({job.id!r}, token='wrong')")[0] == 401
    assert client("refusal('0' * 24)") == [404, "JobNotFoundError"]
    job.faults["state"] = 429
    assert client(f"refusal({job.id!r})")[0] == 429


def test_every_flavour_and_stage_is_known(client):
    assert set(client("[each.value for each in JobHardware]")) == set(BY_NAME)
    assert set(client("[each.value for each in JobStage]")) == set(records.STAGES)
