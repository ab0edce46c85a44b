"""Text that was fetched is read as a file is."""

import math

import pytest
from helpers.judging import job_with
from helpers.user import DATA, OOM, steps
from msgspec.structs import replace

from watcher.jobfile.schema import Limit, MetricLimit
from watcher.observe.logs.merge import read_logs
from watcher.observe.logs.reader import Request, read_source
from watcher.observe.logs.reading.fetched import FetchedText

NAN = "step 31/1000 loss=nan\n"


def fetch(text, after=None, request=None, modified=100.0, **options):
    """Reads with state. `after` is the log from the fetch before."""
    source = FetchedText("pod/train", text.encode(), modified)
    return read_source(source, request or Request(), after and after.cursors[0], has_state=True, **options)


def new_nans(log):
    return [point.step for point in log.numbers.series["loss"].points if point.new and math.isnan(point.value)]


@pytest.mark.parametrize("path", sorted((DATA / "recorded").glob("*.log")), ids=lambda path: path.stem)
@pytest.mark.parametrize(("over", "has_state"), [(True, False), (False, True)])
def test_a_recorded_log_reads_the_same_from_fetched_text_as_from_its_file(path, over, has_state):
    request = Request.for_job(job_with(), over)
    from_file = read_logs([str(path)], request, [] if has_state else None, None, False)
    from_file.cursors = [replace(cursor, inode=0) for cursor in from_file.cursors]
    from_file.created = None
    fetched = FetchedText(str(path), path.read_bytes(), path.stat().st_mtime)
    assert repr(read_source(fetched, request, has_state=has_state)) == repr(from_file)  # NaN does not equal itself


def test_a_nan_between_two_fetches_is_new_once():
    first = fetch(steps())
    second = fetch(steps() + NAN + steps(32, 40), after=first)
    third = fetch(steps() + NAN + steps(32, 50), after=second)
    assert [new_nans(log) for log in (first, second, third)] == [[], [31], []]
    assert (third.numbers.progress.step, third.rewritten, third.notes) == (50, False, [])


def test_a_line_that_one_fetch_cut_short_is_read_by_the_next():
    first = fetch(steps() + NAN[:-3])
    assert [new_nans(first), new_nans(fetch(steps() + NAN, after=first))] == [[], [31]]


def test_text_that_does_not_continue_the_last_fetch_is_all_new_and_the_gap_is_noted():
    log = fetch(NAN + steps(32, 90), after=fetch(steps(1, 20)))
    assert (new_nans(log), log.rewritten) == ([31], True)
    assert ["pod/train was rotated, truncated or replaced" in note for note in log.notes] == [True]


def test_a_new_run_ignores_the_text_before_the_cursor():
    crashed = fetch(steps() + OOM)
    log = fetch(steps() + OOM + "starting\n", after=crashed, new_run=True)
    assert (crashed.failure.cause.id, log.failure, log.numbers.series) == ("gpu_oom", None, {})


def test_fetched_text_is_read_behind_a_run_of_nuls():
    assert new_nans(fetch(steps() + "\0" * 1_000_000 + NAN + "\0" * 1_000_000)) == [31]


@pytest.mark.parametrize(("above", "is_found"), [(5, True), (8, False)])
def test_a_peak_between_two_fetches_is_found_for_any_built_in_limit(above, is_found):
    request = replace(
        Request.for_job(job_with("chart: [entropy]"), over=False),
        limits=(MetricLimit("entropy", Limit(above=above), ("entropy",), built_in=True),),
    )
    lines = [f"step {step}/9000 loss=1.5 entropy={7.5 if step == 1234 else 0.5}\n" for step in range(1, 5000)]
    log = fetch("".join(lines), after=fetch("".join(lines[:100]), request=request), request=request)
    assert (1234 in [point.step for point in log.numbers.series["entropy"].points]) is is_found
