"""Tells a log that follows the loss from one that only sums its runs up, so that a tracker has the curve."""

from watcher.model.log import Log
from watcher.model.series import Numbers

_MOST_POINTS = 2  # Lightning prints its bar once, as the job ends
_WANDBS_OWN = "wandb: "  # wandb:     loss 0.05


def logs_a_loss(log: Log | None) -> bool:
    """Of its own, and not only in what W&B prints as each of its runs ends."""
    return log is not None and "loss" in log.numbers.series and not is_wandbs_summary(log.numbers)


def is_wandbs_summary(numbers: Numbers) -> bool:
    loss = numbers.series.get("loss")
    return loss is not None and all(_WANDBS_OWN in point.line for point in loss.points)


def has_a_curve(numbers: Numbers) -> bool:
    loss = numbers.series.get("loss")
    return loss is not None and len(loss.points) > _MOST_POINTS and not is_wandbs_summary(numbers)
