"""Words a report through the Jinja templates. Whatever fails, the headline is left."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args

import jinja2
import msgspec

from watcher import guard, templates
from watcher.errors import WatcherError, describe
from watcher.files import read_small
from watcher.filters import FILTERS
from watcher.model.severity import EXIT_CODE
from watcher.redact import clip, redact, shorten
from watcher.report import Report
from watcher.snapshot import State
from watcher.verdict import RULE_IDS

WORDING_FAILED = "The wording of the full message failed"

_OWN_TEMPLATE_SECONDS = 5
_LARGEST_TEMPLATE = 256 * 1024
_LONGEST_TEXT = 1_000_000
_LONGEST_REASON = 300

# A template that hung once is not waited for again by this process, however many jobs share it.
_hung_templates: dict[str, guard.Failed] = {}


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(templates.__file__).parent),
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # a template is compiled far more often than it is used twice
    )
    environment.filters.update(FILTERS)
    return environment


def template(name: str, **variables: object) -> str:
    return _environment().get_template(name).render(**variables)


def precompile() -> None:
    """Compile the built-in templates now, so that each child process need not."""
    for name in _environment().list_templates(extensions=["j2"]):
        _environment().get_template(name)


@cache
def compile_own(path: str) -> jinja2.Template:
    return _environment().from_string(read_small(Path(path), _LARGEST_TEMPLATE).decode("utf-8-sig", "replace"))


def explain(path: str, error: Exception) -> str:
    if isinstance(error, jinja2.TemplateSyntaxError):
        return f"{path}:{error.lineno}: {error.message}"
    return describe(error) if path in describe(error) else f"{path}: {describe(error)}"


def headline(report: Report, kind: str | None = None, recovered: Sequence[str] = ()) -> str:
    """The line that must do on a lock screen."""
    word = (report.alerts[0].severity if report.alerts else report.status).upper()
    summary = report.summary
    if kind == "recovery":
        still = "still: " if report.alerts else ""
        word, summary = "RECOVERED", f"{', '.join(recovered)} cleared; {still}{summary}"
    elif kind == "restart":
        word, summary = "REQUEUED", f"it starts again; {summary}"
    elif kind == "reminder":
        word = f"STILL {word}"
    return title(word, report.job, summary)


def title(word: str, job: str, summary: str) -> str:
    return f"{word} {clip(job, 60)}: {summary}"


def report_text(report: Report, own: str | None = None, **event: Any) -> str:
    """`own` is the user's template. The built-in one stands in for it, and plain lines for that. Each says so."""
    variables = {"event": None, "chat": False, "headline": headline(report), **msgspec.to_builtins(report), **event}
    if own:
        text = _own_text_in_time(own, variables)
        if isinstance(text, str):
            return text
        failure = f"the template failed: {shorten(text.why, _LONGEST_REASON)}"
        variables.update(notes=[*report.notes, failure], template_failure=failure)
    try:
        return re.sub(r"\n{3,}", "\n\n", template("report.j2", **variables)).strip()
    except Exception as error:
        return plain_text(variables["headline"], _other_news(report, variables["event"]), error)


def plain_text(first_line: str, news: Iterable[str], error: Exception) -> str:
    """Needs no template and no filter."""
    reason = shorten(describe(error), _LONGEST_REASON)
    return redact("\n".join([first_line, "", f"{WORDING_FAILED}: {reason}", *news]))


def _other_news(report: Report, event: dict[str, Any] | None) -> list[str]:
    news = [f"{alert.severity.upper()} {alert.summary}" for alert in report.alerts[1:]]
    if event:
        news += [f"Earlier {item['kind']}: {item['summary']}" for item in event["digest"]]
    return news


def _own_text_in_time(path: str, variables: dict[str, Any]) -> str | guard.Failed:
    """In a child: the template may loop without end, or lie on a hung disk."""
    if path in _hung_templates:
        return _hung_templates[path]
    text = guard.call(partial(_own_text, path, variables), _OWN_TEMPLATE_SECONDS)
    if isinstance(text, guard.Failed) and text.hung:
        text = _hung_templates[path] = guard.Failed(f"{path}: it did not end within {_OWN_TEMPLATE_SECONDS} s")
    return text


def _own_text(path: str, variables: dict[str, Any]) -> str:
    try:
        return _printed(compile_own(path).generate(variables))
    except Exception as error:
        raise WatcherError(explain(path, error)) from None


def _printed(pieces: Iterable[str]) -> str:
    kept, length = [], 0
    for piece in pieces:
        kept.append(piece)
        length += len(piece)
        if length > _LONGEST_TEXT:
            raise WatcherError(f"it printed more than {_LONGEST_TEXT:,} characters")
    text = redact("".join(kept)).strip()
    if not text:
        raise WatcherError("it printed nothing")
    return text


def prometheus(reports: Sequence[Report]) -> str:
    """A job whose values cannot be written keeps its state and its alerts, and costs the others nothing."""
    try:
        return _metrics(reports)
    except Exception:
        return _metrics([_writable(report) for report in reports])


def _metrics(reports: Sequence[Report]) -> str:
    plain = msgspec.to_builtins(reports)
    return template("prometheus.j2", reports=plain, states=get_args(State), rules=RULE_IDS, codes=EXIT_CODE)


def _writable(report: Report) -> Report:
    try:
        _metrics([report])
    except Exception:
        kept = ("job", "file", "status", "state", "alerts", "checked_at")
        return Report(**{name: getattr(report, name) for name in kept})
    return report
