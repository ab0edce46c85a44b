"""Replays what real two-node clusters printed; test_slurm_live.py records it."""

import json

import pytest
from helpers.cluster import EXPECTED, HELD, WITH_A_LOG, Cluster, outline
from helpers.user import DATA, OOM, rules, steps

from watcher.observe.runners.slurm import queries

on_both_releases = pytest.mark.parametrize("cluster", ["22.05", "25.11"], indirect=True)


class Replay(Cluster):
    def __init__(self, user, release):
        super().__init__(user, release)
        self.folder = DATA / "slurm" / release
        scenario = json.loads((self.folder / "jobs.json").read_text())
        self.ids = scenario["ids"]
        self.watch(**{name: self.ids[name] for name in EXPECTED})
        for name in scenario["logs"]:
            user.write(name, OOM if name.endswith(".err") else steps())
        for program in ("squeue", "sacct"):
            self.answer(program, *self.recorded(program))

    def recorded(self, program):
        """Moved to the present, and to this test's folder."""
        text = (self.folder / f"{program}.txt").read_text().replace("/WORK", str(self.user.folder))
        fields, *table = (line.split("\x1f") for line in text.removesuffix("\n").split("\n"))
        rows = [dict(zip(fields, cells, strict=False)) for cells in table]
        then = max(int(row.get("SubmitTime") or row["Submit"]) for row in rows)
        return [{field: self.moved(cell, then) for field, cell in row.items()} for row in rows]

    def moved(self, cell, then):
        is_time = len(cell) == 10 and cell.isdigit()
        return str(int(cell) - then + self.now) if is_time else cell

    def change(self, name, **fields):
        rows = self.recorded("squeue")
        self.answer("squeue", *(row | fields if row["JobID"] == self.ids[name] else row for row in rows))


@pytest.fixture
def cluster(user, monkeypatch, request):
    monkeypatch.setenv("SQUEUE_STATES", "PENDING")
    return Replay(user, getattr(request, "param", "25.11"))


@on_both_releases
def test_each_kind_of_job(cluster, user):
    user.gpus("gpu\nmemory 100 100\nproc 4100000 100")
    reports = cluster.check()
    assert {name: outline(report) for name, report in reports.items()} == EXPECTED
    assert {name: reports[name]["progress"]["step"] for name in WITH_A_LOG} == dict.fromkeys(WITH_A_LOG, 30)
    assert [name for name in reports if "blind" in rules(reports[name])] == []
    assert (rules(reports["runs"]), rules(reports["chain"]), reports["runs"]["gpus"]) == ({}, {}, [])
    assert cluster.calls() == ["squeue", "squeue"]  # the second is for the %S in one log's name


@on_both_releases
def test_jobs_that_the_controller_has_forgotten_come_from_accounting(cluster):
    cluster.answer("squeue", error="slurm_load_jobs error: Invalid job id specified")
    reports = cluster.check()
    ended = ("finishes", "exits3", "cancelled", "timeout", "task", "default_task", "heterogeneous", "symbols")
    assert {name: outline(reports[name])[:2] for name in ended} == {name: EXPECTED[name][:2] for name in ended}
    step = {"22.05": None, "25.11": 30}[cluster.release]
    assert {name: reports[name]["progress"]["step"] for name in WITH_A_LOG} == dict.fromkeys(WITH_A_LOG, step)


@on_both_releases
def test_a_job_that_waits_for_a_person_is_an_alert(cluster):
    cluster.watch(**{name: cluster.ids[name] for name in HELD})
    reports = cluster.check()
    assert {name: rules(reports[name]) == {"alive": "critical"} for name in HELD} == HELD


def test_holds(cluster):
    answers = queries.read_allocations([queries.Query(cluster.ids[name]) for name in HELD])
    assert {job.name: job.held_after_failure for job in answers} == HELD


@on_both_releases
def test_an_end_is_not_reported_again_when_accounting_takes_over(cluster, user):
    user.configure(notify=[user.inbox_target], chart="off")
    cluster.check("--state", user.state)
    notified = user.inbox()
    cluster.answer("squeue", *(row for row in cluster.recorded("squeue") if row["State"] in ("RUNNING", "PENDING")))
    cluster.check("--state", user.state)
    assert notified
    assert user.inbox() == notified


def test_without_accounting_the_log_is_judged_if_its_path_is_known(cluster, user):
    cluster.check("--state", user.state)
    user.write(f"runs-{cluster.ids['runs']}.out", steps(last=1000))
    cluster.answer("squeue")
    cluster.answer("sacct", error="Slurm accounting storage is disabled")
    bare = cluster.check()["runs"]
    assert (bare["state"], rules(bare)) == ("unknown", {"blind": "unknown"})
    remembered = cluster.check("--state", user.state)
    assert (remembered["runs"]["state"], outline(remembered["exits3"])[:2]) == ("finished", EXPECTED["exits3"][:2])


def test_a_controller_that_does_not_answer_does_not_mean_that_the_job_ended(cluster):
    cluster.answer("squeue", error="Unable to contact slurm controller")
    assert {(report["state"], *rules(report)) for report in cluster.check().values()} == {("unknown", "blind")}


@pytest.mark.parametrize(
    ("state", "cause"), [("OUT_OF_MEMORY", "host_oom"), ("NODE_FAIL", "node_failure"), ("PREEMPTED", "preempted")]
)
def test_ends_that_the_test_cluster_cannot_bring_about(cluster, state, cause):
    cluster.change("exits3", State=state)
    assert outline(cluster.check()["exits3"])[1] == ("critical", cause)


def test_a_requeue_is_reported_once(cluster, user):
    user.configure(notify=[user.inbox_target], chart="off")
    cluster.change("requeued", RestartCnt="0")
    for _ in range(3):
        cluster.check("--state", user.state)
        cluster.change("requeued")
    assert [message["event"]["kind"] for message in user.inbox() if message["job"] == "requeued"] == ["restart"]


def test_a_job_of_a_chain_that_crashed_is_reported_though_the_chain_goes_on(cluster):
    rows = cluster.recorded("squeue")
    cluster.answer("squeue", *(row | {"State": row["State"].replace("TIMEOUT", "NODE_FAIL")} for row in rows))
    assert outline(cluster.check()["chain"])[:2] == ("running", ("critical", "node_failure"))
