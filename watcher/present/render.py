"""Words a report through the Jinja templates. Whatever fails, the headline is left."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import msgspec

from watcher import templates
from watcher.judge.rules import RULE_IDS, RULES
from watcher.model.run import State
from watcher.model.severity import EXIT_CODE
from watcher.present.filters import FILTERS
from watcher.present.report import Report
from watcher.support import isolate
from watcher.support.errors import WatcherError, describe
from watcher.support.files import read_small
from watcher.support.redact import clip, redact, shorten

if TYPE_CHECKING:
    import jinja2

WORDING_FAILED = "The wording of the full message failed"

_SHOW_PROCESSES = {rule.id for rule in RULES if rule.traits.shows_processes}
_OWN_TEMPLATE_SECONDS = 5
_LARGEST_TEMPLATE = 256 * 1024
_LONGEST_TEXT = 1_000_000
_LONGEST_REASON = 300


@cache
def _environment() -> "jinja2.Environment":
    import jinja2  # here, so that a broken one costs the wording and not the message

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
def compile_own(path: str) -> "jinja2.Template":
    return _environment().from_string(read_small(Path(path), _LARGEST_TEMPLATE).decode("utf-8-sig", "replace"))


def explain(path: str, error: Exception) -> str:
    from jinja2 import TemplateSyntaxError

    if isinstance(error, TemplateSyntaxError):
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
    [text] = report_texts([(report, own)], **event)
    return text


def report_texts(reports: Sequence[tuple[Report, str | None]], **event: Any) -> list[str]:
    """Many at once, each with its own template. One that hangs is waited for once, however many share it."""
    users: dict[str, list[Report]] = defaultdict(list)
    for report, own in reports:
        if own:
            users[own].append(report)
    own_texts = _own_texts(users, event)
    texts = []
    for report, own in reports:
        text = next(own_texts[own]) if own else None
        texts.append(text if isinstance(text, str) else _built_in_text(report, event, text))
    return texts


def _variables(report: Report, event: Mapping[str, Any]) -> dict[str, Any]:
    shows_processes = any(alert.rule in _SHOW_PROCESSES for alert in report.alerts)
    extras = {"event": None, "chat": False, "headline": headline(report), "shows_processes": shows_processes}
    return {**extras, **msgspec.to_builtins(report), **event}


def _built_in_text(report: Report, event: Mapping[str, Any], own_failure: WatcherError | None) -> str:
    variables = _variables(report, event)
    if own_failure:
        note = f"the template failed: {shorten(str(own_failure), _LONGEST_REASON)}"
        variables.update(notes=[*report.notes, note], template_failure=note)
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


def _own_texts(users: Mapping[str, list[Report]], event: Mapping[str, Any]) -> dict[str, Iterator[str | WatcherError]]:
    """Each template runs in a child, since it may loop without end or lie on a hung disk."""
    tasks = {path: partial(_fill_own, path, reports, event) for path, reports in users.items()}
    results: dict[str, list[str | WatcherError]] = defaultdict(list)
    for path, result in isolate.stream(tasks, _OWN_TEMPLATE_SECONDS):
        if isinstance(result, isolate.Failed):
            why = f"it did not end within {_OWN_TEMPLATE_SECONDS} s" if result.hung else result.why
            results[path].append(WatcherError(f"{path}: {why}"))
        else:
            results[path].append(result)
    # The failure that ended a child holds for the reports that it did not reach.
    return {path: chain(texts, repeat(texts[-1])) for path, texts in results.items()}


def _fill_own(path: str, reports: Iterable[Report], event: Mapping[str, Any]) -> Iterator[str | WatcherError]:
    for report in reports:
        try:
            yield _printed(compile_own(path).generate(_variables(report, event)))
        except Exception as error:
            yield WatcherError(explain(path, error))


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
