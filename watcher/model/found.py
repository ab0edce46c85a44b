"""What checks have found out about where a job writes."""

from msgspec import Struct


class Found(Struct, frozen=True, omit_defaults=True):
    """It is stored, since a process takes its open files and its environment with it when it ends."""

    logs: tuple[str, ...] = ()
    trackers: tuple[str, ...] = ()  # each names one run, or one of its files
    cwd: str | None = None
    folders: tuple[str, ...] = ()  # that its command line or its environment names
    earlier: tuple[tuple[str, ...], ...] = ()  # as `trackers`, for each of a sweep's runs before the latest
    doubtful: tuple[str, ...] = ()  # runs that may be the job's, and are not read
    contested: dict[str, float] = {}  # runs that another job could have written: since when none can, or else 0
