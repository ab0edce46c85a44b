"""Words a report through the Jinja templates."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from watcher import templates
from watcher.errors import describe
from watcher.files import read_small
from watcher.filters import FILTERS
from watcher.redact import clip, redact
from watcher.report import Report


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


@cache
def compile_own(path: str) -> jinja2.Template:
    return _environment().from_string(read_small(Path(path), 256 * 1024).decode("utf-8-sig", "replace"))


def explain(path: str, error: Exception) -> str:
    if isinstance(error, jinja2.TemplateSyntaxError):
        return f"{path}:{error.lineno}: {error.message}"
    return describe(error) if path in describe(error) else f"{path}: {describe(error)}"


def headline(report: Report, kind: str | None = None, recovered: Sequence[str] = ()) -> str:
    """The line that must do on a lock screen."""
    word, summary = (report.alerts[0].severity if report.alerts else report.status).upper(), report.summary
    if kind == "recovery":
        word, summary = ("RECOVERED", f"{', '.join(recovered)} cleared; {'still: ' if report.alerts else ''}{summary}")
    elif kind == "restart":
        word, summary = "REQUEUED", f"it starts again; {summary}"
    elif kind == "reminder":
        word = f"STILL {word}"
    return f"{word} {clip(report.job, 60)}: {summary}"


def report_text(report: Report, own: str | None = None, **event: Any) -> str:
    """`own` is the user's template. If it fails, the built-in one stands in, and says so."""
    variables = {"event": None, "chat": False, "headline": headline(report), **msgspec.to_builtins(report), **event}
    if own:
        try:
            if text := redact(compile_own(own).render(variables)).strip():
                return text
            trouble = f"{own}: it printed nothing"
        except Exception as error:
            trouble = explain(own, error)
        variables["notes"] = [*report.notes, f"the template failed: {trouble}"]
    return re.sub(r"\n{3,}", "\n\n", template("report.j2", **variables)).strip()
