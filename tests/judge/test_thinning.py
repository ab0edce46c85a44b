"""The copy of each series that the state file keeps."""

import json
import math

from helpers.user import steps

from watcher.judge.thinning import MOST_POINTS, keep
from watcher.model.series import Numbers, Point, Series
from watcher.state import store


def loss(first, last, nan_at=None):
    points = [Point(math.nan if step == nan_at else 1 / step, step, step) for step in range(first, last + 1)]
    return Numbers({"loss": Series("loss", points)})


def test_it_stays_bounded_and_covers_the_whole_run_evenly():
    kept = {}
    for first in range(1, 100_000, 500):
        kept = keep(loss(first, first + 499, nan_at=33_333), kept)
        assert len(kept["loss"].points) <= MOST_POINTS
    points = kept["loss"].restored().points
    assert (points[0].step, [point.step for point in points[-24:]]) == (1, list(range(99_977, 100_001)))
    assert {point.step // 5000 for point in points} == set(range(21))
    assert [point.step for point in points if math.isnan(point.value)] == [33_333]


def test_a_series_that_was_not_read_stays_and_one_that_starts_again_is_replaced():
    kept = keep(loss(1, 50), {})
    assert keep(Numbers(), kept) == kept
    assert [point.step for point in keep(loss(1, 3), kept)["loss"].points] == [1, 2, 3]


def test_the_state_file_has_the_start_of_a_log_that_was_emptied_and_is_strict_json(user):
    user.job(steps(more=" alpha=1.5"))
    user.tick()
    user.write("train.log", steps(31, 40) + "step 41/1000 loss=nan\n")
    user.tick()
    file = store.file_for(user.state, user.folder / "job.yaml")
    json.loads(file.read_text(), parse_constant=lambda word: 1 / 0)
    series = {name: kept.restored() for name, kept in store.read(file)[0].past.series.items()}
    assert (series["loss"].points[0].step, series["loss"].last.step, series["alpha"].last.value) == (1, 41, 1.5)
    assert math.isnan(series["loss"].last.value)
