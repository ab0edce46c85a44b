"""What to do about a failure, in the terms of `hf jobs run`."""

from operator import attrgetter

from watcher.model.runner import HANG, SLOW_START
from watcher.observe.runners.hf_job.flavours import BY_NAME, Flavour, next_larger

TIME_FLAG = "--timeout {minutes}m"  # it takes a single unit

_SEE_THE_LIST = "take a `--flavor` with more {}: `hf jobs hardware` lists them"
_IS_BILLED = "it is billed while it stands still: `hf jobs cancel` ends it"
_SLOW_START = [
    'if evaluation is on, see that the trainer has an eval_dataset, or set eval_strategy="no"',
    "if it is still installing, downloading or tokenising, raise `thresholds.startup`",
]
_HANG = [_IS_BILLED, "if it only logs rarely, raise `thresholds.stall`, or lower logging_steps"]


def advice_for(flavour_name: str, knows_its_limit: bool) -> dict[str, list[str]]:
    """By cause. With `knows_its_limit`, the usual advice for a time-out names the limit to ask for."""
    own = BY_NAME.get(flavour_name)
    more_ram = _more(own, "ram", "RAM")
    advice = {
        "gpu_oom": [_more_vram(own)],
        "host_oom": [more_ram],
        "killed": [f"if it ran out of RAM, {more_ram}"],
        "disk_full": [_more(own, "disk", "disk space")],
        "evicted": ["start it again; if it had filled its disk or its RAM, on a larger `--flavor`"],
        SLOW_START: _SLOW_START,
        HANG: _HANG,
    }
    if not knows_its_limit:
        advice["time_limit"] = ["ask for more time, as in `--timeout 2h`: the default is 30m"]
    return advice


def _more_vram(own: Flavour | None) -> str:
    """More cards of the same size would not help, since each holds the whole model."""
    if not own or not own.cards:
        return _SEE_THE_LIST.format("VRAM on each card")
    if larger := next_larger(own, attrgetter("vram")):
        return f"use `--flavor {larger.name}`: {larger.vram} GB of VRAM on a card, where {own.name} has {own.vram}"
    if wider := next_larger(own, attrgetter("cards")):
        return f"no flavour has a larger card: shard the model (FSDP or ZeRO-3) over `--flavor {wider.name}`"
    return f"{own.name} is the largest flavour, so the job must make do with less VRAM"


def _more(own: Flavour | None, field: str, what: str) -> str:
    if not own:
        return _SEE_THE_LIST.format(what)
    size = attrgetter(field)
    if larger := next_larger(own, size):
        return f"use `--flavor {larger.name}`: {size(larger)} GB of {what}, where {own.name} has {size(own)}"
    return f"no flavour like {own.name} has more {what}, so the job must make do with less"
