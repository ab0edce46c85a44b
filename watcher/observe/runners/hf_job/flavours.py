"""The hardware that a job can have, as the Hub's pricing page lists it (August 2026)."""

from collections.abc import Callable

from msgspec import Struct


class Flavour(Struct, frozen=True):
    name: str
    ram: int  # in GB, like `disk` and `vram`
    disk: int
    card: str = ""
    cards: int = 0
    vram: int = 0  # on each card


# The cheapest first.
_FLAVOURS = (
    Flavour("cpu-basic", 16, 50),
    Flavour("cpu-upgrade", 32, 50),
    Flavour("t4-small", 15, 50, "T4", 1, 16),
    Flavour("t4-medium", 30, 100, "T4", 1, 16),
    Flavour("l4x1", 30, 400, "L4", 1, 24),
    Flavour("a10g-small", 15, 110, "A10G", 1, 24),
    Flavour("cpu-xl", 124, 1000),
    Flavour("a10g-large", 46, 200, "A10G", 1, 24),
    Flavour("l40sx1", 62, 380, "L40S", 1, 48),
    Flavour("cpu-performance", 256, 1024),
    Flavour("a100-large", 142, 1000, "A100", 1, 80),
    Flavour("rtx-pro-6000", 256, 475, "RTX PRO 6000", 1, 96),
    Flavour("a10g-largex2", 92, 1000, "A10G", 2, 24),
    Flavour("l4x4", 186, 3200, "L4", 4, 24),
    Flavour("a10g-largex4", 184, 2000, "A10G", 4, 24),
    Flavour("h200", 256, 3000, "H200", 1, 141),
    Flavour("rtx-pro-6000x2", 512, 950, "RTX PRO 6000", 2, 96),
    Flavour("l40sx4", 382, 3200, "L40S", 4, 48),
    Flavour("a100x4", 568, 4000, "A100", 4, 80),
    Flavour("h200x2", 512, 6000, "H200", 2, 141),
    Flavour("rtx-pro-6000x4", 1024, 1900, "RTX PRO 6000", 4, 96),
    Flavour("a100x8", 1136, 8000, "A100", 8, 80),
    Flavour("h200x4", 1024, 12000, "H200", 4, 141),
    Flavour("rtx-pro-6000x8", 2048, 3800, "RTX PRO 6000", 8, 96),
    Flavour("l40sx8", 1534, 6500, "L40S", 8, 48),
    Flavour("h200x8", 2048, 24000, "H200", 8, 141),
)
BY_NAME = {flavour.name: flavour for flavour in _FLAVOURS}


def next_larger(own: Flavour, size: Callable[[Flavour], int]) -> Flavour | None:
    """The cheapest that is larger in this size. One with the same cards comes first, since another may be slower."""
    larger = [each for each in _FLAVOURS if size(each) > size(own) and _can_replace(each, own)]
    alike = [each for each in larger if (each.card, each.cards) == (own.card, own.cards)]
    return next(iter(alike or larger), None)


def _can_replace(other: Flavour, own: Flavour) -> bool:
    is_same_kind = bool(other.cards) == bool(own.cards)
    return is_same_kind and other.cards >= own.cards and other.vram >= own.vram and other.ram >= own.ram
