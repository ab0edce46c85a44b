"""Seeded properties of the two decoders, and of the sampling on top of them."""

import math
import os
import random
import struct
from contextlib import ExitStack

import pytest
from helpers import trackers as write

from watcher.jobfile.schema import Job
from watcher.observe.trackers import formats
from watcher.observe.trackers.event_file import EventFile
from watcher.observe.trackers.runs import Owner
from watcher.observe.trackers.streams import FileStream, TrackerQuery
from watcher.observe.trackers.wandb_file import WandbFile
from watcher.support.errors import WatcherError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 60))
BEGAN = 1.79e9
NAMES = ("train/loss", "eval/loss", "lr", "α", "a much longer name " * 9)


def random_steps(chance, count):
    def value():
        number = chance.choice([chance.uniform(-9, 9), chance.random(), 0, math.inf, math.nan])
        return struct.unpack("f", struct.pack("f", number))[0]

    return [{name: value() for name in chance.sample(NAMES, chance.randint(1, 3))} for _ in range(count)]


def filler(chance):
    return chance.choice([chance.randbytes, bytes])(chance.choice([0, 0, 9, 300, 5000, 70_000]))


def event_file(chance, steps):
    records = [write.first_event(BEGAN)]
    for step, values in enumerate(steps):
        style = chance.choice(["simple", "tensor", "double"])
        records.append(write.scalars(BEGAN + step, step, values, style))
        if chance.random() < 0.1:
            records.append(write.summary(BEGAN + step, step, write.image_value("loss picture", filler(chance)[:9000])))
    return b"".join(records)


def wandb_file(chance, steps):
    records = []
    for step, values in enumerate(steps):
        records.append(write.history(BEGAN + step, step, values, nested=chance.random() < 0.5))
        if chance.random() < 0.2:
            records.append(write.printed(filler(chance)))
    return write.wandb_file(records)


both_formats = pytest.mark.parametrize(
    ("name", "make", "reader"),
    [("events.out.tfevents.1", event_file, EventFile), ("run-1.wandb", wandb_file, WandbFile)],
)


def flat(steps):
    return [(step, name, repr(float(value))) for step, values in steps for name, value in values.items()]


def rows_in(path, reader, start=0):
    with ExitStack() as stack:
        stream = reader(path, stack)
        return list(stream.rows(start, stream.size))


def values_in(path, reader):
    return flat((row.step, row.values) for row in rows_in(path, reader))


def read(path, cursors=None):
    [[run]] = formats.runs_in(str(path)).values()
    return formats.load(run.format).read(run, TrackerQuery(Job(), Owner(), cursors or {}))


def damaged(chance, data):
    data = bytearray(data)
    for _ in range(chance.randint(1, 6)):
        at, length = chance.randrange(len(data) + 1), chance.choice([1, 1, 3, 40, 3000])
        new = chance.choice([chance.randbytes(length), bytes(length), b"\xff" * length, b"", data[:length]])
        data[at : at + chance.choice([0, length, length])] = new
    return bytes(data)


@both_formats
def test_what_was_written_is_read_from_any_place(tmp_path, name, make, reader):
    for seed in range(ROUNDS // 4):
        chance, path = random.Random(seed), tmp_path / name
        steps = random_steps(chance, 40)
        size = path.write_bytes(make(chance, steps))
        assert values_in(path, reader) == flat(enumerate(steps)), seed
        start = chance.randrange(size)
        later = [row.offset for row in rows_in(path, reader) if row.end > start]
        assert [row.offset for row in rows_in(path, reader, start)] == later, seed


@both_formats
def test_a_torn_file_gives_all_of_its_whole_records(tmp_path, name, make, reader):
    for seed in range(ROUNDS // 4):
        chance, path = random.Random(seed), tmp_path / name
        cut = chance.randrange(path.write_bytes(make(chance, random_steps(chance, 30))))
        whole = flat((row.step, row.values) for row in rows_in(path, reader) if row.end <= cut)
        os.truncate(path, cut)
        assert values_in(path, reader) == whole, seed


@both_formats
def test_any_bytes_give_no_invented_number(tmp_path, name, make, reader):
    for seed in range(ROUNDS):
        chance, path = random.Random(seed), tmp_path / name
        steps = random_steps(chance, chance.choice([2, 30]))
        path.write_bytes(damaged(chance, make(chance, steps)))
        assert set(values_in(path, reader)) <= set(flat(enumerate(steps))), seed
        try:
            loss = read(path).numbers.series.get("loss")
        except WatcherError as error:
            assert "holds none of" in str(error)
        else:
            assert not loss or repr(loss.last.value) == repr(float(steps[loss.last.step]["train/loss"])), seed


def test_any_bytes_under_a_right_checksum_raise_nothing(tmp_path):
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        values = [write.sized(5, write.scalar_value("loss", 1, chance.choice(["simple", "tensor"]))) for _ in range(9)]
        events = [
            write.event(chance.choice([BEGAN, math.nan, -1]), 2**64 - seed - 1, damaged(chance, v)) for v in values
        ]
        rows = [write.history(BEGAN, step, {"loss": {"a": 1}, "epoch": 1e999, "x": 10**400}) for step in range(9)]
        (tmp_path / "a.tfevents").write_bytes(b"".join(events))
        (tmp_path / "a.wandb").write_bytes(write.wandb_file([damaged(chance, row) for row in rows]))
        for name in ("a.tfevents", "a.wandb"):
            assert read(tmp_path / name).numbers.progress.total is None


def long_run(path, losses):
    """With an evaluation each 1,000 steps, and none in the last of them."""
    steps = [
        (step, {"loss": loss, "lr": 0.1} | ({} if step % 1000 else {"val_acc": step}))
        for step, loss in enumerate(losses)
    ]
    if path.suffix == ".wandb":
        path.write_bytes(write.wandb_file(write.history(BEGAN + step, step, values) for step, values in steps))
    else:
        path.write_bytes(b"".join(write.scalars(BEGAN + step, step, values) for step, values in steps))


@pytest.mark.parametrize("name", ["a.tfevents", "a.wandb"])
def test_a_sample_of_a_long_run_has_its_ends_its_evaluations_and_the_onset_of_nan(tmp_path, name):
    long_run(tmp_path / name, [1.0] * 3217 + [math.nan] * 2600)
    numbers = read(tmp_path / name).numbers
    points = numbers.series["loss"].points
    assert (points[0].step, points[-1].step) == (0, 5816)
    assert len(points) < 1000
    assert next(point.step for point in points if math.isnan(point.value)) == 3217
    assert [point.step for point in numbers.evaluations["val_acc"].points] == list(range(0, 6000, 1000))
    assert numbers.progress.seconds_per_step == pytest.approx(1)


@pytest.mark.parametrize("name", ["a.tfevents", "a.wandb"])
def test_one_nan_is_found_in_more_than_a_check_can_decode(tmp_path, name, monkeypatch):
    monkeypatch.setattr("watcher.observe.trackers.sampling._WORK_OF_CATCHING_UP", 500)
    long_run(tmp_path / name, [1.0] * 10)
    cursors = read(tmp_path / name).cursors
    long_run(tmp_path / name, [1.0] * 2345 + [math.nan] + [1.0] * 1500)
    points = read(tmp_path / name, cursors).numbers.series["loss"].points
    assert [(point.step, point.new) for point in points if math.isnan(point.value)] == [(2345, True)]
    assert [point.step for point in points if not point.new] == list(range(10))


def test_scalars_beside_an_image_in_one_event_are_read_without_the_image(tmp_path, monkeypatch):
    values = write.image_value("input", bytes(200_000)), write.scalar_value("loss", 0.5)
    (tmp_path / "a.tfevents").write_bytes(write.summary(BEGAN, 7, *values))
    lengths, plain_read = [], FileStream.read
    monkeypatch.setattr(FileStream, "read", lambda self, a, b: lengths.append(b - a) or plain_read(self, a, b))
    assert values_in(tmp_path / "a.tfevents", EventFile) == [(7, "loss", "0.5")]
    assert sum(lengths) < 1000


def test_the_last_loss_is_found_behind_summaries_that_repeat_its_name(tmp_path):
    summary = write.sized(3, write.sized(1, write.sized(2, b"loss") + write.sized(16, b"9")))
    records = [
        record for step in range(3) for record in [*[summary] * 3000, write.history(BEGAN, step, {"loss": step})]
    ]
    (tmp_path / "a.wandb").write_bytes(write.wandb_file(records + [summary] * 3000))
    assert [point.value for point in read(tmp_path / "a.wandb").numbers.series["loss"].points] == [0, 1, 2]
