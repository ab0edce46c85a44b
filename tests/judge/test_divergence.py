import math
import random

import pytest
from helpers.judging import fired, look


def curve(values, more="", name="loss", every=1):
    return "".join(f"step {at * every} {name}={value:.6g}{more}\n" for at, value in enumerate(values, 1))


def wobbling(level, count):
    return [level * (1 + 0.03 * (at * 7 % 5 - 2)) for at in range(count)]


def running_mean(values):
    return [sum(values[:count]) / count for count in range(1, len(values) + 1)]


FALLING = [0.3 + 2 * 0.9**step for step in range(100)]
LANGUAGE_MODEL = [3.4 + 7.4 * 0.9**step for step in range(100)]

DIVERGED = {
    "a jump": FALLING + wobbling(9, 12),
    "a climb": FALLING + [0.3 * 1.1**step for step in range(60)],
    "a slow climb": LANGUAGE_MODEL + [3.4 + 0.07 * step for step in range(60)],
    "a dead network": FALLING + [2.3026] * 60,
    "most of the way back": LANGUAGE_MODEL + wobbling(7.3, 20),
    "from the second value": [5.1, 180, 140, 96, 71, 66, 72, 64, 69],
    "from the second value, to a constant": [0.7] + [8.059] * 9,
    "from the first values, without a jump": [2 * 1.5**step for step in range(12)],
    "an explosion in a short log": [0.85, 2.4, 63118, 1e13, 6e25],
    "an explosion late in a long run": [*wobbling(70, 3000), 8e5, 7.7e5, 7.9e5],
    "a steady climb from the start": [2.3, 2.9, 4.1, 6.8, 11.5, 19.9, 35.0, 61.2],
    "past its start in a few epochs": [1.9 + 5 * 0.75**epoch for epoch in range(14)] + [5.8, 10.1, 10.2, 10.1],
    "a negative loss that is lost": [-12.7 + 8 * 0.85**step for step in range(30)] + wobbling(22, 10),
    "through dips": [*FALLING, 9, 11, 0.4, 10, 12, 9, 0.3, 0.4, 11, 10, 12, 9, 13, 0.3],
    "to a plateau from above": [*LANGUAGE_MODEL[:20], 900, 60, 12, 9, *[8 + 0.8**step for step in range(20)]],
}
HEALTHY = {
    "one spike": curve([*FALLING, 40]),
    "a spike that heals": curve([*FALLING, 40, 30, 20, 9, 5, 3, *FALLING[-9:]]),
    "a bad batch in a running mean": curve(FALLING + running_mean([45, *wobbling(0.3, 20)])),
    "a curriculum": curve([1e-4 * step for step in range(1, 200)]),
    "a long curriculum": curve([1e-5 * step for step in range(1, 5000)]),
    "a new stage, late in a long run": curve([*wobbling(0.002, 3000), 2.3, 2.1, 2.2]),
    "two huge values": curve([*FALLING, 4e5, 9e5]),
    "a huge batch in a running mean": curve(FALLING + running_mean([45e4, *wobbling(0.3, 3)])),
    "a likelihood that falls far below zero": curve([10 - 5000 * (1 - 0.9**step) for step in range(60)]),
    "a negative loss": curve([-1 + step / 20 for step in range(200)]),
    "reinforcement learning": curve(FALLING + wobbling(9, 12), " reward=0.5"),
    "a generator": curve(FALLING + wobbling(9, 40), name="Gen loss"),
    "a new run": curve(FALLING) + curve(FALLING[:8]),
    "a new task": curve(FALLING + [value * 0.97**at for at, value in enumerate(wobbling(2.3, 20))]),
    "a restart, near zero": curve([0.002 + 2.3 * 0.9**step for step in range(100)] + wobbling(0.2, 20)),
    "cycles": curve([1.3 + math.cos(step / 4) for step in range(3 * 25 + 4)]),
    "a first value divided by the interval": curve([0.023, *wobbling(2.2, 20)], every=100),
    "a placeholder": curve([0, *wobbling(2.2, 20)]),
    "a setting above the first step": "loss: 0.1\n" + curve(wobbling(2.2, 20)),
    "a bar that keeps its value": "".join(
        f"{at}%|##| {at}/200 [00:09<04:51, 3.3it/s, loss={value:.4f}]\n" for at, value in enumerate(FALLING + [40] * 9)
    ),
}


@pytest.mark.parametrize("name", DIVERGED)
def test_a_loss_that_rises_and_stays_up(name):
    [alert] = look(curve(DIVERGED[name])).alerts
    assert (alert.rule, alert.severity) == ("diverged", "warning")
    assert "learning rate" in alert.advice[0]


@pytest.mark.parametrize("scale", [1e-6, 1e20])
@pytest.mark.parametrize("name", ["a jump", "from the second value"])
def test_the_scale_does_not_matter(name, scale):
    assert fired(look(curve([value * scale for value in DIVERGED[name]]))) == {"diverged": "warning"}


def test_any_loss_can_explode():
    text = curve([0.3, -0.2, 0.1, 0.4, 5e3, 2e8, 9e7, 4e11, 3e12, 1e12], " reward=0.5")
    assert fired(look(text)) == {"diverged": "warning"}


def test_the_loss_of_a_language_model_policy_explodes_sooner_than_that_of_a_game():
    losses = [*wobbling(0.002, 40), 0.4, 12, 310, 150, 2200, 900]
    assert fired(look(curve(losses, " reward=0.5 completion_length=200"))) == {"diverged": "warning"}
    assert fired(look(curve(losses, " reward=0.5"))) == {}


def test_a_loss_that_falls_without_bound_points_at_the_labels():
    [alert] = look(curve([-120 * step**5.5 for step in range(1, 15)])).alerts
    assert (alert.rule, alert.severity) == ("diverged", "warning")
    assert "labels" in alert.advice[0]


@pytest.mark.parametrize("name", HEALTHY)
def test_look_alikes_are_quiet(name):
    assert fired(look(HEALTHY[name])) == {}


@pytest.mark.parametrize("spread", [0.5, 1.5])
def test_noise_is_not_divergence(spread):
    chance = random.Random(1)
    for _ in range(20):
        steps = range(chance.randrange(10, 400))
        assert fired(look(curve([(0.2 + 0.97**step) * chance.lognormvariate(0, spread) for step in steps]))) == {}
