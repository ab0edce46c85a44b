"""Reads errors line by line: Python tracebacks, and lines that name a cause by themselves."""

import re

from msgspec import Struct

from watcher.model.causes import EXCEPTION, Cause
from watcher.observe.logs.errors.matching import cause_of_lone_line, identify
from watcher.observe.logs.numbers import phrases
from watcher.observe.logs.reading import text
from watcher.support.libraries import is_library_file

# At the end of a line, in rich's box, or run together with another rank's line.
_HEADER = re.compile(r"Traceback \(most recent call last\)(?::\s*$|:?\s*[─━]|:(?=\[|Traceback))")
_FRAME = re.compile(
    r'File "(?P<path>[^"]+)", line (?P<number>\d+)(?:,? in (?P<function>\S+))?'  # File "train.py", line 7, in main
    r"|│ (?P<rich_path>\S+\.py):(?P<rich_number>\d+) in (?P<rich_function>\S+)"  # │ train.py:7 in main
)
_INSIDE_FRAMES = (" ", "\t", "│", "╰", "|")  # how quoted code and rich's box begin
_GROUP_MEMBER = r"\s*\| \w+Error"  # | ValueError: bad, in an exception group
_CLOSING = re.compile(r"^[A-Za-z_][\w.]*(?:\(\w+\))?(?::(?: |$)|$)")  # mylib.Abort: no data, or KeyboardInterrupt
# 12:00:01 worker failed with requests.HTTPError: 503
_NAMED = re.compile(r"(?<![\w.'\"(`])(?:[a-z_][\w.]{0,80}\.)?[A-Z]\w{0,60}(?:Error|Exception): \S")
_CHAINING = (  # the next traceback is part of the same failure
    "During handling of the above exception",
    "was the direct cause of the following",
    "Original Traceback",
    "terminated with the following error",
    "RemoteTraceback",
)
# Above a traceback that does not end the process: Exception in thread Thread-1:
_HARMLESS_TRACEBACK = re.compile(
    r"Exception in thread|Exception ignored|--- Logging error|Error in atexit|Error in sys\.excepthook"
    r"|Thread \S+:\s*$|Task exception was never|Exception in callback"
    r'|(?:Warning: |WARNING|\bW\d{4} ).{0,500}(?:Traceback|  File ")'  # a frame, if the header is too far above
)
# HTTPError: 503, retrying in 2s
_HARMLESS_LINE = re.compile(
    r"(?i)warn|retry|retries|ignor|skipp|fall(?:ing|s)? ?back|\bnote\b|continuing|\bcaught|\bW\d{4} "
)
_LOGGED = re.compile(r"\b(?:ERROR|WARNING)\b|(?i:retry|ignor|skipp|continuing)")  # ERROR could not save, continuing
# The frames that follow such a line are those of the worker that raised the error.
_RELAYED = r"RayTaskError|: Caught \w+ in "  # KeyError: Caught KeyError in DataLoader worker process 0.
# What native code says as it aborts the process.
_LAST_WORDS = re.compile(
    r"^\s*what\(\): |terminating (?:due to|with) uncaught"  # what():  CUDA error: an illegal memory access
    r"|(?:\bF\d{4} [\d:. ]{8,50}|\d: F )[\w/.-]{1,200}:\d+\] "  # F0304 10:21:07.113 9276 client.cc:487] Core halted
)
_ERROR_LEVEL = re.compile(r"\b(?:ERROR|FATAL)\b|(?:^|\] )Error: ")  # [16:30:37] Error: CUDA error 999
_HYDRA = "Error executing job"  # Hydra's handler prints the traceback without its first frames, and exits
_ORDINARY = re.compile(r"\bloss\W{1,4}\d|%\||\bINFO\b|Warning: ")  # step 31 loss=2.1 ends an exception's message
_PACKAGE = re.compile(
    r"(?:site|dist)-packages/+(?P<installed>\w+)"  # /venv/lib/python3.11/site-packages/deepspeed/runtime/engine.py
    # Frameworks that are run from a clone: /srv/LLaMA-Factory/src/llamafactory/data/loader.py
    r"|/(?P<checked_out>(?<=/src/)(?:llamafactory|llmtuner|axolotl|transformers|diffusers|peft|accelerate)(?=/)"
    r"|(?:megatron|verl|ultralytics|trl|torchtune|torchtitan|swift|openrlhf|fairseq|deepspeed|vllm|unsloth)"
    r"(?=/(?:core|training|trainer|trainers|workers|utils|models?|modules|data|datasets|engine|nn|runtime|config|cli"
    r"|llm|optim|single_controller|yolo)/|/(?:training|trainer|arguments|initialize)\.py)"
    r"|(?:sd-scripts|kohya_ss)(?=[\w-]*/)|unsloth(?=_compiled_cache/)|nemo(?=/(?:collections|lightning)/))"
)
_FOUNDATIONS = ("torch", "numpy", "accelerate")  # when another library has called one of these, that one is at fault
_RUN_AS_MODULE = "_run_module_as_main"  # the first frame under `python -m`

_MESSAGE_LINES = 14  # that may continue an exception's message
_CHAINING_LINES = 3  # after the message, within which another traceback may be chained to it
_LINES_ABOVE = 3
_MOST_FRAMES = 400
_LONGEST_TRACEBACK = 32 * 1024


class Error(Struct):
    """One failure, with every exception that is chained to it."""

    offset: int
    end: int  # the offset of its last exception's line
    messages: list[str] = []  # each exception's line, and the lines that continue it
    closing: str = ""  # the last exception's line
    frames: list[str] = []  # `train.py in main`, and the code that is quoted
    own_frame: str | None = None
    library: str | None = None  # the installed package that raised it, unless the user's own code did
    rank: str | None = None
    traceback: bool = False
    uncaught: bool = False
    flushed_late: bool = False  # buffered output may follow it
    harmless: bool = False  # it was raised in a thread, a callback or the like
    logged: bool = False  # by a handler that caught it
    cause: Cause = EXCEPTION
    line: str = ""  # the one that shows the cause

    @property
    def certain(self) -> bool:
        return self.uncaught or self.cause.alone == "fatal"


class _Frame(Struct):
    path: str
    number: str
    function: str | None
    prefix: str = ""  # what a logger put before it

    @property
    def is_script(self) -> bool:
        """It is the top level of the user's script. A syntax error's frame names no function."""
        return self.function in ("<module>", None) and "-packages/" not in self.path

    def place(self) -> str:
        """As `train.py:7 in main`."""
        place = f"{self.path.rpartition('/')[2]}:{self.number}"
        return f"{place} in {self.function}" if self.function else place


class RankReader:
    """Reads one rank's lines, and adds its errors to `found`. Ranks interleave, so each has a reader of its own."""

    def __init__(self, rank: str | None, found: list[Error]) -> None:
        self._rank, self._found = rank, found
        self._error: Error | None = None  # the latest traceback
        self._in_frames = False  # between a header and its exception
        self._before_first_frame = False
        self._chained = False  # the next traceback continues the latest
        self._prefix = ""  # what a logger puts before each line of the traceback
        self._lines_left = 0  # that may still continue the message; below 0 once it has ended
        self._above: list[str] = []
        self._idle_shapes: set[bytes] = set()

    def feed(self, offset: int, line: str) -> None:
        if self._lines_left > -_CHAINING_LINES and any(words in line for words in _CHAINING):
            self._chained = True
        self._read(offset, line)
        self._above = [*self._above, line][-_LINES_ABOVE:]

    def _read(self, offset: int, line: str) -> None:
        if "Traceback" in line and _HEADER.search(line):
            self._open(offset, line)
        elif frame := _frame_in(line):
            self._read_frame(offset, line, frame)
        elif not (self._error and self._in_frames and self._read_in_traceback(self._error, offset, line)):
            self._read_outside(offset, line)

    def _open(self, offset: int, line: str) -> Error:
        if not self._error or not (self._chained or self._in_frames):
            self._error = self._new_traceback(offset, line)
            self._found.append(self._error)
        self._in_frames = self._before_first_frame = True
        self._chained, self._prefix = False, ""
        return self._error

    def _new_traceback(self, offset: int, line: str) -> Error:
        opening = [*self._above[-1:], line]
        return Error(
            offset,
            offset,
            rank=self._rank,
            traceback=True,
            harmless=any(map(_HARMLESS_TRACEBACK.search, opening)),
            logged=any(map(_LOGGED.search, opening)),
            uncaught=any(_HYDRA in above for above in self._above),
        )

    def _read_frame(self, offset: int, line: str, frame: _Frame) -> None:
        if self._error and self._in_frames:
            self._add_frame(self._error, frame)
        elif not _is_from_faulthandler(line):  # a traceback whose header is missing
            self._chained = self._lines_left > 0
            self._add_frame(self._open(offset, line), frame)

    def _add_frame(self, error: Error, frame: _Frame) -> None:
        if self._before_first_frame:  # a traceback that starts at the top was not caught
            error.uncaught |= frame.is_script or frame.function == _RUN_AS_MODULE
            error.flushed_late |= frame.function == _RUN_AS_MODULE
        self._before_first_frame, self._prefix = False, frame.prefix
        error.frames.append(f"{frame.path} in {frame.function}")
        if error.own_frame and error.messages and not re.search(_RELAYED, error.messages[0]):
            return  # the first of a chain settles it
        if not is_library_file(frame.path):
            error.own_frame, error.library = frame.place(), None
        package = _package_of(frame)
        if package and not (error.library and package in _FOUNDATIONS):
            error.library = package

    def _read_in_traceback(self, error: Error, offset: int, line: str) -> bool:
        """Takes a line between a header and its exception. False if something else printed it."""
        line = self._without_prefix(line)
        if line.startswith(_INSIDE_FRAMES) and not re.match(_GROUP_MEMBER, line):
            if len(error.frames) < _MOST_FRAMES:
                error.frames.append(line.strip())
            return True
        closing = line if not self._before_first_frame and _is_closing(line) else _named_exception(line)
        if not closing:
            self._in_frames = offset - error.end < _LONGEST_TRACEBACK
            return False
        error.closing, error.end = closing, offset
        error.messages.append(closing)
        self._in_frames, self._lines_left = False, _MESSAGE_LINES
        return True

    def _without_prefix(self, line: str) -> str:
        """The prefix may hold a time, so only its shape is compared."""
        length = len(self._prefix)
        if length and text.shape(line[:length].encode()) == text.shape(self._prefix.encode()):
            return line[length:]
        return line

    def _read_outside(self, offset: int, line: str) -> None:
        self._lines_left -= 1
        if not _ORDINARY.search(line):
            self._look_for_error(offset, line)
            return
        self._lines_left = min(self._lines_left, -1)
        # Most of the lines around an error show progress. One that told nothing stands for all of its shape.
        shape, found = text.shape(line.encode()), len(self._found)
        if shape in self._idle_shapes:
            return
        self._look_for_error(offset, line)
        if len(self._found) == found and ("%|" in line or "loss" in line):
            self._idle_shapes.add(shape)

    def _look_for_error(self, offset: int, line: str) -> None:
        continues_message = self._lines_left >= 0
        line = phrases.plain(line)
        if _LAST_WORDS.search(line) and self._add_last_words(offset, line):
            return
        cause = cause_of_lone_line(line)
        if cause.alone == "fatal" or not (continues_message or _HARMLESS_LINE.search(line)):
            self._add_lone_line(offset, line, cause)
        elif self._error and continues_message:
            self._error.messages.append(line)

    def _add_last_words(self, offset: int, line: str) -> bool:
        """They count as an exception that was not caught. False if the catalogue does not know them."""
        cause, _ = identify([line])
        if cause is EXCEPTION:
            return False
        self._found.append(Error(offset, offset, [line], line, rank=self._rank, uncaught=True, cause=cause, line=line))
        return True

    def _add_lone_line(self, offset: int, line: str, cause: Cause) -> None:
        """Outside a traceback, a line is an error if the catalogue knows it, or if it names an exception.

        A line that is logged as an error is looked up among all causes, not only those that can stand alone.
        """
        named = _named_exception(line)
        shown = named or line
        if cause is EXCEPTION and (named or _ERROR_LEVEL.search(line)):
            cause, _ = identify([shown])
        if named or cause is not EXCEPTION:
            self._found.append(Error(offset, offset, [shown], shown, rank=self._rank, cause=cause, line=shown))


def _frame_in(line: str) -> _Frame | None:
    match = _FRAME.search(line) if 'File "' in line or "│" in line else None
    if not match:
        return None
    if match["rich_path"]:
        return _Frame(match["rich_path"], match["rich_number"], match["rich_function"])
    return _Frame(match["path"], match["number"], match["function"], line[: match.start()].removesuffix("  "))


def _package_of(frame: _Frame) -> str | None:
    match = _PACKAGE.search(frame.path.replace("\\", "/"))
    if not match or frame.function == "__getattr__":  # whose caller is at fault
        return None
    return match["installed"] or match["checked_out"]


def _is_from_faulthandler(line: str) -> bool:
    """No exception closes its stack, and its frames lack a comma: `File "train.py", line 7 in main`."""
    return " in " in line and ", in " not in line


def _is_closing(line: str) -> bool:
    """`KeyboardInterrupt` and `socket.timeout: ...` close a traceback, but `wandb: ...` and `INFO: ...` do not."""
    if not _CLOSING.match(line):
        return False
    name = line.partition(":")[0]
    return "." in name or not (name.islower() or name.isupper())


def _named_exception(line: str) -> str | None:
    """The line from the exception's name on."""
    named = _NAMED.search(line) if "Error: " in line or "Exception: " in line else None
    return line[named.start() :] if named else None
