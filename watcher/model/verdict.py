"""What the rules make of a snapshot."""

from msgspec import Struct

from watcher.model.results import Result
from watcher.model.run import JobStatus
from watcher.model.series import Numbers
from watcher.model.severity import Severity, worst
from watcher.model.sweep import Run

_SUBJECT_MARK = "|"


def alert_name(rule: str, metric: str) -> str:
    """What a recovery calls an alert: `disk`, or `metric grad_norm`."""
    return f"{rule} {metric}".strip()


def alert_key(name: str, subject: str) -> str:
    """What tells one alert from another: `disk|/data`."""
    return f"{name}{_SUBJECT_MARK}{subject}"


def split_key(key: str) -> tuple[str, str]:
    """The name and the subject."""
    name, _, subject = key.partition(_SUBJECT_MARK)
    return name, subject


def is_first_format(key: str) -> bool:
    """The first release stored an alert's name alone."""
    return _SUBJECT_MARK not in key


class Traits(Struct, frozen=True):
    """How a rule's alerts are delivered."""

    patient: bool = False  # sent only once it has fired at several checks in a row
    means_unwatched: bool = False  # nothing else is judged, so every target hears of it, in any run and after the end
    shows_processes: bool = False  # its report lists the job's processes
    damps_events: bool = False  # its passing events count as swings across a limit


class Observation(Struct, kw_only=True):
    """What a rule says about one of the things that it watches."""

    subject: str = ""  # such as a GPU or a volume
    metric: str = ""  # the job file's name for it, where one rule serves several limits
    rule: str = ""  # filled in when the rule is applied

    @property
    def name(self) -> str:
        return alert_name(self.rule, self.metric)

    @property
    def key(self) -> str:
        return alert_key(self.name, self.subject)


class Cleared(Observation, kw_only=True):
    """Fresh evidence that the alert with this key does not hold. Nothing else is a recovery."""


class Alert(Observation):
    severity: Severity
    summary: str
    cause: str | None = None
    evidence: list[str] = []
    advice: list[str] = []
    events: tuple[str, ...] = ()  # for what was over before anyone looked: an id for each time that it happened
    wants_stacks: bool = False  # it is better for knowing where the job's processes are
    position: int | None = None  # where in its series NaN began, for the chart
    limit: float | None = None  # one that the rule has worked out, and needs again to judge a recovery

    @property
    def transient(self) -> bool:
        return bool(self.events)


class Notice(Observation):
    """An observation that may be intended. It changes neither the status nor the exit code."""

    summary: str
    evidence: list[str] = []
    advice: list[str] = []


class Watch(Struct, frozen=True):
    """A rule that is switched on, or one of its limits."""

    settings: str = ""  # changes when the job file changes what the rule means
    traits: Traits = Traits()


class Verdict(Struct):
    job_status: JobStatus
    alerts: list[Alert] = []  # the worst first
    notices: list[Notice] = []
    cleared: set[str] = set()  # by key
    runs: list[Run] = []  # in order, the latest included
    results: list[Result] = []  # of the latest run, the most important first
    watches: dict[str, Watch] = {}  # by name
    judged: bool = True  # false if the job file cannot be used, so that it is not known what it watches
    notes: list[str] = []
    run: str = ""
    restarts: int = 0
    time_left: float | None = None
    revived: bool = False  # the run had been taken for over, and its process has turned up
    trained: Numbers | None = None  # of the last run that trained, where a later stage did not

    @property
    def status(self) -> Severity:
        return worst(alert.severity for alert in self.alerts)

    def watch(self, name: str) -> Watch:
        return self.watches.get(name, Watch())

    def means_unwatched(self, key: str) -> bool:
        return self.watch(split_key(key)[0]).traits.means_unwatched
