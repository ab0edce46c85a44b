"""The commands and their flags."""

import argparse
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable
from typing import NoReturn

from watcher import __version__
from watcher.model.severity import EXIT_CODE
from watcher.support import units
from watcher.support.files import absolute
from watcher.support.redact import redact

_STATE_HELP = "keep the state files here (default: ~/.local/state/watcher)"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Argparse's own exit code, 2, would mean critical."""
        self.exit(EXIT_CODE["unknown"], f"{self.prog}: {redact(message)}\nTry `{self.prog} --help`.\n")


def build_parser(only: str | None = None) -> ArgumentParser:
    """`only` names one command, and saves the cost of describing the others."""
    parser = _Parser(
        prog="watcher",
        description="Watches a training job from outside, and sends one message when something happens.",
        epilog="Exit codes: 0 ok, 1 warning, 2 critical, 3 unknown.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"watcher {__version__}")
    parser.add_argument("--config", type=absolute, metavar="FILE", help=SUPPRESS)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, add_arguments, summary in _COMMANDS:
        if only in (None, name):
            command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
            _add_config(command)
            add_arguments(command)
    return parser


def _setup(parser: ArgumentParser) -> None:
    parser.add_argument("url", nargs="?", metavar="URL", help="an apprise URL; with it, nothing is asked")


def _launch(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("words", nargs="+", metavar="CMD", help="the command, after --")
    add("--name", help="the job's name (default: the script's)")
    add("--log", type=absolute, metavar="FILE", help="the log (default: logs/NAME-TIME.log)")
    add("-o", "--output", type=absolute, metavar="FILE", help="the job file (default: beside the log)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a key of the job file: thresholds.stall=30m")
    _add_need(parser)
    add("--no-install", action="store_true", help="write no crontab entry")
    add("--force", action="store_true", help="start it even on a busy GPU")
    add("--wait", action="store_true", help="stay until the last message, and exit with the job's status")


def _check(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_jobs(parser, "a job file or a folder of them, a job's name, a PID or a log")
    add("--format", choices=("text", "json", "prometheus"), default="text", help="the report's format (default: text)")
    add("--json", dest="format", action="store_const", const="json", help="short for --format json")
    add("--output", type=absolute, metavar="FILE", help="replace this file with the report")
    add("--notify", choices=("auto", "always", "never"), default="auto", help="`always` sends a healthy status too")
    add("--state", type=absolute, metavar="DIR", help="keep state files here, so that each alert is sent once")
    add("--quiet", action="store_true", help="print only when the watcher itself failed")
    add("--wait-for-lock", type=float, default=0, help=SUPPRESS)


def _status(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="show this job's report and its messages")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each job")
    _add_state_to_read(parser)


def _mute(parser: ArgumentParser) -> None:
    _unmute(parser)
    rule = parser.add_argument("rule", metavar="[RULE]", help="a rule's or a notice's id (default: all of them)")
    rule.required = False  # with nargs="?", older Pythons would refuse it after a flag
    duration, text = _argument_type(units.parse_duration), "how long (default: 8h)"
    parser.add_argument("--for", dest="duration", type=duration, default="8h", metavar="TIME", help=text)


def _unmute(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the job's name or id, as `status` shows it, or its file")
    _add_state_to_read(parser)


def _install(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("job", nargs="?", metavar="JOB", help="a job file")
    _add_auto(parser)
    _add_every(parser)
    add("--state", type=absolute, metavar="DIR", help=_STATE_HELP)
    add("--stateless", action="store_true", help="keep no state, so that each check repeats its alerts")
    add("--print", action="store_true", help="print the entry, and change nothing")


def _uninstall(parser: ArgumentParser) -> None:
    parser.add_argument("job", nargs="?", metavar="JOB", help="its file or its name")
    parser.add_argument("--auto", action="store_true", help="remove the entry of `install --auto`")
    parser.add_argument("--ended", action="store_true", help="remove the entries of all jobs that have ended")


def _list(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object for each job")


def _watch(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_jobs(parser)
    _add_every(parser)
    add("--state", type=absolute, metavar="DIR", help=_STATE_HELP)
    add("--until-done", action="store_true", help="exit with check's code once each job's last message is delivered")


def _init(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("pid", nargs="?", metavar="PID", help="any of the job's processes")
    add("--slurm", metavar="ID", help="a Slurm job id, or an array task")
    add("--container", metavar="NAME", help="a Docker or Podman container, by name or id")
    add("--kubernetes", metavar="WHAT", help="job/NAME, pod/NAME or a label selector")
    add("-n", "--namespace", metavar="NAME", help="for --kubernetes (default: that of kubectl's context)")
    add("--hf-job", metavar="JOB", help="a Hugging Face Job: ID, OWNER/ID or its page's address")
    add("-o", "--output", type=absolute, metavar="FILE", help="the job file (default: job.yaml)")
    add("--install", action="store_true", help="write its crontab entry too")


def _doctor(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="a script, notebook, config, dataset or model's folder; never run")
    _add_need(parser)
    add("--send", action="store_true", help="send a test message with a picture")
    add("--json", action="store_true", help="print one JSON object")


def _completion(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"))


def _no_arguments(_parser: ArgumentParser) -> None:
    """For a command that takes only --config."""


# Each runs the module of its name in `watcher.cli.commands`.
_COMMANDS = (
    ("setup", _setup, "Choose where messages go, send a test, and save it in your defaults."),
    ("launch", _launch, "Check the GPU, start a command detached, and watch it."),
    ("check", _check, "Look once, print the report, and send what is due."),
    ("status", _status, "Show every job that is live, or has ended in the last 7 days."),
    ("mute", _mute, "Silence a job, or one of its rules, for a while. Its end is still sent."),
    ("unmute", _unmute, "End a job's mutes."),
    ("install", _install, "Write a job's crontab entry, or replace it."),
    ("uninstall", _uninstall, "Remove a job's crontab entry."),
    ("list", _list, "Show the installed jobs."),
    ("watch", _watch, "Check in a foreground loop, and keep state, where there is no cron."),
    ("init", _init, "Write a job file for a process, a container, or a job on a cluster or the Hub."),
    ("doctor", _doctor, "Say whether this machine, and these scripts, datasets or models, are ready to train."),
    ("completion", _completion, "Print a shell's completion script."),
    ("schema", _no_arguments, "Print the job file's JSON Schema, for editors."),
)


def _add_config(parser: ArgumentParser) -> None:
    """It has no default, which would overwrite a --config that stands before the command."""
    text = "your defaults (~/.config/watcher/config.yaml)"
    parser.add_argument("--config", type=absolute, metavar="FILE", default=SUPPRESS, help=text)


def _add_jobs(parser: ArgumentParser, text: str = "a job file, or a folder of them") -> None:
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=text)
    _add_auto(parser)


def _add_auto(parser: ArgumentParser) -> None:
    parser.add_argument("--auto", action="store_true", help="find your training jobs, in place of JOB")


def _add_state_to_read(parser: ArgumentParser) -> None:
    text = "look only in this state folder (default: all that are known)"
    parser.add_argument("--state", type=absolute, metavar="DIR", help=text)


def _add_every(parser: ArgumentParser) -> None:
    duration = _argument_type(units.parse_duration)
    parser.add_argument("--every", type=duration, default="5m", metavar="TIME", help="the interval (default: 5m)")


def _add_need(parser: ArgumentParser) -> None:
    text = "free VRAM that the job needs (default: 6GB)"
    parser.add_argument("--need", type=_argument_type(units.parse_size), default="6GB", metavar="SIZE", help=text)


def _argument_type(parse: Callable[[str], object]) -> Callable[[str], object]:
    """Argparse would hide the reason of a ValueError."""

    def convert(text: str) -> object:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"cannot use `{text}`: {error}") from None

    return convert
