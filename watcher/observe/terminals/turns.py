"""Which of a pane's lines were printed during the job's turn, and not by a command before or after it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

import psutil
from msgspec.structs import replace

from watcher.model.process import Turn
from watcher.observe import tree
from watcher.observe.logs.reader import Request, read_source
from watcher.observe.logs.reading.fetched import FetchedText
from watcher.observe.terminals import prompts
from watcher.observe.terminals.panes import Capture
from watcher.observe.terminals.sieve import TRACEBACK
from watcher.support.redact import redact

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "fish", "make")
_CHAIN = r";|&&|\|\||^\W*done\b"  # python train.py; python plot.py
_OUTERMOST_FRAME = r'\s*File "([^"]+\.py)", line \d+, in <module>'  # File "/work/plot.py", line 9, in <module>
_MOST_SCRIPTS = 8
_MOST_LATER_RUNS = 12


def first_lines(window: Capture, top: psutil.Process) -> tuple[list[str], Turn]:
    """For a job that has the terminal now, so that nothing has been entered since it was started."""
    parents = _parents_in_group(top)
    lines, turn = window.lines, Turn(scripts=_scripts(top), is_chained=any(map(_is_shell, parents)))
    is_sure = window.has_scrolled or _is_the_panes_own(top)
    if launch := prompts.launching_line(lines, [process.cmdline() for process in (top, *parents)]):
        entered, lines = _entered_and_rest(lines[launch[0] :])
        is_chained = turn.is_chained or any(re.search(_CHAIN, line) for line in entered)
        turn, is_sure = replace(turn, prompt=launch[1], is_chained=is_chained), True
    if turn.is_chained or not is_sure:
        lines = _after_the_last_traceback(lines)
        lines = lines[_latest_run_begins(lines) :]
    return lines, turn


def next_lines(new: Sequence[str], turn: Turn, is_in_front: bool) -> tuple[list[str], Turn]:
    """The job's turn ends at the first prompt. If it has the terminal again, the last prompt was for `fg`."""
    parts = [(index, found) for index, line in enumerate(new) if (found := prompts.split_at_prompt(line, turn.prompt))]
    if not parts:
        is_away = turn.is_away and not is_in_front
        return [] if is_away else list(new), replace(turn, is_away=is_away)
    first, (last_words, _) = parts[0]
    lines = [] if turn.is_away else [*new[:first], last_words]
    lines = _without_typed_ahead(lines, {typed for _, (_, typed) in parts})
    if is_in_front:
        lines += new[parts[-1][0] + 1 :]
    return lines, replace(turn, is_away=not is_in_front)


def before_the_next_command(kept: str, lines: list[str], turn: Turn) -> list[str]:
    """Of an ended job's last lines, where no prompt need mark their end. `kept` is what it printed before them."""
    foreign = (index for index in range(len(lines) - 1) if _is_anothers_traceback(lines[index : index + 2], turn))
    lines, earlier = lines[: next(foreign, len(lines))], kept.splitlines()
    for _ in range(_MOST_LATER_RUNS):
        begins = _latest_run_begins(earlier + lines) - len(earlier)
        if begins < 0 or not earlier or not lines:
            break
        lines = lines[:begins]
    return lines


def _parents_in_group(top: psutil.Process) -> list[psutil.Process]:
    """Those that were started with it, such as `uv run` or a script. The shell at the prompt has another group."""
    with suppress(OSError, psutil.Error):
        group = os.getpgid(top.pid)
        return [parent for parent in top.parents() if os.getpgid(parent.pid) == group]
    return []


def _is_shell(process: psutil.Process) -> bool:
    return os.path.basename(next(iter(process.cmdline()), "")) in _SHELLS


def _is_the_panes_own(top: psutil.Process) -> bool:
    return os.getpgid(top.pid) == os.getsid(top.pid)


def _scripts(top: psutil.Process) -> tuple[str, ...]:
    words = [word for process, _ in tree.descend(top) for word in tree.command_of(process).split()]
    names = dict.fromkeys(redact(os.path.basename(word)) for word in words if word.endswith(".py"))
    return tuple(names)[:_MOST_SCRIPTS]


def _entered_and_rest(lines: list[str]) -> tuple[list[str], list[str]]:
    """A command goes on after a backslash, and at the shell's second prompt."""
    end = 1
    while end < len(lines) and (lines[end - 1].endswith("\\") or lines[end].startswith("> ")):
        end += 1
    return lines[:end], lines[end:]


def _without_typed_ahead(lines: list[str], typed: set[str]) -> list[str]:
    """What was typed while the job ran shows twice: among its output, and at a prompt once the shell has read it."""
    return [line for line in lines if not any(f" {text}".endswith(f" {line.strip()}") for text in typed)]


def _after_the_last_traceback(lines: list[str]) -> list[str]:
    header = max((index for index, line in enumerate(lines) if TRACEBACK in line), default=None)
    if header is None:
        return lines
    exception = (index for index in range(header + 1, len(lines)) if not lines[index].startswith(" "))
    return lines[next(exception, len(lines)) + 1 :]


def _is_anothers_traceback(two_lines: list[str], turn: Turn) -> bool:
    frame = re.match(_OUTERMOST_FRAME, two_lines[1]) if TRACEBACK in two_lines[0] else None
    return bool(frame and turn.scripts and os.path.basename(frame[1]) not in turn.scripts)


def _latest_run_begins(lines: list[str]) -> int:
    """The number of its first line."""
    text = "".join(f"{line}\n" for line in lines).encode()
    log = read_source(FetchedText("", text, 0), Request(over=True))
    return text.count(b"\n", 0, log.cursors[0].latest_start)
