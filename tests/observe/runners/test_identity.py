"""Which process is the job, across renames, reboots, hosts and a /proc that hides it."""

import json
import subprocess
import time
from types import SimpleNamespace

import psutil
import pytest
from helpers.user import OOM, backdate, rules, steps

from watcher.observe import tree
from watcher.observe.runners.process import elsewhere

RENAMED = ["unshare", "-u", "sh", "-c", 'hostname other; exec "$@"', "sh"]
OTHER_HOST = ["unshare", "-upf", "--mount-proc", "sh", "-c", 'hostname other; "$@"', "sh"]


@pytest.fixture(autouse=True)
def defaults(user, namespaces):
    user.configure(notify=[user.inbox_target], chart="off")


def in_a_new_boot(user, script, boot):
    """Its first process always has PID 2."""
    user.write("boot", f"{boot}\n")
    script += f"; mount --bind boot /proc/sys/kernel/random/boot_id; watcher check job.yaml --json --state {user.state}"
    return json.loads(
        subprocess.run(["unshare", "-pf", "--mount-proc", "sh", "-c", script], capture_output=True).stdout
    )


def test_a_host_that_is_renamed_still_sees_its_job_live_and_die(user):
    job = user.job()
    user.tick()
    assert (user.tick(RENAMED), user.last["state"]) == ([], "running")
    user.end(job)
    assert [message["state"] for message in user.tick(RENAMED)] == ["gone"]


@pytest.mark.parametrize("hosts", [(OTHER_HOST, (), OTHER_HOST), ((), OTHER_HOST, ())])
def test_a_second_host_is_blind_whichever_checks_first(user, hosts):
    user.job()
    for host in hosts:
        assert (user.tick(host), user.last["state"]) == ([], "unknown" if host else "running")


def test_another_container_of_the_same_name_is_blind_while_the_log_is_recent(user):
    container = ["unshare", "-pf", "--mount-proc"]
    user.job(thresholds={"stall": "off"})
    user.tick()
    assert (user.tick(container), user.last["state"]) == ([], "unknown")
    backdate(user.log, 3600)
    assert [message["state"] for message in user.tick(container)] == ["gone"]
    assert [message["event"]["recovered"] for message in user.tick()] == [["alive"]]


def test_a_crash_in_the_log_is_sent_from_any_host_and_once(user):
    job = user.job()
    user.tick()
    user.append(OOM)
    user.end(job)
    assert [[message["state"] for message in user.tick(host)] for host in (OTHER_HOST, ())] == [["failed"], []]


def test_a_death_that_another_host_declared_is_taken_back(user):
    job = user.job()
    backdate("job.yaml", 10**9)  # so that nothing tells the other host that it cannot know
    assert [message["state"] for message in user.tick(OTHER_HOST)] == ["gone"]
    assert [message["event"]["recovered"] for message in user.tick()] == [["alive"]]
    user.end(job)
    assert [message["state"] for message in user.tick()] == ["gone"]


@pytest.mark.parametrize(
    ("kind", "seconds", "doubted"), [("nfs4", 60, True), ("nfs4", 3600, False), ("xfs", 60, False)]
)
def test_a_fresh_log_on_a_shared_disk_may_be_another_hosts(user, monkeypatch, kind, seconds, doubted):
    mounts = [SimpleNamespace(mountpoint="/", fstype="ext4"), SimpleNamespace(mountpoint=str(user.folder), fstype=kind)]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    assert bool(elsewhere.may_run_elsewhere(7, 0, {user.log: time.time() - seconds})) == doubted


@pytest.mark.parametrize(
    ("keys", "command", "state"),
    [
        ("log: train.log", "sleep 60 > /dev/null", "gone"),
        ("log: train.log", "sleep 60 >> train.log", "running"),
        ("", "tail -f /dev/null", "gone"),
        ("", "sleep 60", "running"),
    ],
)
def test_after_a_reboot_an_edited_job_file_does_not_make_a_stranger_the_job(user, keys, command, state):
    user.append(steps())
    user.write("job.yaml", f"pid: 2\n{keys}\n")
    assert in_a_new_boot(user, "sleep 60 >> train.log & true", "first")["state"] == "running"
    assert in_a_new_boot(user, f"{command} & echo 'remind: 2h' >> job.yaml", "second")["state"] == state


def test_a_process_that_proc_hides_is_not_dead(user):
    user.append(steps())
    user.write("job.yaml", "pid: 2\nlog: train.log\n")
    # Root without its powers reads the test's files, and is a stranger to another user's process.
    script = """
        setpriv --reuid=65534 sleep 60 &
        mount -o remount,hidepid=2,gid=65533 /proc
        setpriv --bounding-set=-all watcher check job.yaml --json
    """
    done = subprocess.run(["unshare", "-pf", "--mount-proc", "sh", "-c", script], capture_output=True)
    report = json.loads(done.stdout)
    assert (report["state"], rules(report)) == ("unknown", {"blind": "unknown"})
    assert "/proc hides it" in report["alerts"][0]["evidence"][0]


def test_where_files_have_no_mode_a_reader_is_not_the_logs_writer(user, monkeypatch):
    monkeypatch.setattr(psutil, "LINUX", False)

    def holding(descriptor):
        return SimpleNamespace(open_files=lambda: [SimpleNamespace(path=str(user.log), fd=descriptor)])

    assert [tree.writes(holding(descriptor), [user.log]) for descriptor in (1, 3)] == [True, False]
