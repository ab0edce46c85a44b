"""Replays what a real two-node Slurm printed; test_slurm_live.py records it."""

import json
import time

import pytest
from support.cluster import EXPECTED, outline
from support.user import DATA, OOM, rules, steps

IDS = json.loads((DATA / "slurm/jobs.json").read_text())


class Cluster:
    def __init__(self, user):
        self.user = user
        for command in ("squeue", "sacct"):
            self.answer(command, self.recorded(command))
        for name, job in IDS.items():
            user.write(f"jobs/{name}.yaml", f"slurm_name: {job}\n" if name == "chain" else f"slurm: {job}\n")
        for name in (
            f"runs-{IDS['runs']}.out",
            f"out|{int(IDS['exits3']):06}.log",
            f"{IDS['task']}.out",
            *(f"slurm-{n}.out" for n in range(60)),
        ):
            user.write(name, steps())
        user.write(f"{IDS['raises']}.err", OOM)

    def recorded(self, command):
        """Moved to the present, and to this test's folder."""
        rows = [line.split("\x1f") for line in (DATA / f"slurm/{command}.txt").read_text().split("\n") if line]
        then = max(int(row[9 if command == "squeue" else 5]) for row in rows)
        moved = [
            [str(int(cell) - then + self.now) if len(cell) == 10 and cell.isdigit() else cell for cell in row]
            for row in rows
        ]
        return "".join("\x1f".join(row) + "\n" for row in moved).replace("/WORK", str(self.user.folder))

    now = int(time.time()) - 100

    def answer(self, command, text="", error=None):
        answer = self.user.write(self.user.home / f"{command}.txt", text)
        failure = f"echo '{error}' >&2; exit 1" if error else ""
        self.user.program(command, f"echo {command} $SQUEUE_STATES >> {self.user.home}/calls; cat {answer}; {failure}")

    def change(self, job, old, new):
        lines = self.recorded("squeue").split("\n")
        self.answer(
            "squeue", "\n".join(line.replace(old, new) if line.startswith(f"{job}\x1f") else line for line in lines)
        )

    def check(self, *flags):
        done = self.user.run("check", "jobs", "--json", *flags)
        return {report["job"]: report for report in map(json.loads, done.stdout.splitlines())}

    def calls(self):
        return (self.user.home / "calls").read_text().split()


@pytest.fixture
def cluster(user, monkeypatch):
    monkeypatch.setenv("SQUEUE_STATES", "PENDING")
    return Cluster(user)


def test_each_kind_of_job_from_one_call(cluster, user):
    user.gpus("gpu\nmemory 100 100\nproc 4100000 100")
    reports = cluster.check()
    assert {name: outline(report) for name, report in reports.items()} == EXPECTED
    assert [reports[name]["progress"]["step"] for name in ("runs", "exits3", "task")] == [30] * 3
    assert (rules(reports["runs"]), rules(reports["chain"]), reports["runs"]["gpus"]) == ({}, {}, [])
    assert cluster.calls() == ["squeue"]


def test_jobs_that_the_controller_has_forgotten_come_from_accounting(cluster):
    cluster.answer("squeue", error="slurm_load_jobs error: Invalid job id specified")
    reports = cluster.check()
    assert [outline(reports[name])[:2] for name in ("finishes", "exits3", "cancelled", "timeout", "task")] == [
        EXPECTED[name][:2] for name in ("finishes", "exits3", "cancelled", "timeout", "task")
    ]
    assert cluster.calls() == ["squeue", "sacct"]


def test_without_accounting_the_log_is_judged_if_its_path_is_known(cluster, user):
    cluster.check("--state", user.state)
    user.write(f"runs-{IDS['runs']}.out", steps(last=1000))
    cluster.answer("squeue")
    cluster.answer("sacct", error="Slurm accounting storage is disabled")
    assert (cluster.check()["runs"]["state"], rules(cluster.check()["runs"])) == ("unknown", {"blind": "unknown"})
    remembered = cluster.check("--state", user.state)
    assert (remembered["runs"]["state"], outline(remembered["exits3"])[:2]) == ("finished", EXPECTED["exits3"][:2])


def test_a_controller_that_does_not_answer_is_no_death(cluster):
    cluster.answer("squeue", error="Unable to contact slurm controller")
    assert {(report["state"], *rules(report)) for report in cluster.check().values()} == {("unknown", "blind")}


@pytest.mark.parametrize(
    ("state", "cause"), [("OUT_OF_MEMORY", "host_oom"), ("NODE_FAIL", "node_failure"), ("PREEMPTED", "preempted")]
)
def test_ends_that_the_test_cluster_cannot_bring_about(cluster, state, cause):
    cluster.change(IDS["exits3"], "FAILED", state)
    assert outline(cluster.check()["exits3"])[1] == ("critical", cause)


def test_a_requeue_is_told_once(cluster, user):
    user.configure(notify=[user.inbox_target], chart="off")
    cluster.change(IDS["requeued"], "\x1f0\x1f1\x1f", "\x1f0\x1f0\x1f")
    for _ in range(3):
        cluster.check("--state", user.state)
        cluster.answer("squeue", cluster.recorded("squeue"))
    assert [message["event"]["kind"] for message in user.inbox() if message["job"] == "requeued"] == ["restart"]


def test_a_link_that_crashed_is_told_though_the_chain_goes_on(cluster):
    cluster.answer("squeue", cluster.recorded("squeue").replace("TIMEOUT", "NODE_FAIL"))
    assert outline(cluster.check()["chain"])[:2] == ("running", ("critical", "node_failure"))
