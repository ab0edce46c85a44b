"""CSV files as the csv module writes them."""

import csv
import io

import pytest
from helpers.judging import fired, look
from helpers.user import rules

CELLS = [
    [0.001, 0.0001],
    'she said "no, thanks"',
    "one;two\tthree",
    "first line\nsecond, line",
    'a "quoted"\r\n\nstep 7, loss=nan\nepoch, loss\nend',
    "loss=9.5, step 3",
    "long, " * 1000,
]


def table(cell, last, nan_from, **dialect):
    file = io.StringIO()
    writer = csv.writer(file, **dialect)
    writer.writerow(["step", "note, free", "loss", "other note"])
    writer.writerows([n, cell, "nan" if n >= nan_from else 3 / n, cell] for n in range(1, last + 1))
    return file.getvalue()


@pytest.mark.parametrize("dialect", [{}, {"delimiter": ";"}, {"delimiter": "\t"}, {"quoting": csv.QUOTE_ALL}])
@pytest.mark.parametrize("cell", CELLS, ids=range(len(CELLS)))
def test_quoted_cells_neither_hide_a_nan_nor_invent_one(cell, dialect):
    healthy = look(table(cell, 300, nan_from=301, **dialect))
    assert (healthy.metrics["loss"], healthy.progress.step, fired(healthy)) == (0.01, 300, {})
    assert fired(look(table(cell, 30, nan_from=26, **dialect))) == {"nan": "critical"}


def test_a_nan_beside_a_list_is_reported(user):
    user.job(table([0.001, 0.0001], 30, nan_from=26))
    report = user.check()
    assert rules(report) == {"nan": "critical"}
    assert "step 26" in report["alerts"][0]["summary"]


@pytest.mark.parametrize("step", ["1.400", "1 400", "1\u00a0400"])
def test_thousands_are_grouped_beside_a_decimal_comma(step):
    report = look(f"step;loss\n900;0,5\n{step};0,25\n")
    assert (report.metrics["loss"], report.progress.step) == (0.25, 1400)
