"""Hands messages to the notifiers, each target in a child of its own. A text never waits on an upload.

A burst is many jobs with news for one chat. It gets one digest for all of them.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from importlib.metadata import EntryPoints, entry_points
from itertools import chain

from msgspec import Struct

from watcher.deliver.message import compose, leading_event
from watcher.deliver.outbox import Event
from watcher.jobfile.schema import Job, Target
from watcher.model.severity import RANK
from watcher.notifiers import Notifier
from watcher.notifiers.terms import ANSWER_SECONDS, NO_ANSWER, SendsPictureLater
from watcher.present import picture, render
from watcher.present.chart import Chart
from watcher.present.picture import Picture
from watcher.support import isolate
from watcher.support.environment import extra_variables
from watcher.support.errors import WatcherError
from watcher.support.redact import secrets_in, shorten

SEND_SECONDS = ANSWER_SECONDS + 10  # with time to load the notifier and to word the message
_ALL_SENDS_SECONDS = 100
FEWEST_IN_A_BURST = 3  # jobs
_NETWORK_VARIABLES = ("_PROXY", "_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR", "NETRC")
_MOST_PICTURES = 12
_MOST_SILENCES = 3  # then a target is left for the next check, so that the others get their turn
_LONGEST_ERROR = 400


class Shipment(Struct, eq=False):
    """The messages of one job for one target, and what became of them."""

    job: Job
    target: Target
    batches: Sequence[Sequence[Event]]
    dropped: int = 0
    lookups: tuple[str, str] | None = None  # for a digest of many jobs
    sent: int = 0
    error: str | None = None
    picture_error: str | None = None  # the texts arrived, but a picture did not


Parcel = tuple[Shipment, ...]  # what one child sends: one job's messages, or one digest for a burst


def ship(shipments: Sequence[Shipment]) -> Iterator[Shipment]:
    """Yield a shipment as soon as one of its texts has been sent, or has failed, which ends it."""
    bursts = _bursts(shipments)
    in_a_burst = set(chain.from_iterable(bursts))
    singles = [shipment for shipment in shipments if shipment not in in_a_burst]
    pictures = _pictures(singles)
    if len(bursts) + len(singles) > 1:
        _load_once_for_all(shipments)
    silences: Counter[str] = Counter()  # a child sees it as it stands when that child starts
    tasks = {burst: partial(_send_digest, burst) for burst in bursts}
    tasks |= {(shipment,): partial(_send, shipment, pictures, silences) for shipment in singles}
    for parcel, failure in isolate.stream(tasks, SEND_SECONDS, overall=_ALL_SENDS_SECONDS):
        yield from _count_as_failed(parcel, failure, silences) if failure else _count_as_sent(parcel)


def _count_as_failed(parcel: Parcel, failure: isolate.Failed, silences: Counter[str]) -> Iterator[Shipment]:
    first = parcel[0]
    error = _masked(failure.why, first.job, first.target)
    if first.sent == len(first.batches):
        first.picture_error = error
        return
    silences[first.target.key] += failure.hung or failure.why.startswith(NO_ANSWER)
    for shipment in parcel:
        shipment.error = error
        yield shipment


def _count_as_sent(parcel: Parcel) -> Iterator[Shipment]:
    """A digest stands for every batch of each of its jobs."""
    for shipment in parcel:
        for _ in range(len(shipment.batches) if len(parcel) > 1 else 1):
            shipment.sent += 1
            yield shipment


def _masked(error: str, job: Job, target: Target) -> str:
    return shorten(error, _LONGEST_ERROR, [*job.secrets, *secrets_in(target.url or "", strictly=True)])


def _bursts(shipments: Sequence[Shipment]) -> list[Parcel]:
    """Those that go to a chat together. A job's own template says what may be shown of it, so it joins none."""
    by_route: dict[object, list[Shipment]] = defaultdict(list)
    for shipment in shipments:
        if shipment.target.type == "apprise" and not shipment.job.template:
            by_route[_route(shipment)].append(shipment)
    crowds = [tuple(crowd) for crowd in by_route.values() if len(crowd) >= FEWEST_IN_A_BURST]
    questions = [[partial(_is_chat, crowd[0])] for crowd in crowds]
    if crowds:
        _load_once_for_all(shipments)
    return [crowds[index] for index, _, answer in isolate.steps(questions) if answer is True]


def _route(shipment: Shipment) -> object:
    """The same for jobs that reach one target in one way. A job's `env_file` may name a proxy."""
    target, variables = shipment.target, shipment.job.environment.items()
    network = frozenset((name, value) for name, value in variables if name.upper().endswith(_NETWORK_VARIABLES))
    return target.url, target.key, target.min_severity, network


def _is_chat(shipment: Shipment) -> bool:
    return getattr(open_notifier(shipment.job, shipment.target), "is_chat", False)


def _send_digest(parcel: Parcel) -> Iterator[None]:
    from watcher.deliver import burst
    from watcher.deliver.grouping import JobEvents

    message = burst.compose([JobEvents(each.job, list(chain(*each.batches)), each.lookups) for each in parcel])
    with extra_variables(parcel[0].job.environment):
        open_notifier(parcel[0].job, parcel[0].target).send(message)
    yield None


def _pictures(shipments: Sequence[Shipment]) -> dict[int, Picture]:
    """By the id of their chart. Where there are many, the gravest events get them."""
    shown = [
        (leading_event(batch), shipment.job)
        for shipment in shipments
        if shipment.target.type != "command"
        for batch in shipment.batches
    ]
    wanted: dict[int, tuple[Chart, Job]] = {}
    for event, job in sorted(shown, key=_gravity, reverse=True):
        if event.chart and len(wanted) < _MOST_PICTURES:
            wanted[id(event.chart)] = (event.chart, job)
    return dict(zip(wanted, picture.make_all(list(wanted.values())), strict=True))


def _gravity(shown: tuple[Event, Job]) -> int:
    event, _ = shown
    return RANK[event.status]


def _load_once_for_all(shipments: Sequence[Shipment]) -> None:
    """Children inherit what is loaded here. What cannot be loaded, each of them reports."""
    with suppress(Exception):
        _installed_notifiers()
        if any(shipment.target.type == "apprise" for shipment in shipments):
            import_module("watcher.notifiers.apprise").Apprise({"url": "json://localhost"})
        render.precompile()


def _send(shipment: Shipment, pictures: dict[int, Picture], silences: Counter[str]) -> Iterator[None]:
    if silences[shipment.target.key] >= _MOST_SILENCES:
        raise WatcherError("it did not answer for other jobs, and is tried again at the next check")
    with extra_variables(shipment.job.environment):
        notifier = open_notifier(shipment.job, shipment.target)
        charts = [pictures.get(id(leading_event(batch).chart), Picture()) for batch in shipment.batches]
        for batch, chart in zip(shipment.batches, charts, strict=True):
            notifier.send(compose(shipment.job, batch, shipment.dropped, chart))
            yield None
        for chart in charts:
            if chart.failure:
                raise WatcherError(chart.failure)
            if chart.png and isinstance(notifier, SendsPictureLater):
                notifier.send_picture_later(chart.png)


@cache
def _installed_notifiers() -> EntryPoints:
    return entry_points(group="watcher.notifiers")


def open_notifier(job: Job, target: Target) -> Notifier:
    """Call it in a child: it moves to the job's folder."""
    with suppress(OSError):
        os.chdir(job.path.parent)
    known = _installed_notifiers()
    if target.type not in known.names:
        raise WatcherError(
            f"no notifier of type `{target.type}` is installed; there are {', '.join(sorted(known.names))}"
        )
    notifier: Notifier = known[target.type].load()({**target.options, **({"url": target.url} if target.url else {})})
    return notifier


def unusable_targets(job: Job) -> list[str]:
    """Why any of the job's targets cannot even be set up. Nothing is sent."""
    checks = [partial(_try_to_open, job, target) for target in job.notify]
    return [
        f"{job.notify[index].label}: {_masked(failure.why, job, job.notify[index])}"
        for _, index, failure in isolate.steps([checks], SEND_SECONDS)
        if failure
    ]


def _try_to_open(job: Job, target: Target) -> None:
    with extra_variables(job.environment):
        open_notifier(job, target)
