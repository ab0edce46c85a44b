"""What a state file holds, what it is called, and how it is read."""

import json
import os
import re
from pathlib import Path

import msgspec
from msgspec import Struct, field

from watcher.deliver.outbox import Outbox
from watcher.jobfile.schema import job_key
from watcher.model.run import RunState
from watcher.state.journal import Journal
from watcher.support import files
from watcher.support.errors import WatcherError, describe

VERSION = 1
_LARGEST_BYTES = 16 * 2**20
_LONGEST_STEM = 40
_ID_DIGITS = 6
_FILE_NAME = r".*-[0-9a-f]{16}\.json"  # sft-9f86d081884c7d65.json


class JobState(Struct):
    version: int = VERSION
    job: str = ""
    past: RunState = field(default_factory=RunState)
    outboxes: dict[str, Outbox] = {}
    checked_at: float | None = field(default=None, name="ticked_at")
    skips: int = 0  # checks in a row that ran out of time before they came to this job
    saves: int = 0  # tells the later of the file and its spare copy, whatever the clock says
    silent: bool = False  # --auto has found it, and it has shown no training, so nothing is said of it
    journal: Journal = field(default_factory=Journal)

    @property
    def undelivered(self) -> int:
        return sum(len(outbox.pending) for outbox in self.outboxes.values())


class _Versioned(Struct):
    version: int


def default_folder() -> Path:
    return files.absolute(os.environ.get("XDG_STATE_HOME") or "~/.local/state") / "watcher"


def file_for(folder: Path, job_path: Path) -> Path:
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", job_path.stem)[:_LONGEST_STEM]
    return folder / f"{stem}-{job_key(job_path)}.json"


def state_files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if re.fullmatch(_FILE_NAME, path.name)) if folder.is_dir() else []


def job_id(name: str, state_file: Path) -> str:
    """`sft:3fa2c1` tells a job from others of its name. Only the digits count, and a shell needs no quotes for it."""
    word = re.sub(r"[^\w.-]+", "-", name)[:_LONGEST_STEM].strip("-") or "job"
    return f"{word}:{state_file.stem.rpartition('-')[2][:_ID_DIGITS]}"


def command_line(words: list[str], state_file: Path) -> str:
    """A command of ours that finds this state file, for a message."""
    import shlex  # a healthy check does not load it

    folder = [] if state_file.parent == default_folder() else ["--state", str(state_file.parent)]
    return shlex.join(["watcher", *words, *folder])


def encode(state: JobState) -> bytes:
    try:
        return msgspec.json.encode(state)
    except UnicodeEncodeError:  # a path that is not UTF-8, which only the standard library can escape
        return json.dumps(msgspec.to_builtins(state)).encode()


def read(path: Path) -> tuple[JobState, str | None]:
    """The state, or an empty one and the reason."""
    try:
        stored = json.loads(files.read_small(path, _LARGEST_BYTES))
        if (version := msgspec.convert(stored, _Versioned).version) != VERSION:
            return JobState(), f"{path} is of version {version}, and this watcher knows {VERSION}"
        return msgspec.convert(stored, JobState), None
    except (FileNotFoundError, NotADirectoryError):
        return JobState(), None
    except (OSError, WatcherError) as error:
        return JobState(), describe(error)
    except (ValueError, msgspec.ValidationError, RecursionError):
        return JobState(), f"{path} is damaged"
