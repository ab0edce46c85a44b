import pytest
from helpers.judging import fired, look
from helpers.user import steps

CRITICAL, WARNING = {"nan": "critical"}, {"nan": "warning"}


def trainer(*pairs):
    return "".join(
        f"{{'loss': '{loss}', 'grad_norm': '{norm}', 'epoch': '0.{at + 1}'}}\n" for at, (loss, norm) in enumerate(pairs)
    )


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


def test_limits_on_any_logged_number():
    keys = "thresholds: {metrics: {grad_norm: {above: 100}, reward: {below: 0.2, after: 200}, rewrad: {above: 1}}}"
    early = look(steps(more=" train/reward=0.1 grad_norm=5"), keys=keys)
    assert fired(early) == {}
    assert "the log shows no `rewrad`; the nearest names are train/reward" in early.notes[0]
    late = look(steps(last=200, more=" train/reward=0.1 grad_norm=500"), keys=keys)
    assert [alert.summary.split()[0] for alert in late.alerts] == ["grad_norm", "reward"]
