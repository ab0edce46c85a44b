"""Arguments in, exit code out."""

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from importlib import import_module
from typing import NoReturn

from watcher import __version__
from watcher.support import units
from watcher.support.errors import WatcherError, describe
from watcher.support.files import absolute
from watcher.support.isolate import LONGEST_CHECK_SECONDS
from watcher.support.redact import redact

UNKNOWN = 3


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(UNKNOWN, f"{self.prog}: {redact(message)}\nTry `{self.prog} --help`.\n")  # 2 would mean critical


def _typed(parse: Callable[[str], object]) -> Callable[[str], object]:
    def convert(text: str) -> object:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"cannot use `{text}`: {error}") from None

    return convert


def build_parser(only: str | None = None) -> argparse.ArgumentParser:
    """`only` spares a tick the cost of describing the other commands."""
    parser = _Parser(
        prog="watcher",
        description="Watches a training job from outside, and sends one message when something happens.",
        epilog="Exit codes: 0 ok, 1 warning, 2 critical, 3 unknown.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"watcher {__version__}")
    parser.add_argument("--config", type=absolute, metavar="FILE", help=argparse.SUPPRESS)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    duration, size = _typed(units.parse_duration), _typed(units.parse_size)

    def command(name: str, summary: str) -> Callable[..., object]:
        if only not in (None, name):
            return lambda *_flags, **_settings: None
        add = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False).add_argument
        add(
            "--config",
            type=absolute,
            metavar="FILE",
            default=argparse.SUPPRESS,
            help="your defaults (~/.config/watcher/config.yaml)",
        )
        return add

    add = command("launch", "Check the GPU, start a command detached, and watch it.")
    add("words", nargs="+", metavar="CMD", help="the command, after --")
    add("--name", help="the job's name (default: the script's)")
    add("--log", type=absolute, metavar="FILE", help="the log (default: logs/NAME-TIME.log)")
    add("-o", "--output", type=absolute, metavar="FILE", help="the job file (default: beside the log)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a key of the job file: thresholds.stall=30m")
    add("--need", type=size, default="6GB", metavar="SIZE", help="free VRAM that the job needs (default: 6GB)")
    add("--no-install", action="store_true", help="write no crontab entry")
    add("--force", action="store_true", help="start it even on a busy GPU")
    add("--wait", action="store_true", help="stay until the last message, and exit with the job's status")

    add = command("check", "Look once, print the report, and send what is due.")
    add("jobs", nargs="+", metavar="JOB", help="a job file, or a folder of them")
    add("--format", choices=("text", "json", "prometheus"), default="text", help="of the report (default: text)")
    add("--json", dest="format", action="store_const", const="json", help="short for --format json")
    add("--output", type=absolute, metavar="FILE", help="replace this file with the report")
    add("--notify", choices=("auto", "always", "never"), default="auto", help="`always` sends a healthy status too")
    add("--state", type=absolute, metavar="DIR", help="remember here, so that each thing is told once")
    add("--quiet", action="store_true", help="print only when the watcher itself failed")
    add("--wait-for-lock", type=float, default=0, help=argparse.SUPPRESS)

    add = command("install", "Write a job's crontab entry, or replace it.")
    add("job", metavar="JOB", help="a job file")
    add("--every", type=duration, default="5m", metavar="TIME", help="the interval (default: 5m)")
    add("--state", type=absolute, metavar="DIR", help="remember here (default: ~/.local/state/watcher)")
    add("--stateless", action="store_true", help="remember nothing, so that each tick repeats its alerts")
    add("--print", action="store_true", help="print the entry, and change nothing")

    add = command("uninstall", "Remove a job's crontab entry.")
    add("job", nargs="?", metavar="JOB", help="its file or its name")
    add("--ended", action="store_true", help="remove the entries of all jobs that are over")

    add = command("list", "Show the installed jobs.")
    add("--json", action="store_true", help="one JSON object a job")

    add = command("watch", "Check in a foreground loop, with memory, where there is no cron.")
    add("jobs", nargs="+", metavar="JOB", help="a job file, or a folder of them")
    add("--every", type=duration, default="5m", metavar="TIME", help="the interval (default: 5m)")
    add("--state", type=absolute, metavar="DIR", help="remember here (default: ~/.local/state/watcher)")
    add("--until-done", action="store_true", help="exit, with check's code, once every job is over and told")

    add = command("init", "Write a job file for a running process or a Slurm job.")
    add("pid", nargs="?", metavar="PID", help="any of the job's processes")
    add("--slurm", metavar="ID", help="a Slurm job id, or an array task")
    add("-o", "--output", type=absolute, metavar="FILE", help="the job file (default: job.yaml)")
    add("--install", action="store_true", help="write its crontab entry too")

    add = command("doctor", "Say whether this machine, and these scripts or configs, are ready to train.")
    add("files", nargs="*", metavar="FILE", help="Python, YAML or shell; parsed, never run")
    add("--need", type=size, default="6GB", metavar="SIZE", help="free VRAM that the job needs (default: 6GB)")
    add("--send", action="store_true", help="deliver a test message with a picture")
    add("--json", action="store_true", help="one JSON object")

    add = command("completion", "Print a shell's completion script.")
    add("shell", choices=("bash", "zsh", "tcsh"))

    command("schema", "Print the job file's JSON Schema, for editors.")
    return parser


def run(words: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    parser = build_parser("check" if words[:1] == ["check"] else None)
    arguments = parser.parse_args(words, argparse.Namespace(parser=parser))
    if arguments.command == "check":
        signal.alarm(LONGEST_CHECK_SECONDS)  # all else has a deadline of its own, but a disk may hang at any write
    else:
        gc.enable()
    try:
        code: int = import_module(f"watcher.cli.commands.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return UNKNOWN
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:  # Python's own exit status, 1, would read as a warning about the job
        if os.environ.get("WATCHER_DEBUG"):
            raise
        bug = "" if isinstance(error, (WatcherError, OSError)) else " (a bug: WATCHER_DEBUG=1 shows where)"
        print(f"watcher: {redact(describe(error))}{bug}", file=sys.stderr)
        return UNKNOWN
    return code
