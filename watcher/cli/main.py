"""Runs one command, and turns whatever it raises into a sentence and an exit code."""

import gc
import io
import os
import signal
import sys
from argparse import Namespace
from importlib import import_module

from watcher.cli.console import killed_by
from watcher.cli.parser import build_parser
from watcher.model.severity import EXIT_CODE
from watcher.support.errors import WatcherError, describe
from watcher.support.isolate import LONGEST_CHECK_SECONDS
from watcher.support.redact import redact

_STDOUT = 1


def run(words: list[str]) -> int:
    _replace_what_cannot_be_encoded()
    arguments = _parse(words)
    if arguments.command == "check":
        signal.alarm(LONGEST_CHECK_SECONDS)  # all else has a deadline of its own, but a disk may hang at any write
    else:
        gc.enable()  # only a check is short enough to do without the collector
    try:
        code: int = import_module(f"watcher.cli.commands.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT)  # or the flush at the exit would fail again
        return EXIT_CODE["unknown"]
    except KeyboardInterrupt:
        return killed_by(signal.SIGINT)
    except Exception as error:
        if os.environ.get("WATCHER_DEBUG"):
            raise
        print(f"watcher: {_explain(error)}", file=sys.stderr)
        return EXIT_CODE["unknown"]  # Python's own exit code, 1, would read as a warning about the job
    return code


def _replace_what_cannot_be_encoded() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")


def _parse(words: list[str]) -> Namespace:
    is_check = bool(words) and words[0] == "check"
    parser = build_parser(only="check" if is_check else None)
    return parser.parse_args(words, Namespace(parser=parser))


def _explain(error: Exception) -> str:
    text = redact(describe(error))
    if isinstance(error, (WatcherError, OSError)):
        return text
    return f"{text} (a bug: WATCHER_DEBUG=1 shows where)"
