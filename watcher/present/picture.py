"""A chart as a PNG: from the QuickChart server, or drawn here when none answers."""

import ipaddress
from collections.abc import Sequence
from functools import partial
from urllib.parse import urlsplit

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.present.chart import Chart, quickchart
from watcher.present.chart.stored import HEIGHT, WIDTH
from watcher.support import isolate
from watcher.support.environment import extra_variables
from watcher.support.errors import WatcherError, describe

# For all of a check's pictures together, since the texts wait for them.
_FETCH_SECONDS = 4
_DRAW_SECONDS = 20

_REQUEST_SECONDS = 2
_PNG_SIGNATURE = b"\x89PNG"
_PRIVATE_DOMAINS = (".local", ".internal", ".localhost", ".lan", ".home.arpa")
_PIXEL_RATIO = 3  # a phone has about three dots for each pixel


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

    size = {"width": WIDTH, "height": HEIGHT, "devicePixelRatio": _PIXEL_RATIO}
    request = {"chart": quickchart.configuration(chart), "backgroundColor": "white", **size}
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
        from watcher.present.chart import drawing
    except Exception as error:  # one that was built for another numpy fails in several ways
        raise WatcherError(f"matplotlib cannot be imported ({describe(error)}); install it again") from None
    return drawing.png(chart, _PIXEL_RATIO)
