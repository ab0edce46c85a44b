"""The table of what each target gets between two ticks."""

import pytest

from watcher.events import Policy, Told, decide
from watcher.snapshot import Ending
from watcher.verdict import Alert, Verdict

LEVELS = {"!": "critical", "?": "warning", "~": "unknown"}


def verdict(words):
    """`nan! vram? -alpha failed #2`: two rules fire, one is held, and the second run has failed."""
    words = words.split()
    alerts = [Alert(word[:-1], LEVELS[word[-1]], word) for word in words if word[-1] in LEVELS]
    state = next((word for word in words if word in ("failed", "finished")), "running")
    run = next((word for word in words if word[0] == "#"), "#1")
    return Verdict(Ending(state), alerts, held={word[1:] for word in words if word[0] == "-"}, run=run)


def messages(ticks, **policy):
    told, kinds = Told(), []
    for hour, words in enumerate(ticks.split("|")):
        told, due = decide(told, verdict(words), hour * 3600, Policy(**policy))
        kinds.append(due.kind if due else ".")
    return " ".join(kinds)


@pytest.mark.parametrize(
    ("ticks", "policy", "sent"),
    [
        ("||", {}, ". . ."),
        ("|nan!|nan!||", {}, ". alert . recovery ."),
        ("nan?|nan!|nan! disk?|nan? disk?", {}, "alert alert alert ."),
        ("stall!||stall!", {}, "alert recovery alert"),
        ("alpha!|-alpha|alpha!|", {}, "alert . . recovery"),
        ("nan!|nan!|nan!|nan!|nan!", {"remind": 7200}, "alert . reminder . reminder"),
        ("disk?|disk?|disk?", {"remind": 3600}, "alert . ."),
        ("nan! disk?|failed alive!|failed alive!|failed alive!", {"remind": 3600}, "alert end . ."),
        ("|finished|finished|finished expect!", {}, ". end . alert"),
        ("failed alive!|#2|#2 failed alive!|#3 failed alive!", {}, "end . end end"),
        ("nan!|#2", {}, "alert ."),
        ("blind~|blind~||blind~|blind~|blind~|blind~|", {}, ". . . . . alert . recovery"),
        ("disk?|disk? nan!|disk?|finished", {"min_severity": "critical"}, ". alert recovery ."),
        ("config~|config~|", {"min_severity": "critical"}, "alert . recovery"),
        ("|||||finished|finished|finished", {"status_every": 7200}, ". . status . status end . ."),
        ("|", {"always": True}, "status status"),
    ],
)
def test_what_is_sent(ticks, policy, sent):
    assert messages(ticks, **policy) == sent
