"""Sends what is pending. An event is saved before it is sent, and removed only after."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Protocol

from msgspec import Struct

from watcher.deliver.outbox import Event, Outbox
from watcher.jobfile.schema import Job, Target
from watcher.present.report import Delivery


class OutboxStore(Protocol):
    """One job's outboxes, and where they are kept."""

    job: Job

    @property
    def outboxes(self) -> dict[str, Outbox]: ...

    def lookups(self) -> tuple[str, str] | None: ...

    def note_sending(self, target: Target, events: Sequence[Event], error: str | None) -> None: ...

    def save(self) -> None: ...


class PendingMessages(Struct, eq=False):
    """All that one job has pending for one target."""

    store: OutboxStore
    target: Target
    batches: list[list[Event]]
    dropped: int
    sent: int = 0  # batches
    result: Delivery | None = None


# Sends each target's batches in order, up to its first failure, and yields None or the error for each batch.
Sender = Callable[[list[PendingMessages]], Iterable[tuple[PendingMessages, str | None]]]


def deliver(stores: Sequence[OutboxStore], sender: Sender | None = None) -> list[list[Delivery]]:
    """Save, send, mark: a check that is killed between any two of these can repeat a message, but not lose it."""
    for store in stores:
        store.save()
    by_job = [_pending_messages(store) for store in stores]
    if queue := list(chain.from_iterable(by_job)):
        _send_and_mark(queue, sender or _send_through_notifiers)
    return [[messages.result for messages in own if messages.result] for own in by_job]


def _pending_messages(store: OutboxStore) -> list[PendingMessages]:
    found = []
    for target in store.job.notify:
        outbox = store.outboxes.get(target.key)
        if outbox and outbox.pending:
            found.append(PendingMessages(store, target, outbox.batches(), outbox.dropped))
    return found


def _send_and_mark(queue: list[PendingMessages], sender: Sender) -> None:
    for messages, error in sender(queue):
        messages.result = Delivery(messages.target.label, error is None, error)
        messages.store.note_sending(messages.target, messages.batches[messages.sent], error)
        if error is not None:
            continue
        outbox = messages.store.outboxes[messages.target.key]
        outbox.pending, outbox.dropped = outbox.pending[len(messages.batches[messages.sent]) :], 0
        messages.sent += 1
        messages.store.save()


def _send_through_notifiers(queue: list[PendingMessages]) -> Iterator[tuple[PendingMessages, str | None]]:
    from watcher.deliver.sending import Shipment, ship  # loaded only when there is something to send

    shipments = {
        Shipment(each.store.job, each.target, each.batches, each.dropped, each.store.lookups()): each for each in queue
    }
    for shipment in ship(list(shipments)):
        yield shipments[shipment], shipment.error
