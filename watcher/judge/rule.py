"""What a rule is."""

from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.judge.context import RuleContext
from watcher.model.verdict import Alert, Cleared, Notice, Traits

Findings = Iterator[Alert | Notice | Cleared]
Check = Callable[[RuleContext], Findings]

# What the job file sets for a rule. The key is empty unless the rule has a limit for each of several metrics.
Settings = Callable[[Job], Mapping[str, object]]


class Rule(Struct, frozen=True):
    """A pure function that yields an Alert for what is wrong, and a Cleared for what it has just seen to be right.

    Where it cannot tell, it yields neither, and an alert that was sent stays open.
    """

    id: str
    check: Check
    settings: Settings
    traits: Traits


def setting(read: Callable[[Job], object]) -> Settings:
    """For a rule with one setting. An alert that stops because its setting was changed has not recovered."""
    return lambda job: {"": read(job)}


_NO_SETTINGS = setting(lambda _job: None)
_NO_TRAITS = Traits()


def rule(settings: Settings = _NO_SETTINGS, traits: Traits = _NO_TRAITS) -> Callable[[Check], Rule]:
    """Defines a rule. Its id is the function's name."""
    return lambda check: Rule(check.__name__, check, settings, traits)
