"""The time of a point, from the time stamp on its line."""

import time
from datetime import datetime, timezone

import pytest
from helpers.judging import read

HOUR = 3600
IN_UTC = datetime(2026, 12, 31, 15, 4, 5, tzinfo=timezone.utc).timestamp()
IN_LOCAL_TIME = IN_UTC - HOUR


@pytest.fixture(autouse=True)
def central_european_time():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def times(text):
    return [point.time for point in read(text).numbers.series["loss"].points]


@pytest.mark.parametrize(
    ("stamp", "expected"),
    [
        ("2026-12-31 15:04:05", IN_LOCAL_TIME),
        ("[2026/12/31 15:04:05,250][INFO]", IN_LOCAL_TIME + 0.25),
        ("12/31/2026 15:04:05 - INFO -", IN_LOCAL_TIME),
        ("31/12/2026 15:04:05", IN_LOCAL_TIME),
        ("[12/31/26 15:04:05]", IN_LOCAL_TIME),
        ("12/31/2026 03:04:05 PM", IN_LOCAL_TIME),
        ("12/31/2026 12:04:05 AM", IN_LOCAL_TIME - 15 * HOUR),
        ("01.12.2026 15:04:05", IN_LOCAL_TIME - 30 * 24 * HOUR),
        ("2026-07-31 15:04:05", IN_UTC - 153 * 24 * HOUR - 2 * HOUR),
        ("2026-12-31 15:04:05 CET", IN_LOCAL_TIME),
        ("2026-12-31T15:04:05.500000000Z", IN_UTC + 0.5),
        ("2026-12-31 15:04:05 UTC", IN_UTC),
        ("2026-12-31T15:04:05+05:30", IN_UTC - 5.5 * HOUR),
        ("2026-12-31 15:04:05 -0500", IN_UTC + 5 * HOUR),
    ],
)
def test_a_full_date_is_in_local_time_unless_it_gives_a_zone(stamp, expected):
    assert times(f"{stamp} step 5 loss=0.5\n") == [expected]


@pytest.mark.parametrize(
    "start",
    [
        "",
        "15:04:05",
        "12/31 15:04:05",
        "I1231 15:04:05.250",
        "03/04/2026 15:04:05",
        "2026-02-30 15:04:05",
        "2026-12-31 25:04:05",
        "0001-01-01 00:00:00",
        "2026-12-31 15:04:05 CST",
        "ETA: 2026-12-31 15:04:05 |",
    ],
)
def test_a_time_that_is_missing_or_in_doubt_is_left_unknown(start):
    assert times(f"{start} step 5 loss=0.5\n") == [None]


@pytest.mark.parametrize(
    "text",
    [
        '{"step": 5, "loss": 0.5, "learning_rate": 0.0001, "grad_norm": 1.25, "timestamp": "2026-12-31T15:04:05Z"}\n',
        "step,loss,time\n5,0.5,2026-12-31T15:04:05Z\n",
    ],
)
def test_a_stamp_may_end_a_record(text):
    assert times(text) == [IN_UTC]


def test_each_point_has_the_time_of_its_own_line():
    text = "2026-12-31 15:04:05 step 1 loss=0.5\nstep 2 loss=0.4\n2026-12-31 15:05:05 step 3 loss=0.3\n"
    assert times(text) == [IN_LOCAL_TIME, None, IN_LOCAL_TIME + 60]
