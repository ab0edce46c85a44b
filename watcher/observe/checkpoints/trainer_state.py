"""What a Trainer's checkpoint says about itself. Its keys are sorted, so the two ends of the file hold all of it."""

import json
import os
import re

from watcher.model.series import Numbers, Point
from watcher.observe.checkpoints.whole import TRAINER_STATE, ends

_END_BYTES = 16 * 1024
_BEST = r'"best_model_checkpoint": ?("(?:[^"\\]|\\.)*")'  # "best_model_checkpoint": "out/checkpoint-20"
_LOSS = r'"loss": ?(-?\d[\d.e+-]{0,30})[^{}]{0,2000}?"step": ?(\d{1,15})'  # "loss": 2.5, "step": 10
_TOTAL = r'"max_steps": ?(\d{1,15})'  # "max_steps": 200
_ROUNDING = 6e-4  # a log shows four digits, or four decimals
_FEWEST_TO_DENY = 3


def is_of_run(checkpoint: str, numbers: Numbers) -> bool | None:
    """Does it hold the losses that this run has logged? None where that cannot be told."""
    _, text = _read(checkpoint)
    total = re.search(_TOTAL, text)
    if total and numbers.progress.total and not numbers.pacing.per_epoch and int(total[1]) != numbers.progress.total:
        return False
    if "loss" not in numbers.series:
        return None
    matches = _matches(text, numbers.series["loss"].points)
    if any(matches) and 2 * sum(matches) > len(matches):
        return True
    return False if len(matches) >= _FEWEST_TO_DENY else None


def _matches(text: str, points: list[Point]) -> list[bool]:
    """For each step that both know. A step that was read from a progress bar may be off, so any point will do."""
    steps = {point.step for point in points}
    saved = [float(loss) for loss, step in re.findall(_LOSS, text) if int(step) in steps or steps == {None}]
    latest = saved[-4 * _FEWEST_TO_DENY :]
    return [any(abs(point.value - loss) <= _ROUNDING * max(abs(loss), 0.1) for point in points) for loss in latest]


def best(checkpoint: str) -> str | None:
    """The path that it gives is relative to the job's working folder, so the best is looked for beside it."""
    text, _ = _read(checkpoint)
    if not (match := re.search(_BEST, text)):
        return None
    named = os.path.normpath(json.loads(match[1]))
    beside = os.path.join(os.path.dirname(checkpoint), os.path.basename(named))
    return beside if beside.endswith(named.lstrip("./")) or not os.path.isabs(named) else named


def _read(checkpoint: str) -> tuple[str, str]:
    path = f"{checkpoint}/{TRAINER_STATE}"
    first, last = ends(path, _END_BYTES) if os.path.isfile(path) else (b"", b"")
    return first.decode(errors="replace"), last.decode(errors="replace")
