"""Finds a shell's prompts in a pane. They part one command's output from the next one's."""

import os
import re
from collections.abc import Sequence

from watcher.support.redact import redact

_ARROWS = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}➜"
_SIGN = rf"[$#%>»λ→{_ARROWS}]"
_COMMON_PROMPT = re.compile(
    r"(?:\([^()]{1,60}\) )*(?:"
    r"\[?[a-z_][\w.-]{0,40}@[\w.-]{1,80}[: ][^$#%>\n]{0,200}(?:[$#>]|(?<!\d)%)"  # (env) me@box:~/sft$, or [me@box sft]$
    r"|(?<!\S)(?:ba|z|k)?sh-[\d.]{1,6}[$#]"  # bash-5.2$
    rf"|^[${_ARROWS}])(?: |$)"
)
_UP_TO_A_SIGN = re.compile(rf"(?:.{{0,120}}?[^\d\n])??{_SIGN}(?= |$)|.{{0,120}}?[$#>](?= |$)")  # but not `50% `
_SHORTEST_UNMISTAKABLE = 6  # such a prompt is known even behind a bar that had no line break
_LONGEST_PROMPT = 120


def split_at_prompt(line: str, prompt: str) -> tuple[str, str] | None:
    """What stands before the prompt, and what was typed at it. None if the line has no prompt."""
    found = (re.search(_pattern_of(prompt), line) if prompt else None) or _common_prompt_in(line)
    return (line[: found.start()], line[found.end() :].strip()) if found else None


def launching_line(lines: Sequence[str], commands: Sequence[Sequence[str]]) -> tuple[int, str] | None:
    """The last line at which a command was entered, and its prompt. `commands` are the job's and its parents'."""
    names = {os.path.basename(word) for command in commands for word in _naming_words(command)}
    for index in reversed(range(len(lines))):
        prompt = _prompt_before(lines[index], names)
        if prompt is not None or _common_prompt_in(lines[index]):
            return index, learnt(prompt or "")
    return None


def learnt(prompt: str) -> str:
    """A prompt in the form that is stored: up to its sign, or else its first word. It may show the time."""
    found = _UP_TO_A_SIGN.match(prompt)
    opening = found[0] if found else prompt.partition(" ")[0]
    return re.sub(r"\d+", "0", redact(opening))[:_LONGEST_PROMPT]


def _common_prompt_in(line: str) -> re.Match[str] | None:
    may_have_one = "@" in line or "sh-" in line or line.startswith(("(", "$", *_ARROWS))
    return _COMMON_PROMPT.search(line) if may_have_one else None


def _pattern_of(prompt: str) -> str:
    anchor = "" if len(prompt) >= _SHORTEST_UNMISTAKABLE else "^"
    return anchor + re.escape(prompt).replace("0", r"\d+") + "(?: |$)"


def _naming_words(command: Sequence[str]) -> list[str]:
    """The program and its script, as in `python -u train.py`."""
    return [word for word in command if not word.startswith("-")][:2]


def _prompt_before(line: str, names: set[str]) -> str | None:
    """If the line is one at which the job was started, what stands before the command."""
    if not any(name in line for name in names):
        return None
    words = [word for word in re.finditer(r"\S+", line) if os.path.basename(word[0]) in names]
    if not words:
        return None
    before = line[: words[0].start()]
    if _UP_TO_A_SIGN.match(before):
        return before
    # With no sign, it may be the job's own mention of its command: `Running: python train.py`, or `+ python train.py`.
    is_a_mention = re.search(r"(?:\w:|[+=])\s*$", before) or len(words) < 2
    if is_a_mention:
        return None
    return "" if "=" in before else before  # a variable's value was typed
