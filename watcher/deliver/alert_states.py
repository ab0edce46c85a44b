"""Follows each alert from check to check, as one target knows it. Pure."""

from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from watcher.model.severity import RANK, Severity

SWINGS = 3  # an alert that starts this often, with no steady stretch between, is swinging
STEADY_CHECKS = 6


class Change(Enum):
    NONE = auto()
    WAITING = auto()  # it fires, but has not done so for long enough to be sent
    STARTED = auto()  # or got worse
    RESOLVED = auto()


class Track(Struct, frozen=True, omit_defaults=True):
    """The recent course of one alert."""

    settings: str = ""  # of its rule, when it last fired
    firing: bool = False
    streak: int = 0  # checks in a row at which it fired, or was clear
    starts: int = 0  # since it was last steady
    withheld: bool = False  # it has cleared while swinging, and that was not sent

    @property
    def swinging(self) -> bool:
        return self.starts >= SWINGS


def on_firing(
    track: Track, severity: Severity, notified: Severity | None, patience: int, steady: int
) -> tuple[Track, Change]:
    """`notified` is the severity that the target has last heard, if it has the alert as open."""
    track = replace(track, firing=True, streak=track.streak + 1 if track.firing else 1)
    if notified is None and track.streak < patience:
        return track, Change.WAITING
    if notified is None:
        return replace(track, starts=track.starts + 1), Change.STARTED
    if RANK[severity] > RANK[notified]:
        return track, Change.STARTED
    if track.streak >= steady:
        # After swings that were not sent, the target does not know that it has settled on the bad side.
        return replace(track, starts=1, withheld=False), Change.STARTED if track.withheld else Change.NONE
    return track, Change.NONE


def on_cleared(track: Track, is_open: bool, steady: int) -> tuple[Track | None, Change]:
    """Once it has been clear for long enough, there is nothing left to follow."""
    track = replace(track, firing=False, streak=1 if track.firing else track.streak + 1)
    resolved = Change.RESOLVED if is_open else Change.NONE
    if track.streak >= steady or not track.starts:
        return None, resolved
    if track.swinging:
        return replace(track, withheld=is_open), Change.NONE
    return track, resolved


def on_passing_swing(track: Track) -> tuple[Track, Change]:
    """For a value that crossed its limit and came back between two checks."""
    change = Change.NONE if track.swinging else Change.STARTED
    return replace(track, firing=False, streak=0, starts=track.starts + 1), change
