"""Where a run has saved its model."""

from msgspec import Struct


class Checkpoints(Struct, frozen=True):
    last: str | None = None
    best: str | None = None
