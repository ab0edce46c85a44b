"""Where a process shows that it may keep a tracker's files."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil

from watcher.model.mounts import SHARED, Mounts
from watcher.observe.logs.reading.held import held_files

_VARIABLES = (
    *("WANDB_DIR", "MLFLOW_TRACKING_URI", "TRACKIO_DIR"),
    *("TENSORBOARD_DIR", "TENSORBOARD_LOGGING_DIR", "SB3_LOGDIR"),
)
_INPUTS = ("data", "model", "cache", "tokenizer", "resume", "load")  # in an option's name
_OUTPUTS = ("out", "log", "save", "run", "exp")  # these overrule them, as in --model_output_dir
# wandb: Run data is saved locally in /scratch/wandb/run-…
# Trackio metrics logged to: /home/me/.cache/…; Logging to ./tb/PPO_1
_SAYS_WHERE = r"(?:saved locally in|logged to:?|ogging (?:results )?to|--logdir) (?:\x1b\[[\d;]*m)*([\w./~@+=-]{1,400})"
_MOST_MENTIONS = 4
_MOST_WORDS = 200
_MOST_MEMBERS = 32


def cwd_of(pid: int, mounts: Mounts = SHARED) -> str | None:
    with suppress(psutil.Error, OSError):
        cwd = psutil.Process(pid).cwd()
        return mounts.outside(cwd) if cwd else None
    return None


def named_by(pid: int, mounts: Mounts = SHARED) -> list[str]:
    """The folders and databases in its command line and its environment."""
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        cwd = process.cwd()
        words = [*_in_environment(process.environ()), *_in_command(process.cmdline()[1:_MOST_WORDS])]
        paths = dict.fromkeys(filter(None, (mounts.outside(os.path.join(cwd, _without_scheme(w))) for w in words)))
        real = [os.path.realpath(path) for path in paths if os.path.isdir(path) or path.endswith(".db")]
        return [path for path in real if not Path(mounts.outside(cwd) or cwd).is_relative_to(path)]
    return []


def named_in(log_text: str, cwd: str, mounts: Mounts) -> list[str]:
    """The folders that trackers announce as they start. Other jobs may write there too."""
    said = list(dict.fromkeys(re.findall(_SAYS_WHERE, log_text)))[-_MOST_MENTIONS:]
    paths = (mounts.outside(path) if os.path.isabs(path) else os.path.join(cwd, path) for path in said)
    return [os.path.realpath(path) for path in paths if path]


def held_by(pids: list[int], mounts: Mounts = SHARED) -> set[Path]:
    """W&B's own file is held by a service, but the job holds `logs/debug.log` of the same run."""
    paths = (mounts.outside(str(each.path)) for each in held_files(tuple(pids[:_MOST_MEMBERS])) if not each.deleted)
    held = {Path(path) for path in paths if path}
    runs = {path.parent.parent for path in held if path.parts[-2:] == ("logs", "debug.log")}
    return held | {run / f"run-{wandb_id(run.name)}.wandb" for run in runs if "run-" in run.name}


def wandb_id(folder: str) -> str:
    """`ab12` of `offline-run-20261225_113912-ab12`."""
    return folder.partition("run-")[2].partition("-")[2]


def inner_pids(pid: int) -> set[int]:
    """A process in a container has another PID there, which is the one that it writes down."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines():
            if line.startswith("NSpid:"):  # NSpid:  48211  7
                return set(map(int, line.split()[2:]))
    return set()


def _in_environment(environment: Mapping[str, str]) -> list[str]:
    return [environment[name] for name in _VARIABLES if environment.get(name)]


def _in_command(words: list[str]) -> Iterator[str]:
    """`--logdir runs/a`, `trainer.default_root_dir=runs/a` or just `runs/a`."""
    for before, word in pairwise(["", *words]):
        option, equals, value = word.partition("=")
        if not equals:
            option, value = before if before.startswith("-") else "", word
        is_input = any(cue in option for cue in _INPUTS) and not any(cue in option for cue in _OUTPUTS)
        if value and not value.startswith("-") and not is_input:
            yield value


def _without_scheme(word: str) -> str:
    """`sqlite:///mlflow.db` is relative, and `file:///work/mlruns` is not."""
    return word.removeprefix("sqlite:///").removeprefix("file://").removeprefix("file:")
