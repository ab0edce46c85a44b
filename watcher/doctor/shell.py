"""Traps in the way that a shell script starts training."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, takewhile

from watcher.doctor import traps
from watcher.doctor.traps import Found

_LAUNCHERS = ("torchrun", "deepspeed", "accelerate", "trl", "llamafactory-cli")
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


def find(text: str) -> Iterator[Found]:
    unbuffered = "PYTHONUNBUFFERED" in text
    for line, words in _commands(text):
        for pipeline in _split(words, (";", "&&", "||", "&", "(", ")")):
            stages = [_program(stage) for stage in _split(pipeline, ("|", "|&"))]
            for index, (before, command) in enumerate(stages):
                if not _is_training(command):
                    continue
                later = [after[0] for _, after in stages[index + 1 :] if after]
                captured = later or "nohup" in before or any(word.startswith((">", "&>")) for word in command)
                checks = {
                    traps.PIPED_TO_HEAD: "head" in later,
                    traps.PIPED_TO_TEE: "tee" in later,
                    traps.NOHUP: "nohup" in before and "setsid" not in before,
                    traps.NICE: "nice" in before,
                    # On a terminal, Python flushes each line anyway.
                    traps.BUFFERED: (captured or "#SBATCH" in text) and _is_buffered(command) and not unbuffered,
                }
                yield from ((line, trap) for trap, found in checks.items() if found)


def _commands(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each logical line's words, with the number of its first line."""
    number = 1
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
    if not re.fullmatch(r"python[\d.]*", command[0]):
        return command[0] in _LAUNCHERS
    target = next((word for word in command[1:] if not word.startswith("-")), "")
    return "-c" not in command[1:3] and bool(_TRAINS.search(target.rpartition("/")[2]) or "distributed" in target)


def _is_buffered(command: list[str]) -> bool:
    """torchrun and its kin pass -u themselves."""
    options = takewhile(lambda word: word.startswith("-"), command[1:])
    has_flag = any(re.fullmatch(r"-[A-Za-z]*u[A-Za-z]*", option) for option in options)
    return command[0].startswith("python") and not has_flag and not any("torch.distributed" in word for word in command)
