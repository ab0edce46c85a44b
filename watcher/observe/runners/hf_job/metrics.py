"""A running job's GPUs and RAM. The first event of the Hub's stream is the present."""

from http import HTTPStatus
from typing import Any

from msgspec import Struct

from watcher.model.gpu import Gpu
from watcher.model.host import Pool, Ram
from watcher.observe.runners.engines import Deadline
from watcher.observe.runners.hf_job.api import NOT_UNDERSTOOD, Api, Refusal, as_count, as_object
from watcher.observe.runners.hf_job.calls import Call
from watcher.observe.runners.hf_job.events import Events
from watcher.observe.runners.hf_job.flavours import BY_NAME
from watcher.support.errors import WatcherError

PATIENCE_SECONDS = 4  # a sample comes every second

_HAS_ENDED = (HTTPStatus.NOT_ACCEPTABLE, HTTPStatus.INTERNAL_SERVER_ERROR)
_NO_SAMPLE = "the Hub sent no sample"
_MOST_CARDS = 64


class Metrics(Struct):
    gpus: list[Gpu] = []
    ram: Ram | None = None
    trouble: str = ""
    may_pass: bool = False  # the Hub answers so for a job that has just ended, or that still awaits its hardware


def read_metrics(api: Api, call: Call, patience: Deadline, flavour: str) -> Metrics:
    try:
        api.accepted(call)
        samples = Events(call).read(patience.left)
    except Refusal as refusal:
        return Metrics(trouble=str(refusal), may_pass=refusal.status in _HAS_ENDED)
    except WatcherError as error:
        return Metrics(trouble=str(error))
    if not samples:
        return Metrics(trouble=_NO_SAMPLE, may_pass=True)
    metrics = Metrics(_gpus(samples[0], flavour), _ram(samples[0]))
    return metrics if metrics.gpus or metrics.ram else Metrics(trouble=NOT_UNDERSTOOD)


def _gpus(sample: dict[str, Any], flavour: str) -> list[Gpu]:
    """The Hub names each by a random id. In the order of those, a card keeps its index from check to check."""
    name = BY_NAME[flavour].card if flavour in BY_NAME else ""
    cards = [as_object(card) for _, card in sorted(as_object(sample.get("gpus")).items())[:_MOST_CARDS]]
    return [
        Gpu(
            index,
            name or "GPU",
            used_bytes=as_count(card.get("memory_used_bytes")),
            total_bytes=as_count(card.get("memory_total_bytes")) or None,
            utilization=as_count(card.get("utilization")),
        )
        for index, card in enumerate(cards)
    ]


def _ram(sample: dict[str, Any]) -> Ram | None:
    used, total = as_count(sample.get("memory_used_bytes")), as_count(sample.get("memory_total_bytes"))
    return Ram([Pool("the job", used, total)]) if used is not None and total else None
