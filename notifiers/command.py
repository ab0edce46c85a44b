"""Runs a command of the user's, with the JSON report on its standard input."""

import json
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from os.path import expanduser
from typing import Any

from watcher.notifiers import Message
from watcher.support.errors import WatcherError
from watcher.support.files import scratch_file


class Command:
    def __init__(self, options: Mapping[str, Any]) -> None:
        run = options.get("run")
        words = shlex.split(run) if isinstance(run, str) else run
        if set(options) != {"run"} or not isinstance(words, list) or not words:
            raise WatcherError("give the command as `run: [./page-me.sh, --loud]`, and no other key")
        self.words = [expanduser(words[0]), *words[1:]]
        if not shutil.which(self.words[0]):
            raise WatcherError(f"{self.words[0]}: there is no such command, or it is not executable")

    def send(self, message: Message) -> None:
        # A file, not a pipe: something that the command leaves running would keep a pipe open.
        with scratch_file(b"") as errors, errors.open("wb") as sink:
            report = json.dumps(message.report).encode() + b"\n"
            status = subprocess.run(self.words, input=report, stderr=sink, check=False).returncode
            last_line = errors.read_text(errors="replace").strip().split("\n")[-1]
        if not status:
            return
        failure = f"{self.words[0]} exited with status {status}"
        raise WatcherError(f"{failure}: {last_line}" if last_line else failure)
