"""Lines to the errors in them: Python tracebacks, and lines that name a cause by themselves."""

import re
from collections.abc import Iterable

from msgspec import Struct

from watcher.model.causes import EXCEPTION, Cause
from watcher.observe.logs.errors.matching import identify
from watcher.observe.logs.numbers import phrases
from watcher.observe.logs.reading import text
from watcher.observe.logs.sampler import LineSampler

_HEADER = re.compile(r"Traceback \(most recent call last\)(?::\s*$|:?\s*[─━]|:(?=\[|Traceback))")
_FRAME = re.compile(r'File "([^"]+)", line (\d+)(?:,? in (\S+))?|│ (\S+\.py):(\d+) in (\S+)')
_RANK = re.compile(r"\[[a-z]* ?\d+\]: ?|\([\w.: ]{1,200} pid=\d[^)]{0,200}\) |\s{0,3}\d{1,4}: (?!\d)")
_CLOSING = re.compile(r"^[A-Za-z_][\w.]*(?:\(\w+\))?(?::(?: |$)|$)")
_NAMED = re.compile(r"(?<![\w.'\"(`])(?:[a-z_][\w.]{0,80}\.)?[A-Z]\w{0,60}(?:Error|Exception): \S")
_LINKS = (
    "During handling of the above exception",
    "was the direct cause of the following",
    "Original Traceback",
    "terminated with the following error",
    "RemoteTraceback",
)
_ASIDES = re.compile(
    r"Exception in thread|Exception ignored|--- Logging error|Error in atexit|Error in sys\.excepthook"
    r"|Thread \S+:\s*$|Task exception was never|Exception in callback|(?:Warning: |WARNING|\bW\d{4} ).{0,500}Traceback"
)
_HARMLESS = re.compile(r"(?i)warn|retry|retries|ignor|skipp|fall(?:ing|s)? ?back|\bnote\b|continuing|caught|\bW\d{4} ")
_LOGGED = re.compile(r"\b(?:ERROR|WARNING)\b|(?i:retry|ignor|skipp|continuing)")
_ORDINARY = re.compile(r"\bloss\W{1,4}\d|%\||\bINFO\b|Warning: ")  # no part of an exception's message
_LIBRARIES = re.compile(r"(?:site|dist)-packages|/lib/python\d|^<|/bin/[\w-]+$")
_MESSAGE_LINES = 14
_PASSAGE = 12 * 1024


class Error(Struct):
    """One failure, with every exception that is chained to it."""

    offset: int
    end: int
    messages: list[str] = []  # each exception's line, and the lines that continue it
    closing: str = ""  # the last exception's line
    frames: list[str] = []
    own_frame: str | None = None
    rank: str | None = None
    traceback: bool = False
    uncaught: bool = False
    flushed_late: bool = False  # buffered output may follow it
    aside: bool = False
    logged: bool = False  # by a handler that caught it
    cause: Cause = EXCEPTION
    line: str = ""  # the one that shows the cause

    @property
    def certain(self) -> bool:
        return self.uncaught or self.cause.alone == "fatal"


class _Stream:
    """One rank's lines. Ranks interleave, so each has its own place in its own traceback."""

    def __init__(self, rank: str | None, found: list[Error]) -> None:
        self.rank, self.found = rank, found
        self.error: Error | None = None
        self.in_frames = self.linked = False
        self.prefix = ""  # what a logger puts before each line of the traceback
        self.first_frame = False
        self.lines_left = 0  # that may still continue the message
        self.above: list[str] = []

    def feed(self, offset: int, line: str) -> None:
        self.linked = self.linked or (self.lines_left > -3 and any(link in line for link in _LINKS))
        if "Traceback" in line and _HEADER.search(line):
            self._open(offset, line)
        elif frame := _FRAME.search(line) if ('File "' in line or "│" in line) else None:
            self._frame(offset, line, frame)
        elif not (self.in_frames and self._in_traceback(offset, line)):
            self._outside(offset, line)
        self.above = [*self.above[-2:], line]

    def _open(self, offset: int, line: str) -> None:
        if not (self.error and (self.linked or self.in_frames)):
            self.error = Error(offset, offset, rank=self.rank, traceback=True)
            self.error.aside = any(_ASIDES.search(above) for above in (*self.above[-1:], line))
            self.error.logged = any(_LOGGED.search(above) for above in (*self.above[-1:], line))
            self.error.uncaught = any("Error executing job" in above for above in self.above)  # Hydra's own handler
            self.found.append(self.error)
        self.error.traceback = self.in_frames = self.first_frame = True
        self.linked, self.prefix = False, ""

    def _frame(self, offset: int, line: str, frame: re.Match[str]) -> None:
        if not self.in_frames:
            if ", in " not in line and " in " in line:
                return  # faulthandler's stack, which no exception closes
            self.linked = self.lines_left > 0
            self._open(offset, line)
        assert self.error
        path, number, function = frame.groups()[:3] if frame[1] else frame.groups()[3:]
        self.prefix = line[: frame.start()].removesuffix("  ") if frame[1] else ""
        if self.first_frame:
            is_script = function in ("<module>", None) and "-packages/" not in path
            self.error.uncaught |= is_script or function == "_run_module_as_main"
            self.error.flushed_late |= function == "_run_module_as_main"
        self.first_frame = False
        self.error.frames.append(f"{path} in {function}")
        if not _LIBRARIES.search(path) and (not self.error.messages or not self.error.own_frame):
            self.error.own_frame = f"{path.rpartition('/')[2]}:{number}" + (f" in {function}" if function else "")

    def _in_traceback(self, offset: int, line: str) -> bool:
        """Take a line between a header and its exception. False if it belongs to someone else."""
        assert self.error
        if self.prefix and text.shape(line[: len(self.prefix)].encode()) == text.shape(self.prefix.encode()):
            line = line[len(self.prefix) :]
        if line.startswith((" ", "\t", "│", "╰", "|")) and not re.match(r"\s*\| \w+Error", line):
            if len(self.error.frames) < 400:
                self.error.frames.append(line.strip())
            return True
        name = (dotted := line.partition(":")[0]).rpartition(".")[2]
        closes = (
            not self.first_frame and _CLOSING.match(line) and (name != dotted or not (name.islower() or name.isupper()))
        )
        named = None if closes else _NAMED.search(line)
        if closes or named:
            self.error.closing = line[named.start() :] if named else line
            self.error.messages.append(self.error.closing)
            self.error.end, self.in_frames, self.lines_left = offset, False, _MESSAGE_LINES
            return True
        self.in_frames = offset - self.error.end < 32 * 1024
        return False

    def _outside(self, offset: int, line: str) -> None:
        self.lines_left = min(self.lines_left - 1, -1 if _ORDINARY.search(line) else _MESSAGE_LINES)
        line = phrases.plain(line)
        cause = identify([line], alone=True)[0]
        if cause.alone == "fatal" or (self.lines_left < 0 and not _HARMLESS.search(line)):
            named = _NAMED.search(line) if "Error: " in line or "Exception: " in line else None
            if cause is not EXCEPTION or named:
                shown = line[named.start() :] if named else line
                cause, _ = identify([shown]) if cause is EXCEPTION else (cause, "")
                self.found.append(Error(offset, offset, [shown], shown, rank=self.rank, cause=cause, line=shown))
        elif self.error and self.lines_left >= 0:
            self.error.messages.append(line)


def errors_around(excerpt: LineSampler, hits: list[int], failed: str | None) -> list[Error]:
    """The errors in the passages where the screen found something."""
    spans: list[list[int]] = []
    for hit in sorted(hits):
        if spans and hit - _PASSAGE <= spans[-1][1]:
            spans[-1][1] = hit + _PASSAGE
        else:
            spans.append([hit - _PASSAGE, hit + _PASSAGE])
    errors = [error for start, end in spans for error in find_errors(excerpt.block(start, end).lines(), failed)]
    for error in errors[-3:]:  # to see whether training went on, or began again
        excerpt.take_around(error.offset - 1)
        excerpt.take_after(error.end)
    return errors


def find_errors(passage: Iterable[text.Line], failed: str | None = None) -> list[Error]:
    """The errors in some consecutive lines. `failed` is the user's own pattern."""
    found: list[Error] = []
    streams: dict[str, _Stream] = {}
    for offset, raw in passage:
        line = text.unglue(text.clean(raw))[-1]
        if failed and re.search(failed, line):
            cause, _ = identify([line])
            found.append(Error(offset, offset, [line], line, uncaught=True, cause=cause, line=line))
        tag = ""
        while prefix := _RANK.match(line):
            tag, line = tag + prefix[0].strip(), line[prefix.end() :]
        if tag not in streams:
            rank = re.search(r"(?<!\d)(\d+)\]?:$", tag)
            streams[tag] = _Stream(rank[1] if rank else None, found)
        if line.strip():
            streams[tag].feed(offset, line)
    errors = [error for error in found if error.messages and not error.aside]
    for error in errors:
        if error.traceback:
            error.cause, line = identify(error.messages, error.frames)
            error.line = line or error.closing
    return errors
