import pytest
from helpers.judging import fired, look
from helpers.user import kinds

WASTED = {"not_learning": "warning"}
ORDINARY = [1.31, 1.12, 1.24, 1.05, 1.17, 1.08]
NO_UPDATE_YET = "tried to get lr value before scheduler/optimizer started stepping, returning lr=0\n"
GRPO = {"completions/mean_length": 128.0, "reward_std": 0.1}


def trainer(more=None, **series):
    rows = zip(*series.values(), strict=True)
    return "".join(
        f"{dict(zip(series, row, strict=True)) | (more or {}) | {'epoch': at / 1000}}\n"
        for at, row in enumerate(rows, 1)
    )


def episodes(rewards):
    return "".join(f"episode {at} reward: {reward} epsilon: 0.9\n" for at, reward in enumerate(rewards))


def wobbling(level, count):
    return [round(level * (1 + 0.03 * (at * 7 % 5 - 2)), 4) for at in range(count)]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (trainer(loss=ORDINARY + [0.0] * 12), "the loss dropped from 1.08 to exactly 0"),
        (trainer({"grad_norm": 1.414}, loss=[2.31] + [0.0] * 12), "the loss dropped from 2.31 to exactly 0"),
        (trainer({"grad_norm": 0.0}, loss=ORDINARY + [0.0] * 30), "the loss dropped from 1.08 to exactly 0"),
        (trainer({"grad_norm": 0.0}, loss=wobbling(2, 20)), "the gradient norm has been 0"),
        (trainer({"grad_norm": 0.0}, loss=[0.0] * 20), "the gradient norm has been 0"),
        (trainer({"grad_norm": 0.0} | GRPO, loss=[0.0] * 20, reward=[0.0] * 20), "the reward has been 0"),
        (
            trainer(GRPO, loss=[0.01] * 50, reward=wobbling(0.8, 25) + wobbling(0.05, 25)),
            "the reward collapsed from 0.8",
        ),
        (episodes(wobbling(-150, 40) + wobbling(-1300, 40)), "the reward collapsed from -1"),
        (trainer(loss=wobbling(1, 1500) + [0.0] * 1500), "the loss dropped from"),
        (trainer({"learning_rate": 1e-5}, loss=[0.0] * 20), "the loss has been exactly 0"),
        (trainer(loss=wobbling(2, 45)).replace("{", NO_UPDATE_YET + "{"), "nearly every update is skipped"),
    ],
    ids=[
        "loss",
        "loss at once",
        "loss and norm",
        "norm",
        "no labels",
        "reward",
        "collapse",
        "a game",
        "long ago",
        "always",
        "never",
    ],
)
@pytest.mark.parametrize("alive", [True, False])
def test_each_form_is_said_once_with_advice(text, said, alive):
    [alert] = [alert for alert in look(text, alive=alive).alerts if alert.rule != "alive"]
    assert (alert.rule, alert.severity) == ("not_learning", "warning")
    assert alert.summary.startswith(said)
    assert alert.advice


QUIET = {
    "too few zeros": trainer(loss=ORDINARY + [0.0] * 11),
    "a loss that fades": trainer({"grad_norm": 0.0}, loss=[0.69, 0.2, 0.04, 0.003, 0.0003, 0.0001] + [0.0] * 30),
    "a loss that fades in two decimals": trainer(loss=[0.31, 0.12, 0.05, 0.03, 0.02, 0.01, 0.01] + [0.0] * 30),
    "a loss that faded between two samples": trainer(loss=[round(2.3 * 0.8**at, 4) for at in range(3000)]),
    "one part of a reward that is 0": trainer(
        {"rewards/accuracy_reward/mean": 0.0} | GRPO, loss=[0.01] * 30, reward=wobbling(0.5, 30)
    ),
    "a robot whose first episodes grow longer": episodes([-0.1, -0.3, -0.8, -1.5, -2.4, *wobbling(-4.5, 40)]),
    "a loss too small to print": trainer({"learning_rate": 1e-5}, loss=[0.0] * 30, grad_norm=wobbling(0.01, 30)),
    "a hinge loss": trainer(loss=[0.9, 0.4, 0.0, 0.2, 0.0, 0.0, 0.0, 0.13] + [0.0] * 14),
    "GRPO": trainer({"grad_norm": 0.4} | GRPO, loss=[0.3] + [0.0] * 29, reward=wobbling(0.5, 30)),
    "a norm that is not computed": trainer({"grad_norm": 0.0}, loss=[round(3 * 0.98**at, 4) for at in range(30)]),
    "a sparse reward": episodes([0.0] * 60),
    "an agent that forgets for a while": episodes(wobbling(200, 100) + wobbling(20, 25)),
    "the first overflows": trainer(loss=wobbling(2, 20)).replace("{", NO_UPDATE_YET + "{"),
    "ranks": trainer(loss=ORDINARY) + "".join(f"[rank{rank}] step 70 loss=0.0\n" for rank in range(16)),
}


@pytest.mark.parametrize("name", QUIET)
def test_look_alikes_are_quiet(name):
    assert fired(look(QUIET[name])) == {}


@pytest.mark.parametrize(("spread", "said"), [(0.0, "every completion"), (0.1, "the rewards differ")])
def test_advice_on_a_zero_gradient_follows_the_spread_of_the_rewards(spread, said):
    text = trainer(GRPO | {"grad_norm": 0.0, "reward_std": spread}, loss=[0.0] * 20, reward=wobbling(0.7, 20))
    assert look(text).alerts[0].advice[0].startswith(said)


def test_a_frozen_loss_is_noticed_without_waiting_for_the_warm_up():
    assert [notice.rule for notice in look(trainer(loss=[0.6931] * 20)).notices] == ["flat"]
    assert look(trainer(loss=[0.6931] * 19)).notices == []


@pytest.mark.parametrize(("count", "alerts"), [(19, {}), (20, WASTED)])
def test_a_zero_reward_counts_each_line_of_one_rounded_epoch(count, alerts):
    rows = ({"loss": loss, "reward": 0.0, "epoch": 0.0} | GRPO for loss in wobbling(0.01, count))
    assert fired(look("".join(f"{row}\n" for row in rows))) == alerts


def test_a_zero_that_hides_nan_is_said_once():
    text = trainer(loss=ORDINARY + [0.0] * 20, grad_norm=[1.0] * 6 + [float("nan")] * 20)
    assert fired(look(text)) == {"nan": "critical"}


def test_it_recovers_only_when_the_loss_is_back(user):
    def sent_after(*losses):
        user.append("".join(f"step {next(steps)}/1000000 loss={loss}\n" for loss in losses))
        return [kind for kind, _ in kinds(user.tick())]

    steps = iter(range(1, 1000))
    user.job("", notify=[user.inbox_target], chart="off")
    assert sent_after(*ORDINARY, *[0.0] * 12) == ["alert"]
    assert sent_after(1.1) == []
    assert sent_after(*ORDINARY) == ["recovery"]


def detector(epochs, dfl=0):
    header = "      Epoch    GPU_mem   box_loss   cls_loss   dfl_loss  Instances       Size\n"
    bar = "640: 100%|██████████| 13/13 [00:13<00:00,  1.0it/s]"
    return "".join(f"{header}  {at}/100  6.23G  0  {90 - at}.5  {dfl}  0  {bar}\n" for at in range(1, epochs + 1))


def scores(values):
    line = "step:{} - actor/pg_loss:0.010 - response_length/mean:300.0 - critic/score/mean:{:.3f}\n"
    return "".join(line.format(*pair) for pair in enumerate(values, 1))


def episode_bar(values, redrawn=1):
    line = "Episode [1/20]:  9%|▏ | {}/100 [01:00<20:00, 60s/it, policy_loss=0, reward={}, response_length=1024]\n"
    return "".join(line.format(*pair) * redrawn for pair in enumerate(values, 1))


AT_THE_FLOOR = "[deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 1, reducing to 1\n"


@pytest.mark.parametrize(
    ("wasted", "healthy"),
    [
        (detector(3), detector(2)),
        (detector(25), detector(25, dfl=1.2)),
        (scores([0] * 22), scores([0, 0, 0.1] * 8)),
        (episode_bar([0] * 22), episode_bar([0, 0.25, 0] * 8)),
        (episode_bar([0] * 22), episode_bar([0] * 8, redrawn=3)),
        (AT_THE_FLOOR * 12, AT_THE_FLOOR * 11),
        (AT_THE_FLOOR * 12, AT_THE_FLOOR.replace(" 1", " 8192") * 12),
    ],
    ids=["boxes", "a weight of 0", "score", "bar", "redrawn bar", "floor", "a high scale"],
)
def test_a_wasted_run_is_told_from_one_that_looks_like_it(wasted, healthy):
    assert [alert.rule for alert in look(wasted).alerts] == ["not_learning"]
    assert not look(healthy).alerts
