"""Against a real two-node Slurm: `make test-slurm`. RECORD=1 renews this release's output for `make test`."""

import json
import os
import socket
import subprocess

import pytest
from helpers.cluster import EXPECTED, HELD, WITH_A_LOG, outline
from helpers.user import DATA, OOM, rules, until

from watcher.observe.runners.slurm import commands, queries, records

pytestmark = pytest.mark.slurm

LOOP = 'for i in $(seq {first} {last}); do echo "$(date "+%F %T") step $i/{total} loss=0.5"; sleep {pause}; done'


def loop(first=1, last=1000, total=1000, pause=1):
    return LOOP.format(first=first, last=last, total=total, pause=pause)


def submit(name, script, *options):
    command = ["sbatch", "--parsable", "-J", name, "-n1", *options, "--wrap", script]
    return subprocess.check_output(command, text=True).strip()


def state(job):
    return subprocess.check_output(["squeue", "-h", "-t", "all", "-j", job, "-o", "%T"], text=True).strip()


def submit_held():
    held = {name: submit(name, loop(), "--requeue") for name in ("requeued_on_hold", "special_exit")}
    until(lambda: all(state(job) == "RUNNING" for job in held.values()))
    subprocess.run(["scontrol", "requeuehold", held["requeued_on_hold"]], check=True)
    subprocess.run(["scontrol", "requeuehold", "State=SpecialExit", held["special_exit"]], check=True)
    return {**held, "on_hold": submit("on_hold", "true", "--hold")}


def test_each_kind_of_job(user):
    user.configure(notify=[user.inbox_target], chart="off")
    user.write("oom.txt", OOM)
    brief = loop(last=3, total=3, pause=0)
    ids = {
        "runs": submit("runs", f"srun -N2 -n2 bash -c '{loop()}'", "-N2", "-n2", "-o", "%x-%j.out", "-t", "600"),
        "finishes": submit("finishes", brief),
        "exits3": submit("exits3", loop(last=3, pause=0) + "; exit 3", "-o", "out|%6j.log"),
        "raises": submit("raises", "cat oom.txt >&2; exit 1", "-e", "%j.err"),
        "cancelled": submit("cancelled", loop()),
        "timeout": submit("timeout", loop(), "-t", "1"),
        "requeued": submit("requeued", loop(), "--requeue"),
        "pending": submit("pending", "true", "--begin", "now+1hour"),
        "task": submit("task", brief, "--array", "1-3", "-o", "%A_%a.out") + "_2",
        "default_task": submit("default_task", loop(last=3, pause=0) + "; exit 137", "--array", "1-2") + "_1",
        "heterogeneous": submit("heterogeneous", loop(last=3, pause=0) + "; exit 4", ":", "-n1"),
        "heterogeneous_runs": submit("heterogeneous_runs", loop(), ":", "-n1"),
        "symbols": submit("symbols", brief, "--array", "12", "-o", "[%x]%u-%3b-%r-%S-%12J-%s-%N-%%j.out") + "_12",
        "interactive": subprocess.check_output(["srun", "-n1", "printenv", "SLURM_JOB_ID"], text=True).strip(),
    }
    ids["doomed"] = submit("doomed", "true", "-d", f"afterok:{ids['exits3']}")
    held = submit_held()
    chain = f"chain{ids['runs']}"
    first = submit(chain, loop(), "-t", "1")
    second = submit(chain, loop(first=100, last=110), "-d", f"afterany:{first}")
    third = submit(chain, loop(first=999, pause=1) + "; touch model.bin", "-d", f"afterany:{second}")
    for name, job in ids.items():
        user.write(f"jobs/{name}.yaml", f"slurm: {job}\n")
    user.write("jobs/chain.yaml", f"slurm_name: {chain}\nexpect: ../model.bin\n")

    def check_all():
        done = user.run("check", "jobs", "--json", "--state", user.state)
        return {report["job"]: report for report in map(json.loads, done.stdout.splitlines())}

    try:
        until(lambda: (check_all()["timeout"]["progress"]["step"] or 0) > 22, 120)
        assert (rules(check_all()["timeout"]), rules(check_all()["chain"])) == ({"deadline": "warning"}, {})
        subprocess.run(["scancel", ids["cancelled"]], check=True)
        subprocess.run(["scontrol", "requeue", ids["requeued"]], check=True)
        until(lambda: check_all() and state(second) == "RUNNING" and state(ids["timeout"]) == "TIMEOUT", 200)
        if os.environ.get("RECORD"):
            record(user, {**ids, **held, "chain": chain})
        reports = check_all()
        assert {name: outline(report) for name, report in reports.items()} == EXPECTED
        assert reports["runs"]["slurm"]["nodes"] == "n[1-2]"
        assert [name for name in WITH_A_LOG if not reports[name]["progress"]["step"]] == []
        assert [name for name in reports if "blind" in rules(reports[name])] == []
        answers = queries.read_allocations([queries.Query(id) for id in held.values()])
        assert {job.name: job.held_after_failure for job in answers} == HELD
        assert "BeginTime" in reports["pending"]["summary"]

        until(lambda: check_all() and state(third) == "COMPLETED", 100)
        until(lambda: check_all()["requeued"]["state"] == "running", 300)
        notified = {name: [m["event"]["kind"] for m in user.inbox() if m["job"] == name] for name in EXPECTED}
        assert (notified["chain"], rules(check_all()["chain"]), check_all()["chain"]["state"]) == (
            ["end"],
            {},
            "finished",
        )
        assert (notified["requeued"], notified["timeout"]) == (["restart"], ["alert", "end"])
        assert notified["runs"] == notified["pending"] == []
        assert user.run("init", "--slurm", ids["runs"], "-o", "made.yaml").returncode == 0
        assert user.check(file="made.yaml")["state"] == "running"
    finally:
        subprocess.run(["scancel", *ids.values(), *held.values(), first, second, third], capture_output=True)


def test_thousands_of_ids_and_impossible_ones():
    job = submit("many", "true", "--hold", "--array", "1-3")
    unknown = [*map(str, range(60_000_000, 60_015_000)), f"{job}_999999999", "4294967295"]
    try:
        *others, task = queries.read_allocations([queries.Query(id) for id in (*unknown, f"{job}_2")])
        assert ({other.state for other in others}, task.state) == ({"FORGOTTEN"}, "PENDING")
    finally:
        subprocess.run(["scancel", job], check=True)


def record(user, ids):
    """What squeue and sacct print at this moment, under a line of field names, and the logs that Slurm has made."""
    release = commands.release("squeue")
    folder = DATA / "slurm/{}.{:02}".format(*release)
    folder.mkdir(exist_ok=True)
    sluid = ("SLUID",) if release >= (25, 11) else ()
    queue_fields = (*records._QUEUE_FIELDS, *sluid)
    account_fields = (*records._ACCOUNT_LOG_FIELDS, *sluid)
    if release < (24, 5):
        account_fields = records._ACCOUNT_FIELDS
    own_jobs = ["-u", str(os.getuid())]
    for program, ask, fields in (("squeue", records._squeue, queue_fields), ("sacct", records._sacct, account_fields)):
        text = commands.SEPARATOR.join(fields) + "\n" + ask(own_jobs, fields)
        (folder / f"{program}.txt").write_text(text.replace(str(user.folder), "/WORK"))
    host = socket.gethostname().partition(".")[0]
    logs = [path.name for path in user.folder.iterdir() if path.suffix in (".out", ".err", ".log")]
    logs = sorted(name.replace(f"-{host}-", "-host-") for name in logs)
    (folder / "jobs.json").write_text(json.dumps({"ids": ids, "logs": logs}, indent=1) + "\n")
