"""How far a run is, and how fast it goes."""

import pytest
from support.judging import read
from support.user import steps


@pytest.mark.parametrize(
    ("texts", "active"),
    [
        ([""], False),
        (["loading the model\n"], False),
        ([steps()], True),
        (["loss=0.5\n"], True),
        (["model.bin:  10%|#  | 1.00G/10.0G [00:10<01:30, 100MB/s]"], True),
        (["", steps()], True),
    ],
)
def test_a_log_is_active_if_it_shows_a_step_a_loss_or_a_count(texts, active):
    assert read(*texts).pacing.active is active
