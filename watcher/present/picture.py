"""A chart as a PNG: from the QuickChart server, or drawn here when none answers."""

import io
import ipaddress
import math
from collections.abc import Sequence
from functools import partial
from urllib.parse import urlsplit

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.present import chart as charts
from watcher.present.chart import ALARM, COLOURS, HEIGHT, WIDTH, Chart
from watcher.support import isolate
from watcher.support.errors import WatcherError, describe

# For all of a check's pictures together, since the texts wait for them.
_FETCH_SECONDS = 4
_DRAW_SECONDS = 20


class Picture(Struct, frozen=True):
    png: bytes | None = None
    failure: str | None = None  # why it could not be drawn


def make_all(wanted: Sequence[tuple[Chart, Job]]) -> list[Picture]:
    """A picture of each chart, which comes with its job."""
    fetches = {index: partial(_fetch_for, job, chart) for index, (chart, job) in enumerate(wanted) if job.quickchart}
    fetched = isolate.calls(fetches, _FETCH_SECONDS, _FETCH_SECONDS)
    pictures = {index: Picture(png) for index, png in fetched if isinstance(png, bytes)}
    missing = {index: chart for index, (chart, _) in enumerate(wanted) if index not in pictures}
    indexes = list(missing)
    drawings = [[partial(draw, chart)] for chart in missing.values()]
    for task, _, drawn in isolate.steps(drawings, _DRAW_SECONDS, _DRAW_SECONDS):
        pictures[indexes[task]] = Picture(drawn) if isinstance(drawn, bytes) else Picture(failure=drawn.why)
    return [pictures.get(index, Picture()) for index in range(len(wanted))]


def _fetch_for(job: Job, chart: Chart) -> bytes | None:
    with job.variables():  # its `env_file` may name a proxy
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
        return "." in host and not host.endswith((".local", ".internal", ".localhost", ".lan", ".home.arpa"))


def fetch(chart: Chart, server: str) -> bytes | None:
    import httpx

    request = {"chart": charts.configuration(chart), "width": WIDTH, "height": HEIGHT, "backgroundColor": "white"}
    try:
        answer = httpx.post(f"{server.rstrip('/')}/chart", json=request, timeout=2, trust_env=is_public(server))
    except (httpx.HTTPError, httpx.InvalidURL):
        return None
    # An error comes as a picture too.
    return answer.content if answer.status_code == 200 and answer.content.startswith(b"\x89PNG") else None


def draw(chart: Chart) -> bytes:
    try:
        from matplotlib.figure import Figure
    except Exception as error:  # one that was built for another numpy fails in several ways
        raise WatcherError(f"matplotlib cannot be imported ({describe(error)}); install it again") from None

    figure = Figure(figsize=(WIDTH / 100, HEIGHT / 100), dpi=150, layout="tight")
    left = figure.subplots()
    right = left.twinx() if len(chart.curves) > 1 else left
    drawn = []
    for index, curve in enumerate(chart.curves):
        axes = right if index else left
        values = [math.nan if value is None else value for value in curve.values]
        drawn += axes.plot(values, color=COLOURS[index], marker="o", markersize=3, label=_literal(curve.name))
        if curve.limit is not None:
            axes.axhline(curve.limit, color=COLOURS[index], linestyle="--", linewidth=1)
    if chart.curves[0].logarithmic:
        left.set_yscale("log")
    if chart.nan_at is not None:
        left.axvline(chart.nan_at, color=ALARM, linewidth=1)
        box = {"facecolor": "#333", "edgecolor": "none", "boxstyle": "round"}
        left.text(chart.nan_at, 0.5, "NaN", color="white", ha="center", bbox=box, transform=left.get_xaxis_transform())
    ticks = range(0, len(chart.labels), math.ceil(len(chart.labels) / 8))
    left.set_xticks(ticks, [chart.labels[tick] for tick in ticks])
    left.set_xlim(-0.5, len(chart.labels) - 0.5)
    left.set_xlabel(chart.unit)
    left.grid(alpha=0.3)
    left.set_title(_literal(chart.title), pad=24, fontweight="bold")
    left.legend(handles=drawn, loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=len(drawn), frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()


def _literal(text: str) -> str:
    """matplotlib reads text between dollar signs as TeX."""
    return text.replace("$", r"\$")
