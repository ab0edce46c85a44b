"""Why training jobs die, and what to try.

This file has the types. `catalogue` gathers the entries from a file for each family, and a healthy check loads none
of those.
"""

from enum import IntEnum
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

if TYPE_CHECKING:
    from watcher.model.facts import Fact


class Depth(IntEnum):
    """How far an error is from the real cause. Of several errors, the lowest is reported."""

    ROOT = 0  # the job's own error
    OUTSIDE = 1  # the scheduler or the kernel says why it ended the job
    SIGNAL = 2  # someone ended it, and the line does not say who
    SYMPTOM = 3  # usually follows another rank's death
    WRAPPER = 4  # a launcher's summary


class Tip(Struct, frozen=True):
    """A piece of advice, and when it applies. In its text, `{checkpoint}` stands for the value of that fact."""

    text: str
    when: "Fact | tuple[Fact, ...]" = ()  # all of these must hold
    unless: "Fact | tuple[Fact, ...]" = ()  # none of these may


Tips = tuple[Tip | str, ...]  # the best first; plain text always applies


class Cause(Struct, frozen=True, eq=False):
    id: str  # the report's `cause`; several entries may share one
    summary: str  # if it is empty, the error's own line is shown
    fragments: tuple[str, ...]  # one must be in the line; in lower case, with … for any text and \n for either end
    advice: Tips
    examples: tuple[str, ...]  # lines that must match this entry
    look_alikes: tuple[str, ...] = ()  # lines that must not
    unless: tuple[str, ...] = ()  # a line that holds one of these does not match
    pattern: str = ""  # the line, in lower case, must match this too
    within: tuple[str, ...] = ()  # one of these must be in the traceback
    # Outside a traceback, the line is ignored (""), may have ended the job ("hint"), or has ended it ("fatal").
    alone: Literal["", "hint", "fatal"] = ""
    depth: Depth = Depth.ROOT
    signal: str | None = None
    general: bool = False  # the entry that `by_id` gives, when an exit status or a runner names the cause
    misleads: bool = False  # what the error itself says to do is rarely the fix, so it is not repeated


ANY_TEXT = "…"  # in a fragment

NAMED_BY_THE_ERROR = (
    Tip(
        "{library} objects to {named_setting}: check how it is set",
        when=("library", "named_setting"),
        unless="instructed",
    ),
    Tip(
        "{library} could not use {named_file}: see that it is there, whole, and of the right format",
        when=("library", "named_file"),
        unless="instructed",
    ),
)

# An error that no entry matches.
EXCEPTION = Cause(
    "exception",
    "",
    fragments=(),
    advice=(
        Tip("start at the line of your own code that the traceback names", when="own_code"),
        *NAMED_BY_THE_ERROR,
        Tip("a data-loader worker failed: find the sample that it was reading, with num_workers=0", when="in_worker"),
        Tip("it failed while saving: distrust that checkpoint, and try saving only the weights", when="saving"),
        Tip("it failed while evaluating: try the evaluation alone, on a few samples", when="evaluating"),
        Tip(
            "it failed while preparing the data: print a few rows, and compare them with the format", when="tokenising"
        ),
        Tip("upgrade unsloth and unsloth_zoo together", when=("unsloth", "library"), unless="instructed"),
        Tip(
            "{library} raised it: check the settings and the data that it was given",
            when="library",
            unless=("instructed", "named_setting", "named_file"),
        ),
        Tip(
            "if those are right, try another release of {library}: the one that the script pins, or the newest",
            when="library",
            unless="instructed",
        ),
        Tip("read the last lines of its log", unless=("own_code", "library", "instructed")),
        Tip("once it is fixed, resume from {checkpoint}", when="checkpoint"),
    ),
    examples=(),
    general=True,
)


def by_id(name: str, signal: str | None = None) -> Cause:
    """The most general entry for a cause that is known from outside the log."""
    from watcher.model.causes.catalogue import CAUSES

    general = (cause for cause in (*CAUSES, EXCEPTION) if cause.general and cause.id == name)
    return next(cause for cause in general if signal in (None, cause.signal))
