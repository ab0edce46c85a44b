"""One small module for each command, each with `run(arguments) -> exit code`."""

import sys

from watcher.redact import redact


def say(text: str) -> None:
    print(redact(text), flush=True)


def warn(text: str) -> None:
    print(f"watcher: {redact(text)}", file=sys.stderr, flush=True)
