"""Finding the engine, and an engine that fails."""

import hashlib
import json

import pytest
import yaml
from helpers.fake_engine import Engine
from helpers.hf_jobs_mock import serving
from helpers.user import OOM, rules, steps


@pytest.mark.parametrize("fault", [500, 404, "cut", b"<html>", b'{"Id": "1", "State": null}'])
def test_an_engine_that_fails_is_blind_and_never_a_death(user, engine, fault):
    engine.add().prints(steps())
    user.tick()
    engine.fault = fault
    assert user.tick() == []
    assert (user.last["state"], rules(user.last)) == ("unknown", {"blind": "unknown"})
    engine.fault = None
    assert user.tick() == [] and user.last["progress"]["step"] == 30


def test_an_engine_that_hangs_costs_no_other_job(user, engine, monkeypatch):
    """More jobs wait for it than are asked about at once."""
    monkeypatch.delenv("DOCKER_HOST")
    engine.add(name="fine").prints(steps())
    engine.add(name="mute").log_fault = "hang"
    with Engine(user.home / "hung.sock") as hung:
        hung.fault = "hang"
        for name, server in (("good", engine), ("hung", hung)):
            user.write(f"{name}.env", f"DOCKER_HOST={server.address}\n")
        jobs = {"fine": "good", "mute": "good"} | {f"lost{number}": "hung" for number in range(70)}
        for name, server in jobs.items():
            user.write(f"jobs/{name}.yaml", yaml.safe_dump({"container": name, "env_file": f"../{server}.env"}))
        user.job(file="jobs/local.yaml")
        reports = map(json.loads, user.run("check", "jobs", "--json").stdout.splitlines())
        assert len(hung.requests) <= 64
    seen = {report["job"]: (report["state"], report["summary"]) for report in reports}
    assert seen.pop("fine") == seen.pop("local") == ("running", "running at step 30 of 1,000")
    assert seen.pop("mute") == ("running", "cannot read the log")
    assert len(seen) == 70 and set(seen.values()) == {("unknown", "cannot read the container")}


def test_an_engine_that_hangs_costs_no_job_of_another_runner(user, engine):
    engine.fault = "hang"
    with serving(user) as hub:
        user.write("hub.yaml", f"hf_job: {hub.add(lines=steps().splitlines()).address}\n")
        reports = map(json.loads, user.run("check", "job.yaml", "hub.yaml", "--json").stdout.splitlines())
    assert [report["summary"] for report in reports] == ["cannot read the container", "running at step 30 of 1,000"]


def test_a_log_that_cannot_be_read_is_no_stall(user, engine, clock):
    container = engine.add()
    container.prints(steps(), over=60)
    user.tick(clock(0))
    container.log_fault = 500
    user.tick(clock(90))
    assert rules(user.last) == {"blind": "unknown"}


def test_a_log_that_a_running_container_lacks_is_unread(user, engine):
    engine.add().log_fault = 404
    assert rules(user.check()) == {"blind": "unknown"}


def test_with_no_log_driver_a_log_file_stands_in(user, engine):
    engine.add().log_fault = 501
    assert "log driver" in user.check()["alerts"][0]["evidence"][0]
    user.append(steps())
    user.edit(log=str(user.log))
    assert user.check()["summary"] == "running at step 30 of 1,000"


def test_a_job_that_logs_to_a_file_gets_the_cause_that_it_printed(user, engine):
    engine.add("failed").prints(OOM)
    user.append(steps())
    user.edit(log=str(user.log))
    assert user.check()["summary"] == "CUDA out of memory at step 30 of 1,000"


def test_the_usual_sockets_are_asked_until_one_has_the_container(user, engine, monkeypatch):
    monkeypatch.delenv("DOCKER_HOST")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(user.home))
    with Engine(user.home / "podman/podman.sock", "podman") as podman:
        podman.add()
        assert user.check()["container"]["engine"] == "Podman"
    assert engine.requests


def test_the_context_of_docker_is_followed(user, engine, monkeypatch):
    engine.add()
    monkeypatch.delenv("DOCKER_HOST")
    user.write(user.home / ".docker/config.json", '{"currentContext": "lab"}')
    context = json.dumps({"Name": "lab", "Endpoints": {"docker": {"Host": engine.address}}})
    user.write(user.home / ".docker/contexts/meta" / hashlib.sha256(b"lab").hexdigest() / "meta.json", context)
    assert user.check()["state"] == "running"


def test_another_engine_cannot_say_that_it_has_gone(user, engine, monkeypatch):
    engine.add().prints(steps())
    user.tick()
    with Engine(user.home / "other.sock") as other:
        monkeypatch.setenv("DOCKER_HOST", other.address)
        assert user.tick() == [] and user.last["state"] == "unknown"


@pytest.mark.parametrize(
    ("address", "reason"),
    [("unix://{home}/none.sock", "No such file"), ("tcp://127.0.0.1:{port}", "refused"), ("ssh://me@box", "ssh -L")],
)
def test_an_address_that_does_not_work_is_named(user, engine, monkeypatch, closed_port, address, reason):
    monkeypatch.setenv("DOCKER_HOST", address.format(home=user.home, port=closed_port))
    [alert] = user.check()["alerts"]
    assert alert["rule"] == "blind" and reason in alert["evidence"][0]
