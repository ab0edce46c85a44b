"""What a run has achieved."""

from typing import Literal

from msgspec import Struct

Better = Literal["lower", "higher"]


class Result(Struct, frozen=True):
    """An evaluation metric or a reward. It has a best value only where it is known which way is better."""

    name: str
    last: float
    best: float | None = None
    best_step: int | None = None
    best_epoch: float | None = None
    better: Better | None = None
    sampled: bool = False  # the best is that of the lines that were read, and another line may beat it
