import random

import pytest
from helpers.judging import fired, look
from helpers.user import steps

CRITICAL, WARNING = {"nan": "critical"}, {"nan": "warning"}


def trainer(*pairs):
    return "".join(
        f"{{'loss': '{loss}', 'grad_norm': '{norm}', 'epoch': '0.{at + 1}'}}\n" for at, (loss, norm) in enumerate(pairs)
    )


def curve(values, more=""):
    return "".join(f"step {step} loss={value:.5f}{more}\n" for step, value in enumerate(values, 1))


@pytest.mark.parametrize(
    ("text", "alerts"),
    [
        (steps() + "step 31/1000 loss=nan\n", CRITICAL),
        (steps() + "step 31/1000 loss=-inf", CRITICAL),
        (steps() + "step 31/1000 loss=0.5 aux_loss=NaN\n", CRITICAL),
        (steps() + "Loss is nan, stopping training\n", CRITICAL),
        (steps(more=" α=1.0") + "step 31/1000 loss=0.5 α=nan\n", CRITICAL),
        (trainer((2, 1), (0, "nan")), CRITICAL),
        (trainer((2, 1), *[(2, "nan")] * 3), CRITICAL),
        (steps() + "step 31/1000 loss=nan\n" + steps(32, 900), WARNING),
        (steps() + "step 31/1000 loss=nan\n" + steps(), {}),
        (trainer(*[(2, "nan")] * 4), {}),
        (trainer((2, 1), (2, "nan")), {}),
        ("".join(f"[rank{rank}]: step 3100 loss=0.5 grad_norm=nan\n" for rank in range(4)), {}),
        (steps() + "NaN loss detected at step 31, skipping batch\n" + steps(32, 32), WARNING),
        (trainer((0.0, 0.3), (0.0, 0.4)), {}),
        (steps() + "nanoGPT on finance, logging_nan_inf_filter=True\n", {}),
        (steps() + "tenant-7 nan_batches=0 best_loss=inf\n", {}),
        (steps() + "OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 65536, reducing to 32768\n", {}),
        (steps() + "| bicycle | IoU nan |\n{'eval_loss': nan}\n", {}),
        (steps() + "We stop if the loss is nan or inf\n", {}),
    ],
)
def test_nan(text, alerts):
    assert fired(look(text)) == alerts


@pytest.mark.parametrize(
    ("text", "fires"),
    [
        (steps(more=" α=2.01"), True),
        (steps(more=" train/alpha: 3"), True),
        (steps() + "alpha: 2.5\n", True),
        (steps(more=" time=12ms alpha=3.0"), True),
        (steps(more=" opt=adam | gate α=3.0"), True),
        (steps() + "Saving adapter (rank=16, alpha=32.0)\n", False),
        ("{'alpha': 4.0, 'epoch': 10}\n" + steps(), False),
        (steps(more=" alpha=2.0"), False),
        (steps(last=9, more=" alpha=5.5") + steps(10, 20, more=" alpha=1.5"), False),
        (steps(more=" lora_alpha=16"), False),
        ("alpha: 32\n" + steps(), False),
        ("alpha: 4.0\n" + steps(), False),
        (steps() + "LoRA alpha: 16.0\nMixup(alpha=4.0)\nconfig: {'alpha': 8.0}\n", False),
    ],
)
def test_alpha(text, fires):
    assert fired(look(text)) == ({"alpha": "critical"} if fires else {})


def test_the_alpha_alert_names_its_series_and_its_switch():
    text = steps(more=" train/alpha=2.5")
    [alert] = look(text).alerts
    assert "train/alpha" in alert.summary
    assert "alpha: off" in alert.advice[0]
    assert fired(look(text, keys="thresholds: {alpha: off}")) == fired(look(text, keys="mute: alpha")) == {}


FALLING = [0.3 + 2 * 0.9**step for step in range(100)]


@pytest.mark.parametrize(
    ("text", "fires"),
    [
        (curve(FALLING + [9 + step % 3 for step in range(12)]), True),
        (curve(FALLING + [0.3 * 1.1**step for step in range(60)]), True),
        (curve(FALLING + [2.3026] * 60), True),
        (curve([*FALLING, 40]), False),
        (curve([*FALLING, 40, 30, 20, 9, 5, 3, *FALLING[-9:]]), False),
        (curve([1e-4 * step for step in range(1, 200)]), False),
        (curve([-1 + step / 20 for step in range(200)]), False),
        (curve(FALLING + [9 + step % 3 for step in range(12)], " reward=0.5"), False),
        (curve(FALLING) + curve(FALLING[:8]), False),
    ],
)
def test_diverged(text, fires):
    assert fired(look(text)) == ({"diverged": "warning"} if fires else {})


def test_noise_is_not_divergence():
    chance = random.Random(1)
    for _ in range(40):
        length = chance.randrange(10, 400)
        assert fired(look(curve([(0.2 + 0.97**step) * chance.lognormvariate(0, 0.5) for step in range(length)]))) == {}


def test_limits_on_any_logged_number():
    keys = "thresholds: {metrics: {grad_norm: {above: 100}, reward: {below: 0.2, after: 200}, rewrad: {above: 1}}}"
    early = look(steps(more=" train/reward=0.1 grad_norm=5"), keys=keys)
    assert fired(early) == {}
    assert "the log shows no `rewrad`; the nearest names are train/reward" in early.notes[0]
    late = look(steps(last=200, more=" train/reward=0.1 grad_norm=500"), keys=keys)
    assert [alert.summary.split()[0] for alert in late.alerts] == ["grad_norm", "reward"]
