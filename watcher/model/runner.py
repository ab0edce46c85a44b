"""What a runner says about a job, in words that fit any of them."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from watcher.model.gpu import Gpu
from watcher.model.host import Ram
from watcher.model.mounts import SHARED, Mounts
from watcher.model.process import Process
from watcher.model.severity import Severity

# `untracked`: nothing but the log can tell whether the job is alive.
RunnerPhase = Literal["pending", "running", "paused", "ended", "untracked"]

NO_CAUSE = "gone"  # among a runner's advice: for an end of which nothing is known
SLOW_START, HANG = "slow start", "hang"  # likewise, for the rule `stall`. They replace the usual advice.


class Obstacle(Struct, frozen=True):
    """Why a job does not start, or go on, by itself."""

    summary: str
    advice: str
    evidence: tuple[str, ...] = ()
    cause: str | None = None
    severity: Severity = "critical"


class Transcript(Struct, frozen=True, omit_defaults=True):
    """The end of all that checks have seen through a sliding window, such as a pane or the tail of a container's log.

    It is stored, so a field may be added but never changed.
    """

    text: str = ""  # masked
    start: int = 0  # how many bytes came before it
    modified: float = 0  # when the job wrote its last line
    marks: tuple[int, ...] = ()  # short checksums of the window's last lines, which the next check looks for
    marks_at: int = 0  # how many lines were above those
    # Only for an engine's log.
    source: str = ""  # which log it is
    stamp: float = 0  # of the last piece that was read
    times: tuple[tuple[int, float], ...] = ()  # some offsets, and when the text up to each had arrived
    comes_in_bursts: bool = False  # its last lines had waited in a buffer
    skips_frames: bool = False  # as in `Output`
    frame_at: float = 0  # when the last frame of a bar arrived


class Output(Struct, frozen=True):
    """What a job has printed, where that is in no file."""

    name: str
    text: bytes
    modified: float  # when it last printed
    start: int = 0  # how many bytes came before the text, and can no longer be had
    transcript: Transcript | None = None  # for the next check, if the text was seen through a sliding window
    skips_frames: bool = False  # it has a bar only as each check saw it, or as late as an engine passed it on
    is_held_back: bool = False  # the job may have printed more than can be seen yet
    has_gap: bool = False  # more was printed than this check has read


class RunnerStatus(Struct, kw_only=True):
    phase: RunnerPhase
    id: str | None = None  # the runner's own name for the job
    reason: str = ""  # why it is pending; of a failed attempt, why it is not started again
    obstacle: Obstacle | None = None  # if the phase is `ended`, it will never start
    started: float | None = None
    ended: float | None = None
    limit: float | None = None  # seconds
    restarts: int = 0
    backs_off: bool = False  # it has failed so often that its runner waits before the next start
    failed_attempt: "RunnerStatus | None" = None  # the latest after which the runner starts it again; with an `id`

    exit_code: int | None = None
    failed: bool = False
    cause: str | None = None  # the id of a cause, if the runner knows why the job ended
    summary: str = ""  # in place of that cause's own
    remedy: list[str] = []  # in place of that cause's own advice
    evidence: str = ""  # what the runner says of the job, to quote
    advice: dict[str, list[str]] = {}  # by cause: what to do about it here, such as the flag that asks for more RAM
    time_flag: str = ""  # how to ask it for a time limit, with `{minutes}` or `{seconds}` in it
    loses_disk: bool = False  # what the job has not uploaded goes with it
    forgotten: str | None = None  # it no longer knows the job: what to say if no log stands in

    logs: list[str] = []
    output: Output | None = None  # read where there is no log file
    last_words: Output | None = None  # of the part of the job that failed first, if `output` is another's
    has_output: bool = True  # false before the start, when the logs can only be an older run's
    is_here: bool = False  # it runs on this machine, though its runner is not local
    process: Process | None = None  # where the job runs on this machine
    mounts: Mounts = SHARED
    cwd: str | None = None  # where it runs elsewhere, on a disk that this machine may share
    hosts: list[str] = []  # the machines that it runs on, if this is not one of them
    gpus: list[Gpu] = []  # there, if the runner can tell
    ram: Ram | None = None  # likewise
    unread: dict[str, str] = {}  # why it could not read the `log`, the `gpus` or the `ram`

    # Several of the runner's jobs may be one run, each resuming the one before.
    chained: bool = False
    submitted: float | None = None
    has_successor: bool = False
    failed_predecessor: "RunnerStatus | None" = None

    notes: list[str] = []
    memory: dict[str, str] = {}  # for the runner's own use: the next check finds it in `RunState.runner_memory`
    details: dict[str, Any] | None = None  # for the report's field of the runner's name

    @property
    def live(self) -> bool | None:
        return None if self.phase == "untracked" else self.phase != "ended"


class CronNeeds(Struct, frozen=True):
    """What a runner needs of the user's shell, and so what a cron entry must carry for it."""

    variables: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    credentials: tuple[str, ...] = ()  # variables that it would use, but that must not stand in a crontab
    asks_hub: bool = False  # then it needs the Hub's token and variables
    uses_env_file: bool = False  # the variables of the job's `env_file` are set while it is asked
    more: "Callable[[], CronNeeds] | None" = None  # finds those that depend on the user's settings
