"""A chart as a PNG: from the QuickChart server, or drawn here when none answers."""

import io
import ipaddress
import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.present import chart as charts
from watcher.present.chart import ALARM, COLOURS, HEIGHT, MOST_X_LABELS, WIDTH, Chart
from watcher.support import isolate
from watcher.support.environment import extra_variables
from watcher.support.errors import WatcherError, describe

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# For all of a check's pictures together, since the texts wait for them.
_FETCH_SECONDS = 4
_DRAW_SECONDS = 20

_REQUEST_SECONDS = 2
_PNG_SIGNATURE = b"\x89PNG"
_PRIVATE_DOMAINS = (".local", ".internal", ".localhost", ".lan", ".home.arpa")
_INCHES = (WIDTH / 100, HEIGHT / 100)
_DOTS_PER_INCH = 150


class Picture(Struct, frozen=True):
    png: bytes | None = None
    failure: str | None = None  # why it could not be drawn


def make_all(wanted: Sequence[tuple[Chart, Job]]) -> list[Picture]:
    """A picture of each chart, which comes with its job."""
    pictures = _fetch_all(wanted)
    pictures |= _draw_all({index: chart for index, (chart, _) in enumerate(wanted) if index not in pictures})
    return [pictures.get(index, Picture()) for index in range(len(wanted))]


def _fetch_all(wanted: Sequence[tuple[Chart, Job]]) -> dict[int, Picture]:
    fetches = {index: partial(_fetch_for, job, chart) for index, (chart, job) in enumerate(wanted) if job.quickchart}
    fetched = isolate.calls(fetches, _FETCH_SECONDS, _FETCH_SECONDS)
    return {index: Picture(png) for index, png in fetched if isinstance(png, bytes)}


def _draw_all(missing: dict[int, Chart]) -> dict[int, Picture]:
    indexes = list(missing)
    tasks = [[partial(draw, chart)] for chart in missing.values()]
    pictures = {}
    for task, _, drawn in isolate.steps(tasks, _DRAW_SECONDS, _DRAW_SECONDS):
        if isinstance(drawn, isolate.Failed):
            pictures[indexes[task]] = Picture(failure=drawn.why)
        else:
            pictures[indexes[task]] = Picture(drawn)
    return pictures


def _fetch_for(job: Job, chart: Chart) -> bytes | None:
    with extra_variables(job.environment):  # its `env_file` may name a proxy
        return fetch(chart, job.quickchart or "")


def is_public(address: str) -> bool:
    """Could a server on the internet fetch this? Judged by its spelling."""
    try:
        host = urlsplit(address).hostname or ""
    except ValueError:
        return False
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith(_PRIVATE_DOMAINS)


def fetch(chart: Chart, server: str) -> bytes | None:
    import httpx

    request = {"chart": charts.configuration(chart), "width": WIDTH, "height": HEIGHT, "backgroundColor": "white"}
    address = f"{server.rstrip('/')}/chart"
    try:
        answer = httpx.post(address, json=request, timeout=_REQUEST_SECONDS, trust_env=is_public(server))
    except (httpx.HTTPError, httpx.InvalidURL):
        return None
    if answer.status_code != httpx.codes.OK:  # an error comes as a picture too
        return None
    return answer.content if answer.content.startswith(_PNG_SIGNATURE) else None


def draw(chart: Chart) -> bytes:
    try:
        from matplotlib.figure import Figure
    except Exception as error:  # one that was built for another numpy fails in several ways
        raise WatcherError(f"matplotlib cannot be imported ({describe(error)}); install it again") from None

    figure = Figure(figsize=_INCHES, dpi=_DOTS_PER_INCH, layout="tight")
    axes = figure.subplots()
    lines = _draw_curves(axes, chart)
    if chart.nan_at is not None:
        _draw_nan_line(axes, chart.nan_at)
    _label_x_axis(axes, chart)
    axes.grid(alpha=0.3)
    axes.set_title(_literal(chart.title), pad=24, fontweight="bold")
    axes.legend(handles=lines, loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=len(lines), frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()


def _draw_curves(left: "Axes", chart: Chart) -> list["Line2D"]:
    right = left.twinx() if len(chart.curves) > 1 else left
    lines = []
    for index, curve in enumerate(chart.curves):
        axes = right if index else left
        values = [math.nan if value is None else value for value in curve.values]
        lines += axes.plot(values, color=COLOURS[index], marker="o", markersize=3, label=_literal(curve.name))
        if curve.limit is not None:
            axes.axhline(curve.limit, color=COLOURS[index], linestyle="--", linewidth=1)
    if chart.curves[0].logarithmic:
        left.set_yscale("log")
    return lines


def _draw_nan_line(axes: "Axes", index: int) -> None:
    axes.axvline(index, color=ALARM, linewidth=1)
    box = {"facecolor": "#333", "edgecolor": "none", "boxstyle": "round"}
    axes.text(index, y=0.5, s="NaN", color="white", ha="center", bbox=box, transform=axes.get_xaxis_transform())


def _label_x_axis(axes: "Axes", chart: Chart) -> None:
    count = len(chart.labels)
    labelled = range(0, count, math.ceil(count / MOST_X_LABELS))
    axes.set_xticks(labelled, [chart.labels[index] for index in labelled])
    axes.set_xlim(left=-0.5, right=count - 0.5)
    axes.set_xlabel(chart.unit)


def _literal(text: str) -> str:
    """matplotlib reads text between dollar signs as TeX."""
    return text.replace("$", r"\$")
