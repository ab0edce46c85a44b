"""The table of what each target gets between two checks."""

import pytest

from watcher.deliver.decide import Notified, Policy, decide
from watcher.judge.rules import RULES
from watcher.model.run import JobStatus
from watcher.model.verdict import Alert, Notice, Verdict, Watch, alert_key

LEVELS = {"!": "critical", "?": "warning", "~": "unknown"}


TRAITS = {rule.id: rule.traits for rule in RULES}


def verdict(words):
    """`nan! disk:a? -alpha /ram nan@7? failed #2`

    Two alerts fire, one of them with a subject. Nothing is known of α, `ram` is muted, there was a passing NaN at
    step 7, and the second run has failed. All else has cleared. `flat*` is a notice. `=nan` stands for
    `watcher mute JOB nan`.
    """
    words = words.split()
    alerts = [alert(word) for word in words if word[-1] in LEVELS]
    notices = [Notice(word, rule=word[:-1]) for word in words if word[-1] == "*"]
    state = next((word for word in words if word in ("failed", "finished")), "running")
    run = next((word for word in words if word[0] == "#"), "#1")
    watches = {rule: Watch(traits=traits) for rule, traits in TRAITS.items() if f"/{rule}" not in words}
    known = {alert_key(rule, subject) for rule in watches if f"-{rule}" not in words for subject in ("", "a", "b")}
    cleared = known - {each.key for each in alerts if not each.transient}
    return Verdict(JobStatus(state), alerts, notices, cleared, watches=watches, run=run)


def alert(word):
    name, _, event = word[:-1].partition("@")
    rule, _, subject = name.partition(":")
    return Alert(LEVELS[word[-1]], word, events=(event,) if event else (), rule=rule, subject=subject)


def messages(checks, **policy):
    notified, kinds = Notified(), []
    for hour, words in enumerate(checks.split("|")):
        muted = frozenset(word[1:] for word in words.split() if word[0] == "=")
        notified, due = decide(notified, verdict(words), hour * 3600, Policy(muted=muted, **policy))
        kinds.append(due.kind if due else ".")
    return " ".join(kinds)


@pytest.mark.parametrize(
    ("checks", "policy", "sent"),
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
        ("nan!|/nan|/nan|nan!", {}, "alert . . alert"),
        ("disk:a?|disk:a? disk:b?|disk:b?|", {}, "alert alert recovery recovery"),
        ("nan@1?|nan@2?|nan@2?|nan@3?|nan@4?|nan@5?|", {}, "alert alert . alert alert alert ."),
        ("nan! -disk|nan@1? -nan|nan!", {}, "alert alert ."),
        ("blind:a~|blind:a~|blind:a~|blind:a~ blind:b~|blind:b~|blind:b~", {}, ". . alert . recovery alert"),
        ("ram?||ram?||ram?||ram?||||||", {}, "alert recovery alert recovery alert . . . . . . . recovery"),
        (
            "ram?||ram?||ram?||ram?|ram?|ram?|ram?|ram?|ram?|",
            {},
            "alert recovery alert recovery alert . . . . . . alert recovery",
        ),
        ("ram?||ram?|||||||ram?|", {}, "alert recovery alert recovery . . . . . alert recovery"),
        ("stall?||stall?||stall?||stall!", {}, "alert recovery alert recovery alert . alert"),
        ("alpha@1?|alpha@2?|alpha@3?|alpha@4?|alpha!", {}, "alert alert alert . alert"),
        ("nan!|nan!|failed alive!|failed alive!", {"repeats": True}, "alert alert end ."),
        ("|flat*|flat*||flat*|flat* slow*|#2 flat*", {}, ". notice . . . notice notice"),
        ("flat* nan!|flat* nan!|flat*|flat*", {}, "alert . recovery ."),
        ("flat*|flat* finished", {"min_severity": "warning"}, ". ."),
        ("finished flat*|finished flat* slow*", {}, "end ."),
        ("nan!|nan! flat*|nan! flat*", {"remind": 7200}, "alert notice reminder"),
        ("|flat*|flat*", {"status_every": 7200}, ". notice status"),
        ("flat*|flat*", {"remembers": False}, ". ."),
        ("flat*|flat*", {"repeats": True}, ". ."),
        ("nan!|=nan nan!|=nan nan!|nan!|nan!|", {"remind": 7200}, "alert . . alert . recovery"),
        ("nan!|=nan nan!|=nan||nan!", {}, "alert . . . alert"),
        ("=nan nan!|=nan nan! disk?|=nan nan!|", {}, ". alert recovery ."),
        ("=nan nan!|-nan|nan!", {}, ". . alert"),
        ("=all blind~|=all blind~|=all blind~|blind~|blind~|", {}, ". . . alert . recovery"),
        ("=all nan!|=all nan! failed alive!|nan! failed alive!", {}, ". end ."),
        ("=all|=all nan! finished", {"min_severity": "critical"}, ". end"),
        ("=all|=all nan@1?|=all|", {"status_every": 3600}, ". . . status"),
        ("=all config~|=all", {}, "alert recovery"),
        ("=flat flat*|=flat flat* slow*|flat*", {}, ". notice notice"),
    ],
)
def test_what_is_sent(checks, policy, sent):
    assert messages(checks, **policy) == sent


@pytest.mark.parametrize(("words", "kind"), [("disk:a? disk:b?", None), ("-disk", None), ("", "recovery")])
def test_an_alert_that_the_first_release_stored_is_not_sent_again(words, kind):
    _, due = decide(
        Notified("#1", {"disk": "warning", "nan": "warning"}, passed=frozenset(["nan"])), verdict(words), 0, Policy()
    )
    assert (due and due.kind) == kind


def test_a_mute_does_not_hide_a_crash_that_is_found_once_the_next_run_has_begun():
    def kind(heard_of):
        restarted = verdict("#2 alive@restart?")
        restarted.alerts[0].cause = "gpu_oom"
        _, due = decide(Notified(heard_of), restarted, 0, Policy(muted=frozenset(["all"])))
        return due and due.kind

    assert (kind("#1"), kind("#2")) == ("alert", None)
