"""Gathers what a job itself shows of where it saves: its command lines, its logs and the scripts that it runs."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.model.checkpoints import Trail
from watcher.model.mounts import SHARED, Mounts
from watcher.model.process import Process
from watcher.model.snapshot import Snapshot
from watcher.observe.checkpoints import lines
from watcher.observe.checkpoints.lines import Mention
from watcher.observe.logs.reading.block import Block
from watcher.observe.logs.reading.source import Source, opened
from watcher.support.errors import WatcherError
from watcher.support.files import read_small
from watcher.support.redact import redact

_HEAD_BYTES = 64 * 1024
_MOST_LOGS = 4
_MOST_COMMANDS = 8
_MOST_FOLDERS = 6
_MOST_SCRIPTS = 4
_LARGEST_SCRIPT = 256 * 1024
_SCRIPTS = (".py", ".sh", ".yaml", ".yml", ".json", ".toml")
_LOADS = ("load", "resum", "pretrained", "name_or_path", "init", "teacher", "#")


class Effort(Struct):
    """How much may still be read."""

    folders: int
    entries: int  # in one folder; a larger one is passed over, since its newest entry might be missed
    log_bytes: int


class Clues(Struct):
    cwd: str | None
    bases: list[str]  # what a relative path may be relative to
    commands: list[str]
    scripts: list[str] = []
    mounts: Mounts = SHARED
    folders: list[str] = []
    mentions: list[Mention] = []  # in the order of the log
    version: str | None = None  # Lightning's name for the run's folder
    is_trainers: bool = False  # the log is that of Hugging Face's Trainer

    @property
    def lead_somewhere(self) -> bool:
        return bool(self.folders or self.mentions or self.version or self.is_trainers)

    def locate(self, path: str) -> str:
        """Absolute, if it can be found or the working folder is known."""
        if self.mounts != SHARED:
            return self._locate_outside(path)
        options = [os.path.normpath(os.path.join(base, os.path.expanduser(path))) for base in self.bases]
        found = next(filter(os.path.exists, options), None)
        return found or (options[0] if self.cwd or os.path.isabs(path) else path)

    def _locate_outside(self, path: str) -> str:
        """What cannot be reached stays relative, so that it is never taken for this machine's."""
        if os.path.isabs(path):
            return self.mounts.outside(path) or path.lstrip("/")
        return os.path.normpath(os.path.join(self.cwd or "", path))

    def scripts_name(self, folder: str) -> bool:
        """Does a script or a config file of the job's spell this relative path out, other than to load from it?"""
        ways = [f"{before}{folder}{after}" for before in ("'", '"', " ", "=", "./") for after in "'\"/ \n"]
        return any(way in line for line in self._script_lines() if folder in line for way in ways)

    def _script_lines(self) -> Iterator[str]:
        for script in self.scripts:
            with suppress(OSError, WatcherError):
                text = read_small(Path(self.locate(script)), _LARGEST_SCRIPT).decode(errors="replace")
                yield from (line for line in text.splitlines(True) if not any(cue in line for cue in _LOADS))


def gather(job: Job, snapshot: Snapshot, before: Trail, log_bytes: int) -> Clues:
    clues = _of_the_process(job, snapshot, before)
    named = [folder for command in reversed(clues.commands) for folder in lines.folders_in(command)]
    for source, start in _logs(snapshot):
        named += _read_log(source, start, _first_loss_at(snapshot), log_bytes, clues)
    located = [clues.locate(folder) for folder in dict.fromkeys(named) if is_safe(folder, job)]
    clues.folders = list(dict.fromkeys(filter(os.path.isabs, (*located, *before.folders))))[:_MOST_FOLDERS]
    clues.mentions = [mention for mention in clues.mentions if is_safe(mention.path, job)]
    return clues


def _of_the_process(job: Job, snapshot: Snapshot, before: Trail) -> Clues:
    process = snapshot.process or Process(0)
    commands = list(dict.fromkeys(member.command for member in process.members))[:_MOST_COMMANDS]
    cwd, scripts = process.cwd or before.cwd, _scripts_in(commands, job) or list(before.scripts)
    if snapshot.runner and snapshot.mounts != SHARED:
        cwd = cwd or snapshot.runner.cwd
        return Clues(cwd, [cwd] if cwd else [], commands, scripts, snapshot.mounts)
    return Clues(cwd, [cwd] if cwd else _likely_bases(job, snapshot), commands, scripts)


def _scripts_in(commands: list[str], job: Job) -> list[str]:
    """A launcher's come first on a command line, and the user's last."""
    words = [word.rpartition("=")[2] for command in commands for word in command.split()]
    scripts = dict.fromkeys(word for word in words if word.endswith(_SCRIPTS) and is_safe(word, job))
    return list(scripts)[-_MOST_SCRIPTS:]


def is_safe(path: str, job: Job) -> bool:
    """To store. Once masked, a path would lead nowhere."""
    return redact(path, job.secrets) == path


def _likely_bases(job: Job, snapshot: Snapshot) -> list[str]:
    """A log is mostly in the working folder, or in its `logs`."""
    folders = [os.path.dirname(cursor.path) for cursor in snapshot.log.cursors[:1]] if snapshot.log else []
    above = [os.path.dirname(folder) for folder in folders if "log" in os.path.basename(folder).lower()]
    return list(dict.fromkeys(filter(os.path.isabs, (*above, *folders, str(job.path.parent))))) or ["/"]


def _logs(snapshot: Snapshot) -> Iterator[tuple[Source, int]]:
    """Each with the offset at which this job's text begins."""
    output = snapshot.runner.output if snapshot.runner else None
    for cursor in snapshot.log.cursors[:_MOST_LOGS] if snapshot.log else ():
        if output and output.name == cursor.path:
            from watcher.observe.logs.reading.fetched import FetchedText

            yield FetchedText(output.name, output.text, output.modified, output.start), cursor.run_start
            continue
        with suppress(OSError, WatcherError), opened(Path(cursor.path)) as source:
            yield source, cursor.run_start


def _first_loss_at(snapshot: Snapshot) -> int:
    """The saves above this offset are those of an earlier run in the log."""
    loss = snapshot.log.numbers.series.get("loss") if snapshot.log and len(snapshot.log.cursors) == 1 else None
    is_resumed = snapshot.started and snapshot.numbers.pacing.fraction_at_start
    return loss.points[0].position if loss and not is_resumed else 0


def _read_log(source: Source, start: int, first_loss: int, log_bytes: int, clues: Clues) -> list[str]:
    """Adds to the clues, and returns the folders that the run's settings name."""
    tail = Block(source, max(start, first_loss, source.size - log_bytes), source.size, max(start, first_loss), [])
    clues.mentions += lines.mentions(tail)
    clues.is_trainers = clues.is_trainers or b"'learning_rate': " in tail.data  # {'loss': 2.5, 'learning_rate': 0.1}
    _, found, rest = tail.data.rpartition(b"v_num=")  # Epoch 3: 100%|███| 40/40 [00:02<00:00, v_num=7]
    if found and (digits := rest[:10].replace(b"]", b",").partition(b",")[0]).isdigit():
        clues.version = f"version_{int(digits)}"
    settings_end = first_loss or start + _HEAD_BYTES
    return lines.folders_of(Block(source, max(start, settings_end - _HEAD_BYTES), settings_end, start, []))
