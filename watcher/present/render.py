"""Turns a report into text with the Jinja templates. If all else fails, the headline is still there."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import msgspec

from watcher.jobfile.schema import RUNNER_KEYS
from watcher.judge.rules import RULE_IDS, RULES
from watcher.model.run import State
from watcher.model.severity import EXIT_CODE
from watcher.present.report import Report, runner_details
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
_LONGEST_JOB_NAME = 60
_ESSENTIAL_FIELDS = ("job", "file", "status", "state", "alerts", "checked_at")


def _environment() -> "jinja2.Environment":
    from watcher.present.engine import ENVIRONMENT  # here, so that a broken Jinja costs the wording and not the message

    return ENVIRONMENT


def template(name: str, **variables: object) -> str:
    return _environment().get_template(name).render(**variables)


def precompile() -> None:
    """Compile the built-in templates now, so that each child process need not."""
    for name in _environment().list_templates(extensions=["j2"]):
        _environment().get_template(name)


@cache
def compile_own(path: str) -> "jinja2.Template":
    """A template of the user's."""
    source = read_small(Path(path), _LARGEST_TEMPLATE).decode("utf-8-sig", "replace")
    return _environment().from_string(source)


def explain(path: str, error: Exception) -> str:
    from jinja2 import TemplateSyntaxError

    if isinstance(error, TemplateSyntaxError):
        return f"{path}:{error.lineno}: {error.message}"
    reason = describe(error)
    if path in reason:
        return reason
    return f"{path}: {reason}"


def headline(report: Report, kind: str | None = None, recovered: Sequence[str] = ()) -> str:
    """The first line, which is all that a lock screen shows. `kind` is that of the message."""
    if kind == "recovery":
        still = "still: " if report.alerts else ""
        return title("RECOVERED", report.job, f"{', '.join(recovered)} cleared; {still}{report.summary}")
    if kind == "notice" and report.notices:
        return title("NOTICE", report.job, report.notices[0].summary)
    if kind == "restart":
        return title("REQUEUED", report.job, f"it starts again; {report.summary}")
    severity = report.alerts[0].severity if report.alerts else report.status
    if kind == "reminder":
        return title(f"STILL {severity.upper()}", report.job, report.summary)
    return title(severity.upper(), report.job, report.summary)


def title(word: str, job: str, summary: str) -> str:
    return f"{word} {clip(job, _LONGEST_JOB_NAME)}: {summary}"


def report_text(report: Report, own: str | None = None, **event: Any) -> str:
    """`own` is the user's template. If it fails, the built-in one is used, and then plain text. Each says why."""
    [text] = report_texts([(report, own)], **event)
    return text


def report_texts(reports: Sequence[tuple[Report, str | None]], **event: Any) -> list[str]:
    """Many at once, each with its own template. One that hangs is waited for once, however many share it."""
    by_template: dict[str, list[Report]] = defaultdict(list)
    for report, own in reports:
        if own:
            by_template[own].append(report)
    own_texts = _own_texts(by_template, event)

    def text_of(report: Report, own: str | None) -> str:
        if not own:
            return _built_in_text(report, event, own_failure=None)
        result = next(own_texts[own])
        if isinstance(result, WatcherError):
            return _built_in_text(report, event, own_failure=result)
        return result

    return [text_of(report, own) for report, own in reports]


def _variables(report: Report, event: Mapping[str, Any]) -> dict[str, Any]:
    extras = {
        "event": None,
        "chat": False,
        "headline": headline(report),
        "shows_processes": any(alert.rule in _SHOW_PROCESSES for alert in report.alerts),
        "runner_details": runner_details(report),
    }
    return {**extras, **msgspec.to_builtins(report), **event}


def _built_in_text(report: Report, event: Mapping[str, Any], own_failure: WatcherError | None) -> str:
    variables = _variables(report, event)
    if own_failure:
        variables["template_failure"] = f"the template failed: {shorten(str(own_failure), _LONGEST_REASON)}"
    try:
        from watcher.present import layout  # a check that prints nothing does not load it

        variables |= layout.sections(report, variables["event"])
        return re.sub(r"\n{3,}", "\n\n", template("report.j2", **variables)).strip()
    except Exception as error:
        return plain_text(variables["headline"], _other_news(report, variables["event"]), error)


def plain_text(first_line: str, news: Iterable[str], error: Exception) -> str:
    """Needs no template and no filter."""
    reason = shorten(describe(error), _LONGEST_REASON)
    return redact("\n".join([first_line, "", f"{WORDING_FAILED}: {reason}", *news]))


def _other_news(report: Report, event: dict[str, Any] | None) -> list[str]:
    news = [f"{alert.severity.upper()} {alert.summary}" for alert in report.alerts[1:]]
    news += [f"Notice: {notice.summary}" for notice in report.notices]
    if event:
        news += [f"Earlier {item['kind']}: {item['summary']}" for item in event["digest"]]
    return news


def _own_texts(
    by_template: Mapping[str, list[Report]], event: Mapping[str, Any]
) -> dict[str, Iterator[str | WatcherError]]:
    """Each template runs in a child, since it may loop without end or lie on a hung disk."""
    tasks = {path: partial(_fill_own, path, reports, event) for path, reports in by_template.items()}
    results: dict[str, list[str | WatcherError]] = defaultdict(list)
    for path, result in isolate.stream(tasks, _OWN_TEMPLATE_SECONDS):
        if isinstance(result, isolate.Failed):
            result = _child_failure(path, result)
        results[path].append(result)
    # The failure that ended a child holds for the reports that it did not reach.
    return {path: chain(texts, repeat(texts[-1])) for path, texts in results.items()}


def _child_failure(path: str, failure: isolate.Failed) -> WatcherError:
    if failure.hung:
        return WatcherError(f"{path}: it did not end within {_OWN_TEMPLATE_SECONDS} s")
    return WatcherError(f"{path}: {failure.why}")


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
    """If a job's values cannot be written, its state and its alerts still are, and so are the other jobs."""
    try:
        return _metrics(reports)
    except Exception:
        return _metrics([_writable(report) for report in reports])


def _metrics(reports: Sequence[Report]) -> str:
    plain = msgspec.to_builtins(reports)
    names = {"states": get_args(State), "rules": RULE_IDS, "runners": list(RUNNER_KEYS)}
    return template("prometheus.j2", reports=plain, codes=EXIT_CODE, **names)


def _writable(report: Report) -> Report:
    try:
        _metrics([report])
    except Exception:
        return Report(**{name: getattr(report, name) for name in _ESSENTIAL_FIELDS})
    return report
