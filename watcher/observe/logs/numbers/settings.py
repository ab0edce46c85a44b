"""The length of a run, from the settings that it prints before its first step. Their text is in lower case."""

import re

_WHOLE_VALUE = r"""['"]?[ .]*(?:[:=]| (?! ))[ '"]*(\d[\d,_]{0,20})(?![.\d]{0,40}[1-9e])"""  # = 5,000, but not = 0.5
_KEY_START = r"(?:^|(?<=[^\w -])|(?<=\W )|(?<=--)|(?<=\n))"  # not the end of `warmup steps`
# total optimization steps = 5,000, "max_steps": 5000 or --steps 5000
_STEPS_SETTING = (
    rf"(?:(?<![a-z_])(?:total optimization steps|(?:max|total|num|train)[_ -](?:train(?:ing)?[_ -])?"
    rf"(?:steps|iters?|iterations|updates?))|{_KEY_START}steps){_WHOLE_VALUE}"
)
# num epochs = 3, epochs: 3 or starting training for 3 epochs
_EPOCHS_SETTING = (
    rf"(?:(?<![a-z_])(?:max|total|num|n|nb|number of|num_train)[_ -]?epochs?"
    rf"|\btrain_epochs|{_KEY_START}epochs){_WHOLE_VALUE}"
    r"|training for (\d+) epochs"
)
_MOST_DIGITS_IN_TOTAL = 15


def stated_steps(head: bytes, reached: float) -> int | None:
    return _stated_total(_STEPS_SETTING, head, reached)


def stated_epochs(head: bytes, reached: float) -> int | None:
    if b"epoch" not in head:
        return None
    return _stated_total(_EPOCHS_SETTING, head, reached)


def _stated_total(pattern: str, head: bytes, reached: float) -> int | None:
    """The last one that the run has not passed."""
    if not head:
        return None
    for found in reversed(list(re.finditer(pattern.encode(), head))):
        digits = re.sub(rb"\D", b"", found[found.lastindex or 0])
        total = int(digits[:_MOST_DIGITS_IN_TOTAL])
        if total >= max(reached, 1):
            return total
    return None
