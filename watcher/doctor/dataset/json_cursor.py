"""Reads JSON one value at a time, in bounded memory, and counts its lines."""

import json
import re
from typing import Any, TextIO

from watcher.doctor.dataset.rows import MAX_ROW_CHARACTERS

_CHUNK_CHARACTERS = 2**16
_LONGEST_TOKEN = 16  # an error this close to the buffer's end may only be a cut `-Infinity` or `\ud83d\ude00`
_SPACE = " \t\n"
_NOT_SPACE = re.compile(f"[^{_SPACE}]")


class RowTooLong(Exception):
    pass


class Malformed(Exception):
    def __init__(self, why: str, line: int) -> None:
        super().__init__(why)
        self.line = line


class JsonCursor:
    def __init__(self, stream: TextIO) -> None:
        self.line = 1
        self._stream = stream
        self._buffer = ""
        self._at = 0

    def peek(self) -> str:
        """Moves to the next character that is not white space. It is empty at the end of the file."""
        if self._buffer[self._at : self._at + 1] in _SPACE:  # as is the empty string, at the buffer's end
            self.skip_to(_NOT_SPACE)
        return self._buffer[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        """Moves past this character, if it is the next."""
        found = self.peek() == character
        self._at += found
        return found

    def skip_to(self, pattern: re.Pattern[str]) -> None:
        """The pattern may match two characters at most."""
        while not (match := pattern.search(self._buffer, self._at)):
            self._move(max(self._at, len(self._buffer) - 1))
            if not self._read_more():
                self._move(len(self._buffer))
                return
        self._move(match.start())

    def value(self, decoder: json.JSONDecoder) -> tuple[Any, str]:
        """The next value, and its source. After an error, the cursor stands at the value's start."""
        self.peek()
        while True:
            try:
                value, end = decoder.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                self._read_more_or_fail(error)
                continue
            except (RecursionError, ValueError):
                raise Malformed("it is nested too deeply, or holds too long a number", self.line) from None
            may_be_cut = isinstance(value, int | float) and len(self._buffer) - end < _LONGEST_TOKEN
            if not (may_be_cut and self._read_more()):
                source = self._buffer[self._at : end]
                self._move(end)
                return value, source

    def _read_more_or_fail(self, error: json.JSONDecodeError) -> None:
        open_string = error.msg.startswith("Unterminated string")
        if (open_string or len(self._buffer) - error.pos < _LONGEST_TOKEN) and self._read_more():
            return
        line = self.line + self._buffer.count("\n", self._at, error.pos)
        if open_string or not self._buffer[error.pos : error.pos + _LONGEST_TOKEN].strip(" \n"):
            raise Malformed("the row is cut off", line)
        raise Malformed(_in_plain_words(error), line)

    def _move(self, to: int) -> None:
        self.line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """The buffer doubles, so that a long row is not parsed again for each chunk."""
        held = len(self._buffer) - self._at
        if held > MAX_ROW_CHARACTERS:
            raise RowTooLong
        more = self._stream.read(max(min(held, MAX_ROW_CHARACTERS - held), _CHUNK_CHARACTERS))
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)


def _in_plain_words(error: json.JSONDecodeError) -> str:
    character = error.doc[error.pos]
    if error.msg.startswith("Invalid control character"):
        return "a string is not closed on its line" if character == "\n" else "a string holds a raw control character"
    if character == "'":
        return "it has single quotes, as Python prints them"
    if character == "\ufeff":
        return "it begins with a byte order mark, as when files are joined"
    return error.msg[0].lower() + error.msg[1:]
