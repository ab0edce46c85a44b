"""Against a real two-node Slurm: `make test-slurm`. RECORD=1 renews the output that `make test` replays."""

import json
import os
import subprocess

import pytest
from support.cluster import EXPECTED, outline
from support.user import DATA, OOM, rules, until

pytestmark = pytest.mark.slurm

LOOP = 'for i in $(seq {first} {last}); do echo "$(date "+%F %T") step $i/{total} loss=0.5"; sleep {pause}; done'


def loop(first=1, last=1000, total=1000, pause=1):
    return LOOP.format(first=first, last=last, total=total, pause=pause)


def submit(name, script, *options):
    command = ["sbatch", "--parsable", "-J", name, "-n1", *options, "--wrap", script]
    return subprocess.check_output(command, text=True).strip()


def state(job):
    return subprocess.check_output(["squeue", "-h", "-t", "all", "-j", job, "-o", "%T"], text=True).strip()


def test_each_kind_of_job(user):
    user.configure(notify=[user.inbox_target], chart="off")
    user.write("oom.txt", OOM)
    ids = {
        "runs": submit("runs", f"srun -N2 -n2 bash -c '{loop()}'", "-N2", "-n2", "-o", "%x-%j.out", "-t", "600"),
        "finishes": submit("finishes", loop(last=3, total=3, pause=0)),
        "exits3": submit("exits3", loop(last=3, pause=0) + "; exit 3", "-o", "out|%6j.log"),
        "raises": submit("raises", "cat oom.txt >&2; exit 1", "-e", "%j.err"),
        "cancelled": submit("cancelled", loop()),
        "timeout": submit("timeout", loop(), "-t", "1"),
        "requeued": submit("requeued", loop(), "--requeue"),
        "pending": submit("pending", "true", "--begin", "now+1hour"),
        "task": submit("task", loop(last=3, total=3, pause=0), "--array", "1-3", "-o", "%A_%a.out") + "_2",
    }
    ids["doomed"] = submit("doomed", "true", "-d", f"afterok:{ids['exits3']}")
    chain = f"chain{ids['runs']}"
    first = submit(chain, loop(), "-t", "1")
    second = submit(chain, loop(first=100, last=110), "-d", f"afterany:{first}")
    third = submit(chain, loop(first=999, pause=1) + "; touch model.bin", "-d", f"afterany:{second}")
    for name, job in ids.items():
        user.write(f"jobs/{name}.yaml", f"slurm: {job}\n")
    user.write("jobs/chain.yaml", f"slurm_name: {chain}\nexpect: ../model.bin\n")

    def tick():
        done = user.run("check", "jobs", "--json", "--state", user.state)
        return {report["job"]: report for report in map(json.loads, done.stdout.splitlines())}

    try:
        until(lambda: (tick()["timeout"]["progress"]["step"] or 0) > 22, 120)
        assert (rules(tick()["timeout"]), rules(tick()["chain"])) == ({"deadline": "warning"}, {})
        subprocess.run(["scancel", ids["cancelled"]], check=True)
        subprocess.run(["scontrol", "requeue", ids["requeued"]], check=True)
        until(lambda: tick() and state(second) == "RUNNING" and state(ids["timeout"]) == "TIMEOUT", 200)
        if os.environ.get("RECORD"):
            record(user, ids, chain)
        reports = tick()
        assert {name: outline(report) for name, report in reports.items()} == EXPECTED
        assert reports["runs"]["slurm"]["nodes"] == "n[1-2]"
        assert reports["exits3"]["progress"]["step"] == reports["task"]["progress"]["step"] == 3
        assert "BeginTime" in reports["pending"]["summary"]

        until(lambda: tick() and state(third) == "COMPLETED", 100)
        until(lambda: tick()["requeued"]["state"] == "running", 300)
        told = {name: [m["event"]["kind"] for m in user.inbox() if m["job"] == name] for name in EXPECTED}
        assert (told["chain"], rules(tick()["chain"]), tick()["chain"]["state"]) == (["end"], {}, "finished")
        assert (told["requeued"], told["timeout"]) == (["restart"], ["alert", "end"])
        assert told["runs"] == told["pending"] == []
        assert user.run("init", "--slurm", ids["runs"], "-o", "made.yaml").returncode == 0
        assert user.check(file="made.yaml")["state"] == "running"
    finally:
        subprocess.run(["scancel", *ids.values(), first, second, third], capture_output=True)


def record(user, ids, chain):
    """What the probe's own two queries print at this moment."""
    from watcher.probes import slurm

    outputs = {}
    real_run = subprocess.run

    def keeping(command, **options):
        done = real_run(command, **options)
        outputs[command[0]] = done.stdout
        return done

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess, "run", keeping)
        for ask in (slurm._queue, slurm._accounts):
            ask([slurm.Query(None, chain)])
    for name, text in outputs.items():
        (DATA / f"slurm/{name}.txt").write_text(text.replace(str(user.folder), "/WORK"))
    (DATA / "slurm/jobs.json").write_text(json.dumps({**ids, "chain": chain}, indent=1) + "\n")
