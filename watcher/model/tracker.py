"""What was read from a job's tracker, such as TensorBoard or W&B."""

from msgspec import Struct, field

from watcher.model.log import EarlierRun
from watcher.model.series import Reading


class RecordedEnd(Struct, frozen=True):
    """How the tracker says that its run ended. The job may have gone on after that."""

    evidence: str
    failed: bool = False
    exit_code: int | None = None
    hint: bool = False  # the tracker says the same after a crash


class EarlierTrackerRun(EarlierRun):
    """One of the job's own. Its `log` holds the tracker's numbers."""

    end: RecordedEnd | None = None


class TrackerReading(Reading):
    """Its numbers span the whole run at each check. The cursor only tells which points are new."""

    title: str = ""  # as in "the numbers come from W&B"
    paths: list[str] = field(default_factory=list)  # of the runs that were read
    cursors: dict[str, str] = field(default_factory=dict)  # for each of their files; `cursor` holds them all
    modified: float | None = None  # when the latest value of training was written; system metrics do not count
    lag: float = 0  # seconds for which the writer may hold values back
    leads: bool = False  # the job's log is only the tracker's copy of its output, whose numbers are rounded
    end: RecordedEnd | None = None
    notes: list[str] = field(default_factory=list)
    earlier: list[EarlierRun] = field(default_factory=list)  # a sweep's runs that no check has kept yet, in order
    label: str | None = None  # of the latest run, in a sweep
    resumes: bool = False  # it did not start from the first step
    ids: list[str] = field(default_factory=list)  # any that the latest run may have had as an earlier one
