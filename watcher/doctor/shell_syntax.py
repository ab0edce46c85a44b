"""Splits a shell script into pipelines of commands. It reads only as much of the syntax as `doctor` needs."""

import re
import shlex
from collections.abc import Iterator
from itertools import groupby

_BETWEEN_PIPELINES = (";", "&&", "||", "&", "(", ")")
_BETWEEN_COMMANDS = ("|", "|&")
_HERE_DOCUMENT = r"""(?ms)(?P<opening><<-? ?['"]?(?P<word>\w+)[^\n]*)(?P<body>.*?^\s*(?P=word)$)"""  # <<EOF to EOF
_CONTINUATION = r"\\\r?\n"  # a backslash at the end of a line
_LOGICAL_LINE = rf"(?:{_CONTINUATION}|[^\n])*\n?"


def pipelines(text: str) -> Iterator[tuple[int, list[list[str]]]]:
    """The words of each pipeline's commands, with the number of the line on which it starts."""
    number = 1
    for line in re.findall(_LOGICAL_LINE, _without_here_documents(text)):
        for pipeline in _split(_words(line), _BETWEEN_PIPELINES):
            yield number, _split(pipeline, _BETWEEN_COMMANDS)
        number += line.count("\n")


def _without_here_documents(text: str) -> str:
    """Their lines are left empty, so that line numbers stay the same."""
    return re.sub(_HERE_DOCUMENT, lambda here: here["opening"] + "\n" * here["body"].count("\n"), text)


def _words(line: str) -> list[str]:
    lexer = shlex.shlex(re.sub(_CONTINUATION, " ", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:  # a quote that spans lines
        return []


def _split(words: list[str], separators: tuple[str, ...]) -> list[list[str]]:
    groups = groupby(words, key=lambda word: word in separators)
    return [list(group) for is_separator, group in groups if not is_separator]
