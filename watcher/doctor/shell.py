"""Traps in the way that a shell script starts training."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, takewhile

from msgspec.structs import replace

from watcher.doctor import accelerate, removed, traps
from watcher.doctor.environment import Environment
from watcher.doctor.traps import Found, Trap

_LAUNCHERS = ("torchrun", "deepspeed", "accelerate", "accelerate-launch", "trl", "llamafactory-cli")
_PREFIXES = (
    "nohup",
    "setsid",
    "nice",
    "env",
    "time",
    "exec",
    "srun",
    "stdbuf",
    "sudo",
    "uv",
    "timeout",
    "conda",
    "poetry",
    "then",
    "do",
    "if",
)
_TRAINS = re.compile(r"train|finetun|distill|(?<![a-z])(?:tune|sft|dpo|grpo|ppo|main|fit)(?![a-z])|^run(?![a-z])")


def find(text: str, environment: Environment) -> Iterator[Found]:
    for line, words in _commands(text):
        for pipeline in _split(words, (";", "&&", "||", "&", "(", ")")):
            stages = [_program(stage) for stage in _split(pipeline, ("|", "|&"))]
            for position, (wrappers, command) in enumerate(stages):
                if _is_training(command):
                    readers = [later[0] for _, later in stages[position + 1 :] if later]
                    found = [*_start_traps(wrappers, readers), *_removed_flags(command, environment)]
                    if _is_captured(wrappers, command, readers, text) and "PYTHONUNBUFFERED" not in text:
                        found += _buffering_traps(command, environment)
                    yield from ((line, trap) for trap in found)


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


def _is_captured(wrappers: list[str], command: list[str], readers: list[str], text: str) -> bool:
    """On a terminal, Python flushes each line anyway."""
    redirected = any(word.startswith((">", "&>")) for word in command)
    return redirected or bool(readers) or "nohup" in wrappers or "#SBATCH" in text


def _buffering_traps(command: list[str], environment: Environment) -> Iterator[Trap]:
    if not accelerate.is_launch(command):
        if _is_buffered(command):
            yield traps.BUFFERED
    elif accelerate.runs_one_process(command, environment.gpu_count):
        yield traps.ACCELERATE_BUFFERED


def _commands(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each logical line's words, with the number of its first line."""
    number = 1
    # A here-document, from <<EOF to EOF, becomes empty lines.
    text = re.sub(
        r"""(?ms)(<<-? ?['"]?(\w+)[^\n]*)(.*?^\s*\2$)""", lambda here: here[1] + "\n" * here[3].count("\n"), text
    )
    for line in re.findall(r"(?:\\\r?\n|[^\n])*\n?", text):
        lexer = shlex.shlex(re.sub(r"\\\r?\n", " ", line), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        with suppress(ValueError):  # a quote that spans lines
            yield number, list(lexer)
        number += line.count("\n")


def _split(words: list[str], separators: tuple[str, ...]) -> list[list[str]]:
    return [list(group) for is_separator, group in groupby(words, separators.__contains__) if not is_separator]


def _program(words: list[str]) -> tuple[list[str], list[str]]:
    """The wrappers, their options and the assignments in front; then the command itself."""
    names = [word.rpartition("/")[2] if "=" not in word else word for word in words]
    at = next((at for at, name in enumerate(names) if name in _LAUNCHERS or re.fullmatch(r"python[\d.]*", name)), 0)
    if at and names[0] not in _PREFIXES and "=" not in names[0]:
        at = 0  # only an argument, as in `which python`
    return names[:at], names[at : at + 1] + words[at + 1 :]


def _is_training(command: list[str]) -> bool:
    if not command or {"--help", "-h", "--version", "env", "config"}.intersection(command[1:]):
        return False
    if accelerate.is_launch(command):
        return True
    if not re.fullmatch(r"python[\d.]*", command[0]):
        return command[0] in _LAUNCHERS
    target = next((word for word in command[1:] if not word.startswith("-")), "")
    return "-c" not in command[1:3] and bool(_TRAINS.search(target.rpartition("/")[2]) or "distributed" in target)


def _is_buffered(command: list[str]) -> bool:
    """torchrun and its kin pass -u themselves."""
    options = takewhile(lambda word: word.startswith("-"), command[1:])
    has_flag = any(re.fullmatch(r"-[A-Za-z]*u[A-Za-z]*", option) for option in options)
    return command[0].startswith("python") and not has_flag and not any("torch.distributed" in word for word in command)
