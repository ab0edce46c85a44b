"""What a metric's name means, and the results that come of a run's evaluations."""

import math

import pytest

from watcher.judge.results import results_of
from watcher.model import meanings
from watcher.model.results import Result
from watcher.model.series import Numbers, Point, Series


def evaluated(**values):
    series = {
        name: Series(name, [Point(value, at, 10 * at) for at, value in enumerate(logged, start=1)])
        for name, logged in values.items()
    }
    return Numbers(evaluations=series)


@pytest.mark.parametrize(
    ("names", "better"),
    [
        ("eval/loss Loss/test valLoss val_dice_loss valid_ppl eval_wer test_top1_error dev_rmse fid", "lower"),
        ("val_acc valacc eval_f1 metrics/mAP50(B) metrics/precision(B) val/mIoU bleu eval_rougeL", "higher"),
        ("train/rewards/mean rollout/ep_rew_mean charts/episodic_return reward eval_rewards/accuracies", "higher"),
        ("eval_entropy val_dtw eval_rewards/rejected", None),
    ],
)
def test_a_name_says_which_way_is_better(names, better):
    for name in names.split():
        assert (name, meanings.is_result(name), meanings.better(name)) == (name, True, better)


def test_training_metrics_settings_and_timings_are_no_results():
    names = (
        "loss accuracy train/acc train_bleu mean_token_accuracy eval_runtime eval/steps_per_second eval_steps "
        "test_size best_val_loss reward_std rewards/chosen rewards/accuracies reward_loss eval/epoch val value_loss"
    )
    assert [name for name in names.split() if meanings.is_result(name)] == []


def test_the_most_important_result_comes_first():
    names = ["reward", "val_loss", "test_loss", "val_acc", "val_kl_loss", "val_entropy"]
    numbers = evaluated(**{name: [1.0] for name in reversed(names)})
    assert [result.name for result in results_of(numbers)] == names


def test_the_best_is_the_first_best_finite_value_and_only_where_the_way_is_known():
    numbers = evaluated(val_loss=[math.nan, 2.0, 1.0, 1.0, 3.0], val_entropy=[1.0, 2.0])
    assert results_of(numbers) == [Result("val_loss", 3.0, 1.0, 30, better="lower"), Result("val_entropy", 2.0)]


def test_the_whole_reward_comes_before_its_parts():
    assert min(["rewards/accuracy_reward", "rewards/format_reward/mean", "reward"], key=meanings.rank) == "reward"
