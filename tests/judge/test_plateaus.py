import pytest
from helpers.judging import fired, look

TRAINING = [round(2 * 0.85**at, 4) for at in range(14)]
U_SHAPED = [1.9, 1.5, 1.2, 1.1, 1.15, 1.22, 1.3, 1.41, 1.5, 1.62, 1.7, 1.83, 1.9, 2.05]
IMPROVING = [round(0.5 + 0.02 * at, 2) for at in range(14)]


def epochs(total=None, first=1, **series):
    rows = list(zip(*series.values(), strict=True))
    return "".join(
        f"Epoch {at}/{total or len(rows)} - " + " - ".join(map("{}: {}".format, series, row)) + "\n"
        for at, row in enumerate(rows, first)
    )


def wobbling(level, count, by=0.005):
    return [round(level * (1 + by * (at * 7 % 5 - 2)), 4) for at in range(count)]


def noticed(text):
    report = look(text)
    assert fired(report) == {}
    assert report.status == "ok"
    return {notice.rule: notice.summary for notice in report.notices}


def test_an_evaluation_that_gets_worse_while_the_loss_falls():
    assert noticed(epochs(20, loss=TRAINING, val_loss=U_SHAPED)) == {
        "overfit": "val_loss has risen since epoch 4, to 2.05, while the training loss fell"
    }
    accuracies = [round(1 - value / 4, 3) for value in U_SHAPED]
    assert noticed(epochs(20, loss=TRAINING, val_acc=accuracies))["overfit"].startswith("val_acc has fallen since")


def test_a_loss_that_never_moves():
    assert noticed(epochs(40, loss=wobbling(2.3, 20))) == {
        "flat": "the loss has stayed at about 2.3 since the run began"
    }


QUIET = {
    "two bad evaluations": epochs(20, loss=TRAINING[:8], val_loss=[*U_SHAPED[:5], 1.12, 1.5, 1.6]),
    "an accuracy that still improves": epochs(20, loss=TRAINING, val_loss=U_SHAPED, val_acc=IMPROVING),
    "a training loss that no longer falls": epochs(20, loss=TRAINING[:3] + wobbling(1.2, 11), val_loss=U_SHAPED),
    "a warm-up": epochs(200, loss=wobbling(2.3, 20)),
    "a resumed run": epochs(100, first=60, loss=wobbling(0.4, 30)),
    "a loss that converged at once": epochs(40, loss=[2.3, *wobbling(0.4, 30)]),
    "a slow fall": epochs(40, loss=[round(2.3 - 0.002 * at, 4) for at in range(20)]),
    "a loss that is mostly noise": epochs(40, loss=wobbling(0.12, 30, by=0.2)),
    "a level loss beside a better evaluation": epochs(20, loss=wobbling(2.3, 14), val_acc=IMPROVING),
    "a policy's loss": epochs(20, loss=wobbling(2.3, 14), reward=IMPROVING),
}


@pytest.mark.parametrize("name", QUIET)
def test_look_alikes_are_not_noticed(name):
    assert noticed(QUIET[name]) == {}
