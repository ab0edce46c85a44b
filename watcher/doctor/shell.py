"""Traps in the way that a shell script starts training."""

import os
import re
from collections.abc import Iterator
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from watcher.doctor import accelerate, removed, shell_syntax, traps
from watcher.doctor.environment import Environment
from watcher.doctor.traps import Trap, TrapAtLine

_LAUNCHERS = ("torchrun", "deepspeed", "accelerate", "accelerate-launch", "trl", "llamafactory-cli")
_WRAPPERS = ("nohup", "setsid", "nice", "env", "time", "exec", "srun", "stdbuf", "sudo", "timeout")
_PACKAGE_MANAGERS = ("uv", "conda", "poetry")  # uv run python train.py
_KEYWORDS = ("then", "do", "if")
_NOT_A_RUN = {"--help", "-h", "--version", "env", "config"}  # accelerate config
_PYTHON = r"python[\d.]*"  # python or python3.11
_UNBUFFERED_FLAG = r"-[A-Za-z]*u[A-Za-z]*"  # -u or -Bu
# train.py, finetune_llama.py, sft.py or run_glue.py, but not profit.py
_TRAINING_SCRIPT = r"train|finetun|distill|(?<![a-z])(?:tune|sft|dpo|grpo|ppo|main|fit)(?![a-z])|^run(?![a-z])"


class _Stage(Struct):
    """One command of a pipeline."""

    wrappers: list[str]  # the words in front of the program: nohup, its options, or A=1
    command: list[str]  # the program, without its folder, and its arguments


def find(text: str, environment: Environment) -> Iterator[TrapAtLine]:
    for line, commands in shell_syntax.pipelines(text):
        for trap in _pipeline_traps([_stage(words) for words in commands], text, environment):
            yield line, trap


def _pipeline_traps(stages: list[_Stage], text: str, environment: Environment) -> Iterator[Trap]:
    for position, stage in enumerate(stages):
        if not _is_training(stage.command):
            continue
        readers = [later.command[0] for later in stages[position + 1 :]]
        yield from _start_traps(stage.wrappers, readers)
        yield from _removed_flags(stage.command, environment)
        if _is_captured(stage, readers, text) and "PYTHONUNBUFFERED" not in text:
            yield from _buffering_traps(stage.command, environment)


def _start_traps(wrappers: list[str], readers: list[str]) -> Iterator[Trap]:
    if "head" in readers:
        yield traps.PIPED_TO_HEAD
    if "tee" in readers:
        yield traps.PIPED_TO_TEE
    if "nohup" in wrappers and "setsid" not in wrappers:
        yield traps.NOHUP
    if "nice" in wrappers:
        yield traps.NICE


def _removed_flags(command: list[str], environment: Environment) -> list[Trap]:
    """Only a warning, since the script may define such a flag itself."""
    if not any(re.match(r"--evaluation[_-]strategy(?:=|$)", word) for word in command):
        return []
    return [replace(trap, severity="warning") for trap in removed.EVALUATION_STRATEGY.traps(environment)]


def _is_captured(stage: _Stage, readers: list[str], text: str) -> bool:
    """Does the output go to a file or a pipe? On a terminal, Python flushes each line anyway."""
    redirected = any(word.startswith((">", "&>")) for word in stage.command)
    return redirected or bool(readers) or "nohup" in stage.wrappers or "#SBATCH" in text


def _buffering_traps(command: list[str], environment: Environment) -> Iterator[Trap]:
    if not accelerate.is_launch(command):
        if _is_buffered(command):
            yield traps.BUFFERED
    elif accelerate.runs_one_process(command, environment.gpu_count):
        yield traps.ACCELERATE_BUFFERED


def _stage(words: list[str]) -> _Stage:
    names = [_without_folder(word) for word in words]
    start = _program_position(names)
    return _Stage(wrappers=names[:start], command=[names[start], *words[start + 1 :]])


def _without_folder(word: str) -> str:
    if "=" in word:  # DATA=/mnt/data
        return word
    return os.path.basename(word)


def _program_position(names: list[str]) -> int:
    """Where Python or a launcher is, behind any wrappers. In `which python`, it is only an argument."""
    first = names[0]
    if first not in (*_WRAPPERS, *_PACKAGE_MANAGERS, *_KEYWORDS) and "=" not in first:
        return 0
    for position, name in enumerate(names):
        if name in _LAUNCHERS or re.fullmatch(_PYTHON, name):
            return position
    return 0


def _is_training(command: list[str]) -> bool:
    program, *arguments = command
    if _NOT_A_RUN.intersection(arguments):
        return False
    if accelerate.is_launch(command) or program in _LAUNCHERS:
        return True
    return bool(re.fullmatch(_PYTHON, program)) and _python_trains(arguments)


def _python_trains(arguments: list[str]) -> bool:
    if "-c" in arguments[:2]:  # python -c CODE, or python -u -c CODE
        return False
    script = next((word for word in arguments if not word.startswith("-")), "")
    return bool(re.search(_TRAINING_SCRIPT, os.path.basename(script))) or "distributed" in script


def _is_buffered(command: list[str]) -> bool:
    """Launchers such as torchrun pass -u themselves."""
    program, *arguments = command
    if not program.startswith("python") or any("torch.distributed" in word for word in command):
        return False
    options = takewhile(lambda word: word.startswith("-"), arguments)
    return not any(re.fullmatch(_UNBUFFERED_FLAG, option) for option in options)
