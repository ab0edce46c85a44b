"""The job file as one typed schema. A key's annotation holds the reader that turns YAML into its value."""

import hashlib
import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from msgspec import Struct, field

from watcher.jobfile import addresses
from watcher.jobfile.readers import File, Many, Named, Off, Plugin, Scalar, Section, Switch, suggest_choice
from watcher.model.severity import Severity
from watcher.support import units
from watcher.support.redact import secrets_in
from watcher.support.secrets import in_option, in_variables

# Each runner, by its module in `observe.runners`, with the keys that choose it. A job gives at most one of them.
RUNNER_KEYS = {
    "process": ("pid", "pid_file"),
    "slurm": ("slurm", "slurm_name"),
    "container": ("container",),
    "kubernetes": ("kubernetes",),
    "hf_job": ("hf_job",),
}
LOG_ONLY = "log_only"
AUTO = "auto"

_MINUTE, _HOUR = 60, 3600
_GB = 10**9
_JOB_KEY_LENGTH = 16
_SERVICE_NAMES = {"tgram": "telegram"}  # by apprise's scheme, where that is not the name
# tgram://123:abc/456, but not tgram://$TOKEN/456: without braces, the variable has not been filled in
_APPRISE_URL = r"\w[\w+.-]*://(?!.*(?<![^/])\$[A-Z_]{3,}(?:/|$)).+"


class Capacity(Struct, frozen=True):
    """An amount of RAM or VRAM: a share of the total, or a size in bytes."""

    share: float | None = None
    size: int | None = None

    def of(self, total: int) -> float:
        if self.size is not None:
            return self.size
        return total * (self.share or 1)


def _capacity(text: str) -> Capacity:
    """Reads `95%`, `0.95` or `70GB`."""
    if text[-1].isalpha():
        return Capacity(size=units.parse_size(text))
    if re.fullmatch(r"[1-9][\d.]*", text) and text != "1.0":
        raise ValueError(f"it could mean two things: write {text}% or {text}GB")
    return Capacity(share=units.parse_share(text))


def parse_pid(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,7}", text) or not int(text):
        raise ValueError("write a process id, which is a whole number above 0")
    return int(text)


def _temperature(text: str) -> float:
    """Reads `87`, `87C` or `87 °C`."""
    return units.parse_number(re.sub(r"\s*°?\s*[Cc]$", "", text))


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"it is not a regular expression: {error}") from None
    return text


def _matching(pattern: str, fix: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(fix)
        return text

    return parse


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(suggest_choice(text, choices))
        return text.lower()

    return parse


def _rule_id(text: str) -> str:
    from watcher.judge.rules import RULE_IDS  # the one import against the flow of data: rules define their own ids

    return _one_of(*RULE_IDS)(text)


_TEXT = Scalar(str)
_NUMBER = Scalar(units.parse_number)
_DURATION = Scalar(units.parse_duration)
_CAPACITY = Off(Scalar(_capacity))
_HTTP = Off(Scalar(_matching(r"https?://\S+", "write an http:// or https:// address"), secret=True))
_URL = Scalar(_matching(_APPRISE_URL, "write an apprise URL, such as tgram://${TOKEN}/${CHAT}"), secret=True)
_SLURM_ID = Scalar(_matching(r"[1-9]\d{0,9}(_\d{1,9})?", "write a job id (4821) or an array task (4821_3)"))


class Limit(Struct, frozen=True):
    above: Annotated[float | None, _NUMBER] = None
    below: Annotated[float | None, _NUMBER] = None
    after: Annotated[int, Scalar(units.parse_count)] = 0

    def __post_init__(self) -> None:
        if self.above is None and self.below is None:
            raise ValueError("give `above`, `below` or both")


class MetricLimit(Struct, frozen=True):
    """A limit on one series: α's, which is built in, or one of `thresholds.metrics`."""

    series: str
    limit: Limit
    logged_as: tuple[str, ...]  # the names that a log may give it
    built_in: bool = False  # then a peak between two checks counts too


class Thresholds(Struct, frozen=True):
    alpha: Annotated[float | None, Off(_NUMBER)] = 2.0
    vram: Annotated[Capacity | None, _CAPACITY] = Capacity(share=0.95)
    stall: Annotated[float | None, Off(_DURATION)] = 15 * _MINUTE
    startup: Annotated[float | None, Off(_DURATION)] = 30 * _MINUTE
    temperature: Annotated[float | None, Off(Scalar(_temperature))] = 87
    disk_free: Annotated[int | None, Off(Scalar(units.parse_size))] = 2 * _GB
    ram: Annotated[Capacity | None, _CAPACITY] = Capacity(share=0.95)
    metrics: Annotated[dict[str, Limit], Off(Named(Off(Section(Limit))), when_off={})] = {}


class Names(Struct, frozen=True):
    loss: Annotated[str | None, _TEXT] = None
    alpha: Annotated[str | None, _TEXT] = None


class Patterns(Struct, frozen=True):
    finished: Annotated[str | None, Scalar(_pattern)] = None
    failed: Annotated[str | None, Scalar(_pattern)] = None


class Target(Struct, frozen=True):
    """Where messages go. Keys that are not named here are the plug-in's own options."""

    type: Annotated[str, _TEXT] = "apprise"
    url: Annotated[str | None, _URL] = None
    min_severity: Annotated[Severity, Scalar(_one_of("ok", "unknown", "warning", "critical"))] = "ok"
    options: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if self.type == "apprise" and not self.url:
            raise ValueError("give a `url`, or the `type` of a notifier plug-in")

    @property
    def label(self) -> str:
        """A name that is safe to print."""
        if self.type != "apprise" or not self.url:
            return self.type
        if "://hooks.slack.com/" in self.url:
            return "slack"
        scheme, _, _ = self.url.lower().partition("://")
        return _SERVICE_NAMES.get(scheme, scheme)

    @property
    def key(self) -> str:
        """Identifies the target in the state file. The checksum is too short to reveal the URL."""
        settings = ascii((self.url, sorted(self.options.items())))
        return f"{self.label}-{zlib.crc32(settings.encode()):08x}"


class Job(Struct, frozen=True, kw_only=True):
    name: Annotated[str, _TEXT] = "job"
    pid: Annotated[int | None, Scalar(parse_pid)] = None
    pid_file: Annotated[str | None, File()] = None
    slurm: Annotated[str | None, _SLURM_ID] = None
    slurm_name: Annotated[str | None, _TEXT] = None
    container: Annotated[str | None, Scalar(addresses.container)] = None
    kubernetes: Annotated[str | None, Scalar(addresses.kubernetes)] = None
    namespace: Annotated[str | None, Scalar(addresses.namespace)] = None
    hf_job: Annotated[str | None, Scalar(addresses.hf_job)] = None
    log: Annotated[tuple[str, ...], Many(File())] = ()
    tracker: Annotated[str | None, Off(File(or_word=AUTO))] = AUTO
    exit_file: Annotated[str | None, File()] = None
    expect: Annotated[tuple[str, ...], Many(File(or_scheme="hf://"))] = ()
    deadline: Annotated[float | None, Off(_DURATION)] = None
    gpus: Annotated[tuple[int, ...] | None, Many(Scalar(units.parse_count))] = None
    disks: Annotated[tuple[str, ...] | None, Many(File())] = None
    thresholds: Annotated[Thresholds, Section(Thresholds)] = field(default_factory=Thresholds)
    names: Annotated[Names, Section(Names)] = Names()
    patterns: Annotated[Patterns, Section(Patterns)] = Patterns()
    mute: Annotated[tuple[str, ...], Many(Scalar(_rule_id))] = ()
    notify: Annotated[tuple[Target, ...], Off(Many(Plugin(Target, "url", "apprise")), when_off=())] = ()
    remind: Annotated[float | None, Off(_DURATION)] = 4 * _HOUR
    status_every: Annotated[float | None, Off(_DURATION)] = None
    heartbeat: Annotated[str | None, _HTTP] = None
    chart: Annotated[tuple[str, ...] | bool, Switch(Many(_TEXT))] = True
    quickchart: Annotated[str | None, _HTTP] = "http://localhost:3400"
    template: Annotated[str | None, File()] = None
    env_file: Annotated[str | None, File()] = None
    launched: Annotated[bool, Switch()] = False
    log_start: Annotated[int, Scalar(units.parse_count)] = 0

    # Not keys: what the loader knows about the file.
    path: Path = Path("job.yaml")
    written: float = 0  # when the file was last changed
    environment: dict[str, str] = {}  # from env_file
    errors: tuple[str, ...] = ()  # if there are any, only the name and the targets can be relied on

    @property
    def runner(self) -> str:
        for name, keys in RUNNER_KEYS.items():
            if any(getattr(self, key) for key in keys):
                return name
        return LOG_ONLY

    @property
    def named_tracker(self) -> str | None:
        return None if self.tracker == AUTO else self.tracker

    @property
    def wanted_series(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(("loss", "alpha", "grad_norm", *self.curves, *self.thresholds.metrics)))

    @property
    def limits(self) -> list[MetricLimit]:
        limits = [MetricLimit(name, limit, (name,)) for name, limit in self.thresholds.metrics.items()]
        if self.thresholds.alpha is None:
            return limits
        names = (self.names.alpha,) if self.names.alpha else ("alpha", "α")
        return [MetricLimit("alpha", Limit(above=self.thresholds.alpha), names, built_in=True), *limits]

    @property
    def curves(self) -> tuple[str, ...]:
        """The series that the chart shows."""
        if not self.chart:
            return ()
        if self.chart is True:
            return ("loss", "alpha")
        return tuple("alpha" if name == "α" else name for name in self.chart)

    @property
    def secrets(self) -> list[str]:
        """Longest first. Parts of the job's name are left out, since every message shows the name."""
        found = set(in_variables(self.environment))
        for address in filter(None, (self.heartbeat, *(target.url for target in self.notify))):
            found.update(secrets_in(address))
        for target in self.notify:
            for name, value in target.options.items():
                found.update(in_option(name, value, os.environ))
        return sorted((secret for secret in found if secret not in self.name), key=len, reverse=True)


def job_key(path: Path) -> str:
    """Identifies a job by the resolved path of its file."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:_JOB_KEY_LENGTH]
