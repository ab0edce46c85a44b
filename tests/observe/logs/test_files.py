"""Logs that are rotated, deleted, full of holes, or dated by another clock."""

import bz2
import gzip
import lzma
import os
import time

import pytest
from helpers.judging import read
from helpers.user import NAN, rules, steps

from watcher.observe.logs.merge import read_logs
from watcher.observe.logs.reader import Request

PACK = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


def nan_at(step):
    return f"step {step}/1000 loss=nan\n"


class Checks:
    """Reads a log again and again, with state."""

    def __init__(self, user, *pids, started=None):
        self.user, self.request, self.started, self.cursors = user, Request(pids=pids), started, []

    def new_nans(self):
        self.log = read_logs([str(self.user.log)], self.request, self.cursors, self.started, False)
        self.cursors = self.log.cursors
        points = self.log.numbers.series["loss"].points if "loss" in self.log.numbers.series else []
        return [point.step for point in points if point.new and point.value != point.value]


def write_as(process, text):
    with open(f"/proc/{process.pid}/fd/1", "a") as log:
        log.write(text)


@pytest.mark.parametrize("state", [[], ["--state", "state"]])
@pytest.mark.parametrize("new_file", [None, "", "log reopened\n"])
@pytest.mark.parametrize("new_name", [None, "train.log.1"])
def test_a_log_that_the_job_still_writes_is_read_wherever_it_went(user, state, new_file, new_name):
    process = user.job()
    assert rules(user.check(*state)) == {}
    if new_name:
        user.log.rename(new_name)
    else:
        user.log.unlink()
    if new_file is not None:
        user.write(user.log, new_file)
    write_as(process, NAN)
    assert rules(user.check(*state)) == {"nan": "critical"}


@pytest.mark.parametrize("new_name", [None, "elsewhere"])
def test_a_displaced_log_is_followed_from_check_to_check(user, new_name):
    process = user.job()
    checks = Checks(user, process.pid)
    checks.new_nans()
    user.log.rename(new_name or "deleted")
    user.write(user.log, "log reopened\n")
    if not new_name:
        os.unlink("deleted")
    for step in (31, 41):
        write_as(process, nan_at(step) + steps(step + 1, step + 9))
        assert [checks.new_nans(), checks.new_nans()] == [[step], []]
        assert (checks.log.numbers.progress.step, checks.log.notes, checks.log.rewritten) == (step + 9, [], False)


def test_another_file_that_the_job_holds_is_not_its_log(user):
    with user.write("other.log", steps() + NAN).open("a") as other:
        process = user.start(stdout=other, log=False)
    os.unlink("other.log")
    user.write(user.log, steps())
    checks = Checks(user, process.pid)
    assert [checks.new_nans(), checks.new_nans()] == [[], []]


@pytest.mark.parametrize("packing", PACK)
@pytest.mark.parametrize("names", [".4 .3 .2 .1", "-20261230 -20261231 -20270101 -20270102"])
@pytest.mark.parametrize("newest", ["", steps(61, 70)], ids=["empty", "written"])
def test_each_of_several_rotations_is_read_once(user, packing, names, newest):
    user.write(user.log, steps())
    checks = Checks(user)
    checks.new_nans()
    texts = [nan_at(1), steps() + nan_at(31), nan_at(41) + steps(42, 50), nan_at(51) + steps(52, 60)]
    for name, text in zip(names.split(), texts, strict=True):
        user.write(f"train.log{name}{packing}", PACK[packing](text.encode()))
    user.write(user.log, newest)
    assert (checks.new_nans(), checks.log.notes) == ([31, 41, 51], [])
    user.append(steps(71, 80))
    assert (checks.new_nans(), checks.log.notes) == ([], [])


@pytest.mark.parametrize(
    "left",
    [
        {},
        {"train.log.2": steps()},
        {"train.log.2": steps(), "train.log.1.zst": b"\x28\xb5\x2f\xfd"},
        {"train.log.1.gz": gzip.compress(steps().encode())[:-30]},
    ],
    ids=["truncated", "one is missing", "zstd", "damaged"],
)
def test_a_gap_that_cannot_be_read_is_noted_once(user, left):
    user.write(user.log, steps())
    checks = Checks(user)
    checks.new_nans()
    for name, content in {**left, "train.log": steps(61, 70)}.items():
        user.write(name, content)
    checks.new_nans()
    assert ["may not have been read" in note for note in checks.log.notes] == [True]
    checks.new_nans()
    assert checks.log.notes == []


def test_a_rotation_under_a_process_that_cannot_be_looked_into_is_unread_until_the_log_is_written(user):
    ended = user.job(alive=False)
    checks = Checks(user, ended.pid)
    checks.new_nans()
    user.write("train.log.1.gz", gzip.compress(user.log.read_bytes()))
    user.write(user.log, "")
    for _ in range(2):
        checks.new_nans()
        assert "empty after a rotation" in checks.log.unread[0]
    user.append(steps(31, 40))
    checks.new_nans()
    assert checks.log.unread == []


@pytest.mark.parametrize("before", ["", steps()], ids=["leading", "inside"])
@pytest.mark.parametrize(("hole", "stored"), [(2**38 + 5, False), (3_000_001, True), (100, True)])
def test_a_nan_behind_a_hole_is_new_once(user, before, hole, stored):
    user.write(user.log, before + "\0" * (hole if stored else 0))
    os.truncate(user.log, len(before) + hole)
    user.append(nan_at(31) + steps(32, 40))
    checks = Checks(user)
    assert [checks.new_nans(), checks.new_nans()] == [[31], []]
    assert (checks.log.numbers.progress.step, checks.log.notes) == (40, [])


def test_a_nan_before_a_hole_is_seen_without_state(user):
    user.job(steps() + NAN)
    os.truncate(user.log, 2**38)
    assert rules(user.check()) == {"nan": "critical"}


def test_every_nan_since_the_last_check_is_a_point_and_so_is_the_loss_before_them(user):
    user.write(user.log, steps(1, 30) + "saving a shard\n" * 50)
    checks = Checks(user)
    checks.new_nans()
    spoilt = list(range(100, 900, 40))
    for step in range(31, 1000):
        user.append((nan_at(step) if step in spoilt else steps(step, step)) + "best so far: inf\n" * 200)
    assert checks.new_nans() == spoilt
    assert [point.step for point in checks.log.numbers.series["loss"].points if not point.new][-1] == 30


def test_a_log_that_has_grown_is_read_whatever_its_date(user):
    user.write(user.log, steps() + nan_at(31))
    checks = Checks(user, started=time.time() + 3600)
    assert checks.new_nans() == []
    assert "its old content is ignored" in checks.log.notes[0]
    user.append(nan_at(1))
    assert [checks.new_nans(), checks.new_nans()] == [[1], []]
    assert (checks.log.numbers.progress.step, checks.log.notes) == (1, [])


@pytest.mark.parametrize(("mode", "wrote", "seen"), [("w", True, [31]), ("a", False, [])])
def test_a_log_that_the_job_has_written_is_read_whatever_its_date(user, mode, wrote, seen):
    user.write(user.log, steps() + nan_at(31))
    with user.log.open(mode) as log:
        log.write(steps() + nan_at(31) if wrote else "")
        log.flush()
        process = user.start(stdout=log, log=False)
    assert Checks(user, process.pid, started=time.time() + 3600).new_nans() == seen


def buffers(prefix, lines, last, spoilt, ranks=2):
    """Each rank's buffer holds so many lines."""
    return "".join(
        prefix.format(rank) + (nan_at(step) if spoilt(step, rank) else steps(step, step))
        for first in range(1, last, lines)
        for rank in range(ranks)
        for step in range(first, first + lines)
    )


@pytest.mark.parametrize("prefix", ["[rank{}]: ", "{}: ", "[default{}]:", "INFO rank={} ", ""])
@pytest.mark.parametrize(("lines", "ranks"), [(200, 2), (20, 4), (300, 3)])
def test_ranks_that_buffer_into_one_log_are_one_run(user, prefix, lines, ranks):
    user.write(user.log, buffers(prefix, lines, 600, lambda step, rank: (step, rank) == (410, 0), ranks))
    assert Checks(user).new_nans() == [410]


@pytest.mark.parametrize("prefix", ["[rank{}]: ", ""])
def test_a_lagging_rank_is_no_recovery(user, prefix):
    text = buffers(prefix, 200, 600, lambda step, _: step > 590)
    user.job("".join(text.splitlines(keepends=True)[:-100]))
    assert rules(user.check()) == {"nan": "critical"}


@pytest.mark.parametrize(("prefix", "between"), [("[rank{}]: ", ""), ("", ""), ("", "resuming\n")])
def test_a_restart_is_still_a_new_run(prefix, between):
    spoilt = buffers(prefix, 100, 100, lambda step, _: step > 90, ranks=2 if prefix else 1)
    again = "".join(prefix.format(0) + line for line in steps(51, 80).splitlines(keepends=True))
    points = read(spoilt + between + again).numbers.series["loss"].points
    assert (points[0].step, points[-1].step) == (51, 80)
