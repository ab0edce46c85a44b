"""`watcher setup`"""

import json
import os
import re
import sys
from argparse import Namespace
from pathlib import Path

from watcher.cli.console import say, warn
from watcher.cli.setup.questions import confirm
from watcher.cli.setup.services import ask_for_url
from watcher.deliver import sending
from watcher.doctor import targets
from watcher.jobfile import loader
from watcher.jobfile.defaults import add_target
from watcher.jobfile.finder import resolved
from watcher.jobfile.schema import Job
from watcher.model.severity import EXIT_CODE
from watcher.support.errors import WatcherError
from watcher.support.redact import redact

_NEXT = "To have every training job of yours watched, run `watcher install --auto`."
_VARIABLE = r"\$\{(\w+)\}"  # tgram://${TOKEN}/4242
_ONLY_IN_THIS_SHELL = """\
cron does not have {name}, and checks no job without it.
To fix it: put {name}=… into a file, and name that as `env_file` in your defaults."""


def run(arguments: Namespace) -> int:
    config = resolved(arguments.config or loader.default_config())
    existing = _usable(config)
    url = arguments.url or _ask()
    job = _with_only(url, existing)
    while not _test_arrives(job, config):
        if arguments.url or not confirm("Try again?"):
            warn(f"{config} was not changed")
            return EXIT_CODE["critical"]
    add_target(config, url)
    say(f"It is saved in this file, which only you can read:\n  {config}")
    _warn_of_shell_variables(url, job)
    say(_NEXT)
    return 0


def _usable(config: Path) -> Path | None:
    """None if there is no such file yet."""
    if not config.exists():
        return None
    if errors := loader.load_defaults(config).errors:
        raise WatcherError("\n".join([*errors, "fix that first; nothing was changed"]))
    return config


def _ask() -> str:
    if not (sys.stdin and sys.stdin.isatty()):
        raise WatcherError("there is no terminal to ask at; give the target as `watcher setup URL`")
    return ask_for_url()


def _warn_of_shell_variables(url: str, job: Job) -> None:
    for name in sorted(set(re.findall(_VARIABLE, url)).difference(job.environment)):
        warn(_ONLY_IN_THIS_SHELL.format(name=name))


def _with_only(url: str, config: Path | None) -> Job:
    """The user's defaults, with this as their one target. Its variables are filled in as they will be later."""
    text = json.dumps({"pid": 1, "notify": url}, ensure_ascii=False)
    variables = {**os.environ, "XDG_CONFIG_HOME": os.devnull}  # so that no other defaults are read
    job = loader.load(Path.cwd() / "URL", config, variables, text)
    if job.errors or not job.notify:
        reasons = [
            error.partition("notify")[2].lstrip(":[0] ").removeprefix("cannot use the value: ") for error in job.errors
        ]
        raise WatcherError(f"this URL cannot be used: {'; '.join(reasons) or 'it names no service'}")
    if problems := sending.unusable_targets(job):
        raise WatcherError(f"this URL cannot be used: {problems[0]}")
    return job


def _test_arrives(job: Job, config: Path) -> bool:
    """A picture that did not arrive is explained, but the target is still worth having."""
    say("Sending a test…")
    findings = list(targets.examine(job, config, send=True))
    for finding in findings:
        summary = redact(finding.summary, job.secrets)
        if finding.severity == "ok":
            say(f"{summary[0].upper()}{summary[1:]}.")
        else:
            warn(f"{summary}\nTo fix it: {finding.fix}.")
    return all(finding.severity != "critical" for finding in findings)
