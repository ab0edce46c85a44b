"""What a container on this machine shows beyond its log."""

import time

import psutil
import pytest
from helpers.fake_engine import stamp
from helpers.trackers import first_event, scalars
from helpers.user import OOM, rules, steps


@pytest.fixture
def local(user, engine):
    """A container whose first process is a real one. The job's /work is the folder `volume`."""
    (user.folder / "inside").mkdir()
    (user.folder / "volume").mkdir()
    process = user.start(cwd=user.folder / "inside", log=False)
    container = engine.add(age=0)
    container.become("running", Pid=process.pid, StartedAt=stamp(psutil.Process(process.pid).create_time()))
    container.json["Mounts"] = [{"Source": str(user.folder / "volume"), "Destination": str(user.folder / "inside")}]
    container.pid = process.pid
    return container


def test_its_process_and_its_gpu_are_watched(user, local):
    local.prints(steps())
    user.gpus(f"gpu\n memory 1000 990 0\n proc {local.pid} 990\ngpu\n")
    report = user.check()
    assert (report["process"]["pid"], [gpu["index"] for gpu in report["gpus"]]) == (local.pid, [0])
    assert rules(report) == {"vram": "warning"}


def test_a_pid_of_another_machine_is_not_taken_for_ours(user, local):
    local.json["State"]["StartedAt"] = stamp(time.time() - 600)
    user.gpus(f"gpu\n memory 1000 990 0\n proc {local.pid} 990\n")
    report = user.check()
    assert (report["status"], report["process"]["pid"], report["gpus"]) == ("ok", None, [])


@pytest.mark.parametrize(("load", "minutes", "alerts"), [(0, 30, "critical"), (97, 30, None), (97, 90, "warning")])
def test_its_gpu_tells_a_hang_from_a_log_that_is_held_back(user, local, clock, load, minutes, alerts):
    local.prints(steps())
    user.gpus(f"gpu\n memory 1000 500 0\n util {load} 0\n proc {local.pid} 500\n")
    user.tick(clock(0))
    user.tick(clock(minutes))
    assert rules(user.last).get("stall") == alerts


def test_a_tracker_on_a_volume_is_found_though_the_log_is_empty(user, local):
    now = time.time()
    events = [scalars(now + step / 100, step, {"loss": 0.5 if step < 9 else float("nan")}) for step in range(1, 12)]
    user.write(f"volume/runs/a/events.out.tfevents.{now:.0f}.vm.{local.pid}.0", first_event(now) + b"".join(events))
    local.json["Config"]["Hostname"] = "vm"
    assert rules(user.check()) == {"nan": "critical"}


def test_a_checkpoint_is_named_by_its_path_on_this_machine(user, local):
    weights = user.write("volume/out/step_20.pt", b"\x80\x02" + bytes(2000) + b".")
    local.prints(steps(1, 20) + f"Saved checkpoint to {user.folder}/inside/out/step_20.pt\n" + steps(21, 30) + OOM)
    assert user.check()["checkpoints"]["last"] == str(weights)


def test_this_machines_files_are_not_taken_for_those_of_a_container_that_has_none_of_them(user, engine):
    user.write("out/step_20.pt", b"\x80\x02" + bytes(2000) + b".")
    engine.add("failed").prints(steps(1, 20) + "Saved checkpoint to out/step_20.pt\n" + steps(21, 30) + OOM)
    assert user.check()["checkpoints"]["last"] == "out/step_20.pt"
