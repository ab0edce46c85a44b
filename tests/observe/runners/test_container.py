"""A container's states, its end and its restarts, on recorded answers."""

import json
import time

import pytest
from helpers.fake_engine import RECORDED, STDERR, STDOUT, stamp
from helpers.user import NAN, OOM, kinds, rules, steps


def causes(report):
    return [alert["cause"] for alert in report["alerts"]]


@pytest.mark.parametrize(
    ("kind", "recording", "state", "status", "cause"),
    [
        ("docker", "created", "pending", "ok", None),
        ("docker", "running", "running", "ok", None),
        ("docker", "paused", "running", "ok", None),
        ("docker", "oom-child-running", "running", "ok", None),
        ("docker", "finished", "finished", "ok", None),
        ("docker", "failed", "failed", "critical", "exception"),
        ("docker", "gave-up", "failed", "critical", "exception"),
        ("docker", "killed", "failed", "critical", "killed"),
        ("docker", "oom", "failed", "critical", "host_oom"),
        ("docker", "oom-child-exit0", "failed", "critical", "host_oom"),
        ("docker", "no-command", "failed", "critical", "file_not_found"),
        ("docker", "restarting", "pending", "critical", "exception"),
        ("podman", "no-command", "pending", "ok", None),
        ("podman", "paused", "running", "ok", None),
        ("podman", "finished", "finished", "ok", None),
        ("podman", "gave-up", "failed", "critical", "exception"),
        ("podman", "oom", "failed", "critical", "killed"),
        ("podman", "restarting", "pending", "critical", "exception"),
    ],
)
def test_each_recorded_state(user, engine, kind, recording, state, status, cause):
    engine.kind = kind
    container = engine.add(recording, age=30)
    container.prints(steps())
    report = user.check("--notify", "never")
    assert (report["state"], report["status"], causes(report)) == (state, status, [cause] if cause else [])
    assert report["container"]["state"] == container.json["State"]["Status"]
    assert report["container"]["engine"] == kind.capitalize()


def test_a_crash_is_sent_once_with_the_cause_in_its_log(user, engine):
    container = engine.add()
    container.prints(steps())
    assert user.tick() == []
    container.prints(OOM)
    container.become("failed")
    [message] = user.tick()
    assert (message["summary"], message["process"]["exit_code"]) == ("CUDA out of memory at step 30 of 1,000", 3)
    assert user.tick() == []


def test_nan_is_sent_while_it_runs(user, engine):
    engine.add().prints(steps() + NAN)
    assert kinds(user.tick()) == [("alert", {"nan": "critical"})]


def test_a_kill_for_memory_names_the_limit_to_raise(user, engine):
    container = engine.add("oom")
    container.json["HostConfig"]["Memory"] = 8 * 2**30
    [alert] = user.check()["alerts"]
    assert alert["summary"] == "the container ran out of memory"
    assert "--memory" in alert["advice"][-1] and "ask for more RAM" not in alert["advice"]


def test_a_job_that_finished_in_spite_of_a_killed_child_has_finished(user, engine):
    engine.add("oom-child-exit0").prints(steps(1, 40, total=40))
    report = user.check()
    assert (report["state"], report["status"]) == ("finished", "ok")


def test_docker_stop_is_only_a_warning(user, engine):
    container = engine.add("stopped")
    container.event("die", exitCode="137")
    container.event("stop")
    report = user.check()
    assert (report["status"], causes(report)) == ("warning", ["cancelled"])


@pytest.mark.parametrize(("signal", "blames_memory"), [("9", False), ("10", True)])
def test_docker_kill_is_not_put_down_to_memory(user, engine, signal, blames_memory):
    container = engine.add("killed")
    container.event("kill", signal=signal)
    container.event("die", exitCode="137")
    [alert] = user.check()["alerts"]
    assert (alert["severity"], alert["cause"]) == ("critical", "killed")
    assert ("memory" in alert["summary"], "RAM" in " ".join(alert["advice"])) == (blames_memory, blames_memory)


def test_a_container_that_is_renamed_is_followed(user, engine):
    container = engine.add()
    container.prints(steps())
    user.tick()
    container.name = "sft-old"
    container.become("running")
    assert user.tick() == [] and (user.last["state"], user.last["container"]["name"]) == ("running", "sft-old")
    container.prints(OOM)
    container.become("failed")
    assert [causes(message) for message in user.tick()] == [["gpu_oom"]]


@pytest.mark.parametrize(
    ("status", "exit_code", "ago", "state"),
    [("exited", 1, -2.5, "pending"), ("created", 0, 0, "pending"), ("exited", 1, 20, "failed")],
)
def test_podman_between_two_starts_by_its_other_names(user, engine, status, exit_code, ago, state):
    engine.kind = "podman"
    container = engine.add(age=60)
    container.prints(steps() + OOM, ago=30)
    container.become("restarting", Status=status, ExitCode=exit_code, FinishedAt=stamp(time.time() - ago))
    report = user.check()
    assert (report["state"], causes(report)) == (state, ["gpu_oom"])


def test_podmans_restart_within_one_second_keeps_the_cause_and_the_first_steps(user, engine):
    engine.kind = "podman"
    container, second = engine.add(), int(time.time()) - 5
    container.restart(1, age=5)
    container.become("restarted-running", FinishedAt=stamp(second + 0.2), StartedAt=stamp(second + 0.6))
    for text, at, stream in ((steps(), second - 9, STDOUT), (OOM, second, STDERR), (steps(1, 5), second, STDOUT)):
        for line in text.splitlines(keepends=True):
            container.piece(line.encode(), at, stream)
    report = user.check()
    assert (causes(report), report["progress"]["step"]) == (["gpu_oom"], 5)


def test_the_error_of_podmans_attempt_before_is_no_run_of_this_one(user, engine):
    engine.kind = "podman"
    container, second = engine.add(), int(time.time()) - 5
    container.become("restarting", StartedAt=stamp(second + 0.6))
    for at in (second, second + 2):
        for line in OOM.splitlines(keepends=True):
            container.piece(line.encode(), at, STDERR)
    [message] = user.tick()
    assert (causes(message), len(message["runs"])) == (["gpu_oom"], 1)


def test_podman_tells_the_exit_status_of_a_removed_container(user, engine):
    engine.kind = "podman"
    container = engine.add()
    user.tick()
    container.remove()
    container.event("die", containerExitCode="3")
    [message] = user.tick()
    assert message["summary"] == "it exited with status 3" and "--rm" in message["alerts"][0]["advice"][-1]


def test_an_unknown_state_is_blind(user, engine):
    engine.add().become("running", Status="hibernating")
    report = user.check()
    assert (report["state"], rules(report)) == ("unknown", {"blind": "unknown"})


def test_a_restart_after_a_crash_is_sent_once_and_the_new_attempt_is_judged_by_itself(user, engine):
    container = engine.add()
    container.prints(steps(), ago=60)
    user.tick()
    container.prints(OOM, ago=20)
    container.restart(1, age=10, lasted=590)
    container.prints(steps(1, 5))
    [message] = user.tick()
    assert message["summary"] == "CUDA out of memory at step 30 of 1,000; it has been started again"
    assert (message["status"], message["state"], message["progress"]["step"]) == ("warning", "running", 5)
    assert user.tick() == []
    container.prints(steps(6, 1000))
    container.become("finished")
    assert kinds(user.tick()) == [("end", {})]


def test_a_restart_long_ago_is_only_a_note(user, engine):
    container = engine.add()
    container.restart(4, age=7200)
    container.prints(steps())
    assert user.tick() == [] and user.last["status"] == "ok"
    assert "the engine has started it again (restart 4)" in user.last["notes"]


def test_a_restart_is_not_lost_when_checks_are_far_apart(user, engine):
    container = engine.add(age=7200)
    container.prints(steps(), ago=7000)
    user.tick()
    container.restart(1, age=3600, exit_code=139)
    container.prints(steps())
    assert [causes(message) for message in user.tick()] == [["segfault"]]
    assert user.tick() == [] and user.last["status"] == "ok"


def test_a_crash_loop_is_sent_once_and_recovers_when_an_attempt_lasts(user, engine):
    container, sent = engine.add(), []
    for count in (3, 9, 15):
        container.pieces.clear()
        container.prints(OOM, ago=5)
        container.restart(count)
        sent += user.tick()
    assert [(m["status"], m["summary"]) for m in sent] == [
        ("critical", "it is in a crash loop (restart 3): CUDA out of memory")
    ]
    engine.fault = 500
    assert user.tick() == []
    engine.fault = None
    container.pieces.clear()
    container.restart(15, age=900)
    container.prints(steps())
    assert kinds(user.tick()) == [("recovery", {})]


def test_a_loop_of_long_attempts_does_not_recover_in_each_of_them(user, engine):
    container, sent = engine.add(age=9000), []
    for count, age in ((3, 60), (3, 1100), (4, 60)):
        container.restart(count, age=age, lasted=1200)
        sent += user.tick()
    assert [message["summary"] for message in sent] == ["it is in a crash loop (restart 3): it exited with status 1"]


def test_a_policy_that_repeats_a_finished_training_is_a_warning(user, engine):
    container = engine.add()
    container.prints(steps(1, 40, total=40), ago=20)
    container.restart(1, age=10, exit_code=0)
    [alert] = user.check()["alerts"]
    assert (alert["severity"], alert["summary"]) == ("warning", "it finished at step 40 of 40, and is started again")


def test_a_container_that_is_started_again_by_hand_is_a_new_run(user, engine):
    container = engine.add("failed")
    container.prints(steps() + OOM, ago=60)
    assert kinds(user.tick()) == [("end", {"alive": "critical"})]
    container.restart(0, age=10)
    container.prints(steps(1, 5))
    assert user.tick() == [] and (user.last["status"], user.last["progress"]["step"]) == ("ok", 5)


@pytest.mark.parametrize(
    ("last_lines", "exit_code", "state", "cause"),
    [
        ("", None, "gone", None),
        ("", "0", "finished", None),
        ("", "137", "failed", "killed"),
        (OOM, None, "failed", "gpu_oom"),
        (steps(1000, 1000), None, "finished", None),
    ],
)
def test_a_removed_container_is_judged_by_what_was_kept(user, engine, last_lines, exit_code, state, cause):
    container = engine.add()
    container.prints(steps() + last_lines)
    user.tick()
    container.remove()
    if exit_code:
        container.event("die", exitCode=exit_code)
    [message] = user.tick()
    assert (message["event"]["kind"], message["state"], [*causes(message), None][0]) == ("end", state, cause)
    assert message["metrics"]["loss"] and message["container"]["state"] == "removed"
    engine.events.clear()
    assert user.tick() == [] and user.last["state"] == state


def test_a_removed_container_that_no_check_saw_is_judged_by_the_recorded_events(user, engine):
    engine.events = list(map(json.loads, (RECORDED / "docker/events-removed.jsonl").read_text().splitlines()))
    user.edit(container="removed")
    assert user.check()["summary"] == "it exited with status 5"
    user.edit(container="remove")
    report = user.check()
    assert (report["state"], report["alerts"][0]["evidence"]) == ("unknown", ["Docker knows no container remove"])


def test_the_failure_of_a_removed_container_is_sent_though_another_has_taken_its_name(user, engine):
    first = engine.add()
    first.prints(steps())
    user.tick()
    first.event("oom")
    first.event("die", exitCode="137")
    first.remove()
    engine.add(age=5)
    [message] = user.tick()
    assert (message["state"], causes(message)) == ("running", ["host_oom"])


def test_its_command_and_environment_are_neither_shown_nor_stored(user, engine):
    container = engine.add("failed")
    container.json["Config"] |= {"Env": ["PASSPHRASE=opensesame"], "Cmd": ["train", "opensesame"]}
    container.prints("logged in with hf_" + "a1B2" * 9 + "\n")
    stored = json.dumps(user.tick()) + "".join(file.read_text() for file in user.state.glob("*.json"))
    assert "logged in" in stored and "opensesame" not in stored and "a1B2" not in stored


def test_a_secret_of_its_environment_is_masked_in_its_log(user, engine):
    container = engine.add("failed")
    container.json["Config"]["Env"] = ["MY_TOKEN=q8x3-v0k2-77ab", "LOSS_KEY=loss", "NO_VALUE"]
    container.prints(steps() + OOM.replace("torch.OutOfMemoryError: CUDA out of memory", "KeyError: q8x3-v0k2-77ab"))
    stored = json.dumps(user.tick()) + "".join(file.read_text() for file in user.state.glob("*.json"))
    assert "KeyError: ***" in stored and "q8x3" not in stored and user.last["metrics"]["loss"]


def test_init_install_status_and_prometheus_know_it(user, engine, crontab):
    container = engine.add()
    container.restart(2, age=7200)
    container.prints(steps())
    assert user.run("init", "--container", container.id, "-o", "sft.yaml", "--install").returncode == 0
    assert "name: sft\ncontainer: sft\n" in (user.folder / "sft.yaml").read_text()
    assert f"DOCKER_HOST={engine.address}".encode() in crontab()
    user.tick(file="sft.yaml")
    assert "Container sft running" in user.run("status", "sft").stdout
    metrics = user.run("check", "sft.yaml", "--format", "prometheus").stdout.splitlines()
    values = {line.partition("{")[0]: line.rpartition(" ")[2] for line in metrics}
    assert (values["watcher_restarts"], values["watcher_step"]) == ("2", "30")


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--container", "nope"], "Docker knows no container nope"),
        (["--container", "../info"], "write a container's name or id"),
        (["--container", "sft", "--slurm", "7"], "give a PID, or one of"),
        (["--container", "sft", "-n", "ml"], "--namespace is for --kubernetes"),
    ],
)
def test_init_says_what_is_wrong(user, engine, flags, error):
    done = user.run("init", *flags, "-o", "new.yaml")
    assert done.returncode and error in done.stderr and not (user.folder / "new.yaml").exists()
