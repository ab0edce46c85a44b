"""Rules on the job's GPUs."""

from watcher.judge.context import RuleContext, well_below
from watcher.judge.rule import Findings, rule, setting
from watcher.model.gpu import Driver, Gpu
from watcher.model.verdict import Alert, Cleared, Traits
from watcher.support import units

_DRIVER = "the driver"
_RESET_ADVICE = ["look for Xid errors in `dmesg -T`; reset the GPU or reboot, then resume from a checkpoint"]
_HEAT_ADVICE = ["check the fans and the airflow, or lower the power limit (`nvidia-smi -pl`)"]
_POWER_ADVICE = ["check the power supply and its cables, or lower the power limit (`nvidia-smi -pl`)"]
_CPU_ADVICE = [
    "run `watcher doctor` in the job's environment; check CUDA_VISIBLE_DEVICES and the model's device",
    "if the job is meant for the CPU, set `gpus: []`",
]
_REMOTE_CPU_ADVICE = ["check that its torch is a CUDA build, and that the model is moved to the GPU", _CPU_ADVICE[-1]]
_UNUSED_BYTES = 32 * 2**20
_FALLBACK_CUES = (b"to cpu", b"the cpu", b"on cpu", b"using cpu", b"cuda initialization", b"), used: false")


def _name(card: Gpu) -> str:
    return f"GPU {card.index}"


@rule(setting(lambda job: job.thresholds.vram))
def vram(context: RuleContext) -> Findings:
    """It never clears: allocators keep what they take, so it is sent once a run for each card."""
    limit = context.job.thresholds.vram
    if not context.running or not limit:
        return
    advice = [
        "a longer batch or an evaluation may run out of memory: consider a smaller batch",
        *context.runners_advice("gpu_oom"),
        "allocators keep what they take, so if this is steady, raise `thresholds.vram`",
    ]
    for card in context.snapshot.gpus:
        used, usable = card.used_bytes or 0, card.usable_bytes
        if usable and used > limit.of(usable):
            summary = f"{_name(card)} is {used / usable:.0%} full ({units.size(used)} of {units.size(usable)})"
            yield Alert("warning", summary, advice=advice, subject=_name(card))


@rule()
def gpu(context: RuleContext) -> Findings:
    driver = context.snapshot.driver
    if not driver or context.job_status.state == "finished":
        return
    if driver.hung:
        evidence = [driver.unread or ""]
        yield Alert("critical", "the NVIDIA driver hangs", evidence=evidence, advice=_RESET_ADVICE, subject=_DRIVER)
    elif driver.present and not driver.unread:
        yield Cleared(subject=_DRIVER)
    for card in context.snapshot.gpus:
        yield from _card_health(card)


def _card_health(card: Gpu) -> Findings:
    name = _name(card)
    if card.lost:
        yield Alert("critical", f"{name} is lost", evidence=[card.unread or ""], advice=_RESET_ADVICE, subject=name)
        return
    if card.name and not card.unread:
        yield Cleared(subject=name)
    if card.ecc_errors:
        summary = f"{name} has uncorrected ECC errors ({card.ecc_errors})"
        yield Alert("critical", summary, advice=_RESET_ADVICE, subject=f"{name}, ECC")
    elif card.ecc_errors == 0:
        yield Cleared(subject=f"{name}, ECC")
    if card.remap_failed:
        advice = ["save a checkpoint and move to another card; a reset does not cure this, so have the card replaced"]
        summary = f"{name} has bad VRAM: row remapping has failed"
        yield Alert("critical", summary, advice=advice, subject=f"{name}, row remapping")


@rule(setting(lambda job: job.thresholds.temperature))
def temperature(context: RuleContext) -> Findings:
    limit = context.job.thresholds.temperature
    if not context.running or limit is None:
        return
    for card in context.snapshot.gpus:
        yield from _heat(card, limit)
        yield from _power(card)


def _heat(card: Gpu, limit: float) -> Findings:
    name = _name(card)
    if card.throttled:
        heat = "" if card.temperature is None else f" at {card.temperature} °C"
        yield Alert("warning", f"{name} is in {card.throttled}{heat}", advice=_HEAT_ADVICE, subject=name)
    elif card.temperature is None:
        return
    elif card.temperature + 0.5 > limit:  # the driver gives whole degrees
        summary = f"{name} is at {card.temperature} °C (limit {limit:g})"
        yield Alert("warning", summary, advice=_HEAT_ADVICE, subject=name)
    elif well_below(card.temperature + 0.5, limit):
        yield Cleared(subject=name)


def _power(card: Gpu) -> Findings:
    subject = f"{_name(card)}, power"
    if card.power_brake:
        summary = f"{_name(card)} is slowed by its power brake"
        yield Alert("warning", summary, advice=_POWER_ADVICE, subject=subject)
    elif card.power_brake is not None:
        yield Cleared(subject=subject)


@rule(setting(lambda job: job.gpus))
def cpu_only(context: RuleContext) -> Findings:
    snapshot, driver = context.snapshot, context.snapshot.driver
    if not context.running:
        return
    if not snapshot.is_local and snapshot.gpus:
        yield from _on_remote_cards(context)
    elif snapshot.process and driver and not driver.unread:
        yield from _on_local_cards(context, driver)
    else:
        yield from _fallen_back(context)


def _on_local_cards(context: RuleContext, driver: Driver) -> Findings:
    snapshot = context.snapshot
    cards = [card for card in snapshot.gpus if _may_hold_job(card, snapshot.pids)]
    if not cards:
        yield from _on_the_cpu(context, driver)
    elif not all(card.unread for card in cards):
        yield Cleared()


def _on_remote_cards(context: RuleContext) -> Findings:
    """A process that has so much as opened a card holds more than that."""
    cards = context.snapshot.gpus
    if any(card.used_bytes is None or card.used_bytes > _UNUSED_BYTES or card.utilization for card in cards):
        yield Cleared()
    elif context.numbers.series.get("loss") and not context.numbers.pacing.complete and not _has_held_vram(context):
        summary = f"it trains on the CPU, and its {cards[0].name or 'GPU'} stands unused"
        yield Alert("warning", summary, evidence=_said_of_a_fallback(context), advice=_REMOTE_CPU_ADVICE)


def _has_held_vram(context: RuleContext) -> bool:
    return any((sample.vram or 0) > _UNUSED_BYTES for sample in context.history.samples)


def _on_the_cpu(context: RuleContext, driver: Driver) -> Findings:
    names = [card.name for card in driver.gpus if card.name]
    if not names:
        yield from _fallen_back(context)
    elif _should_be_on_a_gpu(context):
        summary = f"it trains on the CPU, and this machine has {names[0]}"
        yield Alert("warning", summary, evidence=_said_of_a_fallback(context), advice=_CPU_ADVICE)


def _fallen_back(context: RuleContext) -> Findings:
    """Where no card can be seen, as on another node or with a broken driver, the log's word is all there is."""
    if context.job.gpus == () or not _should_be_on_a_gpu(context):
        return
    if evidence := _said_of_a_fallback(context):
        yield Alert("warning", "it has fallen back to the CPU", evidence=evidence, advice=_CPU_ADVICE)


def _said_of_a_fallback(context: RuleContext) -> list[str]:
    opening = context.log.opening.lower()
    if not any(cue in opening for cue in _FALLBACK_CUES):
        return []
    from watcher.judge.fallbacks import fallback_line  # a healthy check does not load it

    line = fallback_line(context.log.opening, context.job.secrets)
    return [line] if line else []


def _may_hold_job(card: Gpu, pids: set[int]) -> bool:
    """It may, unless all who use it can be seen, and are others."""
    if card.processes:
        return any(user.pid in pids or not user.exists for user in card.processes)
    return card.processes is None or bool(card.used_bytes)


def _should_be_on_a_gpu(context: RuleContext) -> bool:
    """A job may well let go of its card before it ends."""
    has_used_one = context.history.gpus and not context.job.gpus
    return context.numbers.pacing.began and not context.numbers.pacing.complete and not has_used_one


@rule(traits=Traits(shows_processes=True))
def leftover(context: RuleContext) -> Findings:
    snapshot = context.snapshot
    if snapshot.live is not False or not snapshot.driver:
        return
    holders = {}
    for card in snapshot.driver.gpus:
        for user in card.processes or []:
            if user.pid in snapshot.pids:
                amount = f": {units.size(user.used_bytes)}" if user.used_bytes else ""
                holders[user.pid] = f"PID {user.pid} on {_name(card)}{amount}"
    if holders:
        pids = " ".join(map(str, holders))
        summary = f"it is over, but its processes still hold VRAM: {pids}"
        advice = [f"if they are not needed, end them: kill {pids}"]
        yield Alert("warning", summary, evidence=list(holders.values()), advice=advice)
