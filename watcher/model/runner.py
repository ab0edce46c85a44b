"""What a runner says about a job, in words that fit any of them."""

from typing import Any, Literal

from msgspec import Struct

from watcher.model.process import Process

# `untracked`: nothing but the log can tell whether the job is alive.
RunnerPhase = Literal["pending", "running", "paused", "ended", "untracked"]


class Obstacle(Struct, frozen=True):
    """Why a job does not start by itself."""

    summary: str
    advice: str
    evidence: tuple[str, ...] = ()


class Transcript(Struct, frozen=True, omit_defaults=True):
    """The end of all that checks have seen through a sliding window, such as a pane or the tail of a container's log.

    It is stored, so a field may be added but never changed.
    """

    text: str = ""  # masked
    start: int = 0  # how many bytes came before it
    modified: float = 0  # when the job wrote its last line
    marks: tuple[int, ...] = ()  # short checksums of the window's last lines, which the next check looks for
    marks_at: int = 0  # how many lines were above those


class Output(Struct, frozen=True):
    """What a job has printed, where that is in no file."""

    name: str
    text: bytes
    modified: float  # when it last printed
    start: int = 0  # how many bytes came before the text, and can no longer be had
    transcript: Transcript | None = None  # for the next check, if the text was seen through a sliding window
    skips_frames: bool = False  # it has a bar only as each check saw it


class RunnerStatus(Struct, kw_only=True):
    phase: RunnerPhase
    id: str | None = None  # the runner's own name for the job
    reason: str = ""  # why it is pending
    obstacle: Obstacle | None = None  # if the phase is `ended`, it will never start
    started: float | None = None
    ended: float | None = None
    limit: float | None = None  # seconds
    restarts: int = 0

    exit_code: int | None = None
    failed: bool = False
    cause: str | None = None  # the id of a cause, if the runner knows why the job ended
    evidence: str = ""  # what the runner says of the job, to quote
    forgotten: str | None = None  # it no longer knows the job: what to say if no log stands in

    logs: list[str] = []
    output: Output | None = None  # read where there is no log file
    has_output: bool = True  # false before the start, when the logs can only be an older run's
    process: Process | None = None  # where the job runs on this machine
    cwd: str | None = None  # where it runs elsewhere, on a disk that this machine may share
    hosts: list[str] = []  # the machines that it runs on, if this is not one of them

    # Several of the runner's jobs may be one run, each resuming the one before.
    chained: bool = False
    submitted: float | None = None
    has_successor: bool = False
    failed_predecessor: "RunnerStatus | None" = None

    notes: list[str] = []
    details: dict[str, Any] | None = None  # for the report's field of the runner's name

    @property
    def live(self) -> bool | None:
        return None if self.phase == "untracked" else self.phase != "ended"


class CronNeeds(Struct, frozen=True):
    """What a runner needs of the user's shell, and so what a cron entry must carry for it."""

    variables: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    credentials: tuple[str, ...] = ()  # variables that it would use, but that must not stand in a crontab
