"""Which of NVML's cards a program can use under a given CUDA_VISIBLE_DEVICES."""

import re

from msgspec import Struct

from watcher.model.gpu import Gpu

_BUS_ORDER = "PCI_BUS_ID"


class Selection(Struct):
    cards: list[Gpu] = []  # each card, or MIG instance, that the program may get
    ambiguous: bool = False  # an index may mean any of several of them
    invalid: str | None = None  # the entry at which CUDA stops reading


def select(gpus: list[Gpu], devices: str | None, order: str | None) -> Selection:
    """`devices` is CUDA_VISIBLE_DEVICES, and `order` is CUDA_DEVICE_ORDER."""
    if devices is None:
        return Selection([gpu for gpu in gpus if not gpu.closed])
    return _select_entries([entry.strip() for entry in devices.split(",")], gpus, order)


def _select_entries(entries: list[str], gpus: list[Gpu], order: str | None) -> Selection:
    selection = Selection()
    for position, entry in enumerate(entries):
        if entry in entries[:position]:  # a repeat hides every card
            return Selection(invalid=entry)
        cards = _named_by(entry, gpus, order)
        if not cards:
            selection.invalid = entry
            break
        selection.cards += [card for card in cards if card not in selection.cards]
        selection.ambiguous |= len(cards) > 1 and not entry.startswith(("GPU-", "MIG-"))
    return selection


def name_for(card: Gpu, gpus: list[Gpu], order: str | None) -> str:
    """What to put into CUDA_VISIBLE_DEVICES to get this card: its index only where that is sure to work."""
    renumbered = _sorted_by_speed(gpus, order) or any(gpu.closed or gpu.lost or gpu.mig for gpu in gpus)
    if renumbered and card.uuid:
        return card.uuid
    return str(card.index)


def _sorted_by_speed(gpus: list[Gpu], order: str | None) -> bool:
    """NVML numbers cards by their place on the bus. CUDA puts the fastest first, by a guess of its own."""
    return order != _BUS_ORDER and len({(gpu.name, gpu.capability) for gpu in gpus if gpu.name}) > 1


def _named_by(entry: str, gpus: list[Gpu], order: str | None) -> list[Gpu]:
    cards = [gpu for gpu in gpus if not gpu.closed]
    if entry.startswith("MIG-"):
        return _by_mig_name(entry, cards)
    if entry.startswith("GPU-"):
        return _by_uuid(entry, cards)
    if digits := re.match(r"\+?(\d{1,9})", entry):  # CUDA reads "1st" as 1
        return _by_index(int(digits[1]), cards, _sorted_by_speed(gpus, order))
    return []


def _by_index(index: int, cards: list[Gpu], sorted_by_speed: bool) -> list[Gpu]:
    # NVML counts the cards that are closed to this user, and CUDA may not.
    found = [card for position, card in enumerate(cards) if index in (position, card.index)]
    if found and sorted_by_speed:
        return cards
    return found


def _by_uuid(prefix: str, cards: list[Gpu]) -> list[Gpu]:
    """A prefix of a UUID is enough, if it matches only one card."""
    found = [card for card in cards if card.uuid and card.uuid.startswith(prefix)]
    if len(found) > 1:
        return []
    return found or [card for card in cards if not card.uuid]


def _by_mig_name(entry: str, cards: list[Gpu]) -> list[Gpu]:
    """Where the instance cannot be found, its card is used instead, without the load of the other instances."""
    divided = [card for card in cards if card.mig is not False]
    if entry.startswith("MIG-GPU-"):  # before driver 470: MIG-GPU-8932f937-…/1/0
        card_uuid, _, _ = entry.removeprefix("MIG-").partition("/")
        return [card.without_load() for card in _by_uuid(card_uuid, divided)]
    found = _by_uuid(entry, [part for card in divided for part in card.slices])
    return found or [card.without_load() for card in divided if not card.slices]
