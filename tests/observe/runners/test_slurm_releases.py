"""Rows written from the source of each release, and rows that no release prints."""

import pytest
from helpers.cluster import RELEASES, Cluster, outline
from helpers.user import rules, steps

from watcher.observe.runners.slurm import queries

BLIND = ("unknown", {"blind": "unknown"})


@pytest.fixture
def cluster(user, request):
    return Cluster(user, getattr(request, "param", "25.11"))


def on(*releases):
    return pytest.mark.parametrize("cluster", releases, indirect=True)


def ask(*ids):
    return queries.read_allocations([queries.Query(str(id)) for id in ids])


def verdicts(reports):
    return {name: (report["state"], rules(report)) for name, report in reports.items()}


@on(*RELEASES)
def test_ends_and_default_logs(cluster, user):
    no_files = {"StdErr": "N/A"} if cluster.release < "24.05" else {"StdOut": "(null)"}
    cluster.answer(
        "squeue",
        cluster.queue_row(1),
        cluster.queue_row(2, "COMPLETED"),
        cluster.queue_row(104, "FAILED", 1, task=(100, 3)),
        cluster.queue_row(5, **no_files),
    )
    cluster.answer("sacct", cluster.account_row(6, "FAILED", 137), cluster.account_row(7, "FAILED", 2))
    for log in ("slurm-1.out", "slurm-2.out", "slurm-100_3.out"):
        user.write(log, steps())
    cluster.watch(runs=1, done=2, task="100_3", raw=104, salloc=5, killed=6, usage=7)
    reports = cluster.check()
    assert {name: (*outline(report), report["progress"]["step"]) for name, report in reports.items()} == {
        "runs": ("running", None, None, 30),
        "done": ("finished", None, 0, 30),
        "task": ("failed", ("critical", "exception"), 1, 30),
        "raw": ("failed", ("critical", "exception"), 1, 30),
        "salloc": ("running", None, None, None),
        "killed": ("failed", ("critical", "killed"), 137, None),
        "usage": ("failed", ("critical", "exception"), 2, None),
    }
    assert [name for name in reports if "blind" in rules(reports[name])] == []


@on(*RELEASES)
def test_what_accounting_knows(cluster, user):
    cluster.answer(
        "sacct",
        cluster.account_row("100_3", JobIDRaw="104", StdOut=f"{user.folder}/slurm-%A_%a.out", StdErr="%j.err"),
        cluster.account_row("100_[4,6-10:2%2]", "CANCELLED by 7", JobIDRaw="100", NodeList="None assigned"),
        cluster.account_row(9, "FAILED", 128),
    )
    task, raw, cancelled, absent, failed, array = ask("100_3", 104, "100_8", "100_7", 9, 100)
    logs = [f"{user.folder}/slurm-100_3.out", f"{user.folder}/104.err"] if cluster.release >= "24.05" else []
    assert (task.logs, raw.logs, raw.id) == (logs, logs, "104")
    assert (cancelled.id, cancelled.state, cancelled.started, absent.state) == ("100_8", "CANCELLED", None, "FORGOTTEN")
    assert failed.exit_code == (128 if cluster.release == "25.11" else None)
    assert "`slurm: 100_3`" in array.why


def test_a_status_is_taken_as_it_is_where_sacct_prints_it_whole(cluster):
    cluster.answer("sacct", cluster.account_row(1, "FAILED", 9))
    assert ask(1)[0].exit_code == 9


@pytest.mark.parametrize(
    ("cluster", "pattern", "name"),
    [
        ("22.05", "%x-%u-%A-%3a-%J-%s-%n-%2t-%%j-%z.log", "train-ada-100-013-104-batch-0-00-%j-%z.log"),
        ("22.05", "%40j-%9x.log", "0000000104-train.log"),
        ("22.05", "\\%j.log", "%j.log"),
        ("22.05", "%N.log", "gpu07.log"),
        ("22.05", "[a]%j-%N.log", "[[]a]104-*.log"),
        ("24.05", "%b-%r-%S.log", "%b-%r-%S.log"),
        ("24.11", "%2b-%r-%S.log", "03-%r-%S.log"),
        ("25.11", "%b-%3r-%S.log", "3-002-s0MHMAPMEVS900.log"),
    ],
    indirect=["cluster"],
)
def test_file_name_patterns(cluster, user, pattern, name):
    sluid = "s0MHMAPMEVS900" if cluster.release == "25.11" else ""
    cluster.answer("squeue", cluster.queue_row(104, task=(100, 13), out=pattern, RestartCnt="2", SLUID=sluid))
    assert ask("100_13")[0].logs == [f"{user.folder}/{name}"]


@pytest.mark.parametrize("name", ["a [b]|c", "two\nlines", "caf\udce9"])
def test_a_log_with_an_odd_name_is_followed(cluster, user, name):
    cluster.answer("squeue", cluster.queue_row(1, out="%x.log", Name=name))
    user.write(f"{name}.log", steps())
    cluster.watch(odd=1)
    for _ in range(2):
        report = cluster.check("--state", user.state)["odd"]
        assert (report["state"], rules(report), report["progress"]["step"]) == ("running", {}, 30)
    assert cluster.calls() == ["squeue", "squeue"]  # one a check


@on("22.05", "24.05", "25.11")
def test_a_percent_sign_in_the_folder_of_a_default_log(cluster, user):
    user.folder = user.folder / "top5%again"
    cluster.answer("squeue", cluster.queue_row(1))
    assert ask(1)[0].logs == [f"{user.folder}/slurm-1.out"]


def test_an_unknown_state_does_not_count_as_finished(cluster, user):
    states = {"new": "HIBERNATING", "unset": "?\udcff", "empty": "", "moved": "REVOKED", "like": "PENDING_DELETE"}
    rows = [cluster.queue_row(id, state) for id, state in enumerate([*states.values(), "EXPEDITING", "COMPLETED"], 1)]
    cluster.answer("squeue", *rows)
    cluster.answer("sacct", cluster.account_row(8, "ARCHIVED"), cluster.account_row(9, ""))
    for id in range(1, 10):
        user.write(f"slurm-{id}.out", steps(last=1000))
    cluster.watch(**{name: id for id, name in enumerate([*states, "requeued", "done", "old", "blank"], 1)})
    reports = cluster.check()
    assert verdicts(reports) == {
        **dict.fromkeys([*states, "old", "blank"], BLIND),
        "requeued": ("pending", {}),
        "done": ("finished", {}),
    }
    assert "HIBERNATING" in reports["new"]["alerts"][0]["evidence"][0]


def test_an_unreadable_row_does_not_affect_the_others(cluster, user):
    cluster.answer(
        "squeue",
        "Welcome! Maintenance is on Friday.",
        "1\x1f1\x1fN/A\x1fCOMPLETED",
        cluster.queue_row(2, Name="two\nlines\r"),
        cluster.queue_row(3, "COMPLETED", Reason="a\x1fb"),
        "4 garbage",
        cluster.queue_row(5, StartTime="soon"),
        cluster.queue_row(6, Name="caf\udce9", Reason="caf\udce9"),
    )
    cluster.answer("sacct", "7\x1fCOMPLETED", cluster.account_row(8, JobName="two\nlines"))
    for id in (2, 6):
        user.write(f"slurm-{id}.out", steps())
    cluster.watch(short=1, lines=2, long=3, garbage=4, start=5, latin=6, short_old=7, old=8)
    assert verdicts(cluster.check()) == {
        **dict.fromkeys(["short", "long", "garbage", "start", "short_old"], BLIND),
        **dict.fromkeys(["lines", "latin"], ("running", {})),
        "old": ("finished", {}),
    }


def test_a_row_without_an_id_may_be_the_missing_job(cluster):
    cluster.answer("squeue", "???\x1f???", cluster.queue_row(1))
    listed, missing = ask(1, 2)
    assert (listed.state, missing.why) == ("RUNNING", "squeue: a row of its answer cannot be read")


@pytest.mark.parametrize(
    "junk", ["", "N/A", "-2", "4294967294", "²", "1:2:3:4", "9" * 5000], ids=lambda junk: junk[:10]
)
def test_an_unreadable_field_does_not_affect_the_others(cluster, junk):
    fields = dict.fromkeys(("exit_code", "TimeLimit", "EndTime", "RestartCnt", "SubmitTime"), junk)
    cluster.answer("squeue", cluster.queue_row(1, "COMPLETED", **fields), cluster.queue_row(2, "FAILED", **fields))
    cluster.answer("sacct", cluster.account_row(3, "FAILED", ExitCode=junk, Timelimit=junk, Start=junk, End=junk))
    assert [(job.state, job.exit_code, job.limit) for job in ask(1, 2, 3)] == [
        ("COMPLETED", 0, None),
        ("FAILED", None, None),
        ("FAILED", None, None),
    ]


def test_times_in_the_default_format(cluster):
    cluster.answer("squeue", cluster.queue_row(1, StartTime="2026-01-02T03:04:05"))
    assert abs(ask(1)[0].started - 1767323045) <= 14 * 3600  # in the local zone


@pytest.mark.parametrize(
    ("successor", "expected"),
    [({"State": "HIBERNATING"}, BLIND), ({"Reason": "a\x1fb"}, BLIND), ({"Name": "other"}, ("finished", {}))],
)
def test_a_chain_has_not_ended_while_one_of_its_jobs_cannot_be_understood(cluster, user, successor, expected):
    cluster.answer("squeue", cluster.queue_row(1, "COMPLETED"), cluster.queue_row(2) | successor)
    user.write("slurm-1.out", steps())
    cluster.watch(chain="train")
    assert verdicts(cluster.check()) == {"chain": expected}


@on("22.05", "25.11")
@pytest.mark.parametrize(
    ("leader", "component", "whole"),
    [
        ("RUNNING", "CANCELLED", "RUNNING"),
        ("COMPLETED", "CANCELLED", "COMPLETED"),
        ("COMPLETED", "COMPLETING", "COMPLETING"),
        ("COMPLETED", "FAILED", "FAILED"),
        ("FAILED", "OUT_OF_MEMORY", "OUT_OF_MEMORY"),
    ],
)
def test_a_heterogeneous_job_is_one_job(cluster, user, leader, component, whole):
    cluster.answer(
        "squeue",
        cluster.queue_row(101, component, HetJobID="100", NodeList="cpu1"),
        cluster.queue_row(100, leader, HetJobID="100"),
    )
    cluster.answer(
        "sacct",
        cluster.account_row("50+0", leader, JobIDRaw="50"),
        cluster.account_row("50+1", component, JobIDRaw="51"),
    )
    job, part, old, old_part = ask(100, 101, 50, 51)
    assert (job.state, old.state, part.state, old_part.state) == (whole, whole, component, component)
    assert (job.nodes, job.logs, part.logs) == ("gpu[07-08],cpu1", [f"{user.folder}/slurm-100.out"], job.logs)
    [chain] = queries.read_allocations([queries.Query(None, "train")])
    assert (chain.id, chain.has_successor) == ("100", False)


def test_holds_that_follow_a_failure(cluster):
    holds = {
        ("PENDING", "launch failed requeued held"): True,
        ("PENDING", "launch_failed_requeued_held"): True,
        ("PENDING", "user env retrieval failed requeued held"): True,
        ("PENDING", "launch failure limit exceeded requeued held"): True,
        ("PENDING", "JobHoldMaxRequeue"): True,
        ("REQUEUE_HOLD", "job requeued in held state"): True,
        ("SPECIAL_EXIT", "JobHeldUser"): True,
        ("RESV_DEL_HOLD", "Reservation r1 was deleted"): True,
        ("PENDING", "JobHeldUser"): False,
        ("PENDING", "JobHeldAdmin"): False,
        ("EXPEDITING", "None"): False,
        ("CANCELLED", "launch failed requeued held"): False,
    }
    cluster.answer("squeue", *(cluster.queue_row(id, state, Reason=why) for id, (state, why) in enumerate(holds, 1)))
    assert {(job.state, job.reason or "None"): job.held_after_failure for job in ask(*range(1, 13))} == holds


def test_more_ids_than_fit_in_one_argument(cluster):
    ids = range(60_000_000, 60_016_000)
    cluster.answer("squeue", cluster.queue_row(ids[0]), cluster.queue_row(ids[-1]))
    cluster.answer("sacct", cluster.account_row(ids[-2]))
    first, *unknown, old, last = (job.state for job in ask(*ids))
    assert (first, set(unknown), old, last) == ("RUNNING", {"FORGOTTEN"}, "COMPLETED", "RUNNING")
