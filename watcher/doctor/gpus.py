"""Whether the GPUs are ready. Both `doctor` and `launch` use this."""

import os
from collections.abc import Iterator

from watcher.doctor import Finding
from watcher.model.gpu import Driver, Gpu, GpuProcess
from watcher.observe.gpu.cuda_devices import Selection, name_for, select
from watcher.support import units
from watcher.support.redact import shorten

_HOT_CELSIUS = 87
_BUSY_PERCENT = 50
_COMMAND_WIDTH = 60
_PATH_WIDTH = 200
_FIRST_WITH_BF16, _FIRST_WITH_FAST_FP16 = (8, 0), (7, 0)
_DESKTOP = ("xorg", "xwayland", "gnome-", "kwin", "plasmashell", "mutter", "compiz", "sddm", "gdm", "nvidia-cuda-mps")
_NO_GPU_WANTED = (None, "", "-1")
_AMBIGUOUS = "an index in CUDA_VISIBLE_DEVICES may not mean the card that nvidia-smi shows under that number"


def visible(driver: Driver, devices: str | None, order: str | None = None) -> Selection:
    return select(driver.gpus, devices, order or os.environ.get("CUDA_DEVICE_ORDER"))


def why_not_ready(driver: Driver, devices: str | None, need: int, order: str | None = None) -> str | None:
    """Every card that the job may get must be free. `order` is the job's own CUDA_DEVICE_ORDER, if it sets one."""
    if driver.unread:
        return driver.unread
    selection = visible(driver, devices, order)
    if driver.gpus and not selection.cards and devices not in _NO_GPU_WANTED:
        return f"CUDA_VISIBLE_DEVICES={devices} names no GPU on this machine: {_why_invalid(selection)}"
    return _why_not_free(selection, need)


def _why_not_free(selection: Selection, need: int) -> str | None:
    reasons = [obstacle for gpu in selection.cards for obstacle in _obstacles(gpu, need)]
    if reasons and selection.ambiguous:
        free = _free_cards(selection.cards, need)
        reasons.append(f"{_AMBIGUOUS}, so {_uuid_advice(free or selection.cards)}")
    return "; ".join(reasons) or None


def _why_invalid(selection: Selection) -> str:
    return f"`{selection.invalid}` is repeated or does not name exactly one card, and CUDA reads no further"


def _uuid_advice(cards: list[Gpu]) -> str:
    card = cards[0]
    return f"name the card by its UUID: CUDA_VISIBLE_DEVICES={card.uuid or 'GPU-…'} is GPU {card.index}"


def _free_cards(cards: list[Gpu], need: int) -> list[Gpu]:
    """The cards that can be recommended. Those that are slowed down come last."""
    free = [gpu for gpu in cards if not _obstacles(gpu, need) and not gpu.unread]
    return sorted(free, key=lambda gpu: bool(gpu.throttled or gpu.power_brake))


def _obstacles(gpu: Gpu, need: int) -> list[str]:
    """Why a job should not start on this card."""
    return [f"GPU {gpu.index} {words}" for words in (*_faults(gpu), *_load(gpu, need))]


def _faults(gpu: Gpu) -> Iterator[str]:
    if gpu.lost:
        yield "is lost"
    if gpu.ecc_errors:
        yield "has uncorrected ECC errors"
    if gpu.remap_failed:
        yield "has failed to remap a bad row of its VRAM"


def _load(gpu: Gpu, need: int) -> Iterator[str]:
    if users := [user for user in gpu.processes or [] if not _is_desktop(user)]:
        yield f"is in use by {', '.join(map(_describe_process, users))}"
    if not gpu.processes and (gpu.utilization or 0) > _BUSY_PERCENT:
        yield f"is {gpu.utilization}% busy, with processes that cannot be seen from here"
    if gpu.free_bytes is not None and gpu.free_bytes < need:
        yield f"has {units.size(gpu.free_bytes)} free, and {units.size(need)} is needed"


def _is_desktop(user: GpuProcess) -> bool:
    """Desktop programs do not count as using the GPU."""
    path, _, _ = (user.command or "").partition(" ")
    program = os.path.basename(path).lower()
    return program.startswith(_DESKTOP) or (user.graphics and "python" not in program)


def _describe_process(user: GpuProcess) -> str:
    words = f"PID {user.pid}"
    if user.user:
        words += f" ({user.user}: {_program(user)})"
    elif not user.exists:
        words += " (outside this container)"
    if user.used_bytes:
        words += f" with {units.size(user.used_bytes)}"
    return words


def _program(user: GpuProcess) -> str:
    if not user.kernel:
        return shorten(user.command or "", _COMMAND_WIDTH)
    kernel = "the idle kernel" if user.kernel.idle else "the kernel"
    return f"{kernel} of {shorten(user.kernel.notebook or 'a notebook', _PATH_WIDTH)}"


def examine(driver: Driver, devices: str | None, need: int, other_gpu: bool = False) -> Iterator[Finding]:
    """`other_gpu` says that torch has found a GPU that is not NVIDIA's."""
    yield _examine_driver(driver, other_gpu)
    if not driver.present or driver.unread:
        return
    selection = visible(driver, devices)
    yield from _examine_selection(driver, devices, selection)
    free = _free_cards(selection.cards, need)
    pin = _name_to_pin(free[0], driver) if free else None
    for gpu in selection.cards:
        yield _examine_card(gpu, need, pin)
        yield from _examine_slowdowns(gpu)


def _name_to_pin(card: Gpu, driver: Driver) -> str:
    return name_for(card, driver.gpus, os.environ.get("CUDA_DEVICE_ORDER"))


def _examine_driver(driver: Driver, other_gpu: bool) -> Finding:
    if not driver.present and other_gpu:
        summary = "no NVIDIA driver, and other makers' GPUs are not watched"
        return Finding("driver", "warning", summary, "see that the GPU is free; the process and the log are watched")
    if not driver.present:
        return Finding("driver", "critical", "no NVIDIA driver", "install it; in a container, add --gpus all")
    if driver.unread:
        fix = "reboot, as is needed after a driver upgrade; see `dmesg -T` if it stays"
        return Finding("driver", "critical" if driver.hung else "unknown", driver.unread, fix)
    summary = f"NVIDIA {driver.version}"
    if driver.cuda:
        major, minor = driver.cuda
        summary += f", for CUDA up to {major}.{minor}"
    return Finding("driver", "ok", summary)


def _examine_selection(driver: Driver, devices: str | None, selection: Selection) -> Iterator[Finding]:
    if not selection.cards:
        yield _nothing_visible(driver, selection)
    elif selection.invalid and selection.invalid not in _NO_GPU_WANTED:
        summary = f"CUDA_VISIBLE_DEVICES={devices}: {_why_invalid(selection)}"
        yield Finding("gpu", "warning", summary, "correct it; `nvidia-smi -L` lists the cards")
    if selection.ambiguous:
        yield Finding("gpu", "warning", _AMBIGUOUS, _uuid_advice(_free_cards(selection.cards, 0) or selection.cards))


def _nothing_visible(driver: Driver, selection: Selection) -> Finding:
    summary = "no GPU is visible"
    if not driver.gpus:
        return Finding("gpu", "critical", summary, "see `dmesg -T`")
    if all(gpu.closed for gpu in driver.gpus):
        fix = "ask the scheduler for a GPU, or check the rights on /dev/nvidia*"
        return Finding("gpu", "critical", f"{summary}: each is closed to this user", fix)
    if selection.invalid:
        summary += f": in CUDA_VISIBLE_DEVICES, {_why_invalid(selection)}"
    return Finding("gpu", "critical", summary, "unset CUDA_VISIBLE_DEVICES, or name a GPU in it")


def _examine_card(gpu: Gpu, need: int, pin: str | None) -> Finding:
    """`pin` names a free card, if there is one."""
    problems = "; ".join(_obstacles(gpu, need))
    if problems and pin:
        return Finding("gpu", "warning", problems, f"pin the job to a free card: CUDA_VISIBLE_DEVICES={pin}")
    if problems:
        return Finding("gpu", "critical", problems, _fix_for(gpu))
    if gpu.unread:
        return Finding("gpu", "unknown", f"GPU {gpu.index} cannot be read: {gpu.unread}", "see what nvidia-smi says")
    return Finding("gpu", "ok", ", ".join(_facts(gpu)))


def _fix_for(gpu: Gpu) -> str:
    if gpu.remap_failed:
        return "a reset does not cure this: have the card replaced"
    if gpu.lost or gpu.ecc_errors:
        return "reset the GPU, or reboot"
    if any(user.kernel and user.kernel.idle for user in gpu.processes or []):
        return "restart or shut down the notebook's kernel, which holds its VRAM until then"
    return "wait for it or end it; a smaller job can lower --need"


def _facts(gpu: Gpu) -> Iterator[str]:
    yield f"GPU {gpu.index}: {gpu.name}"
    if gpu.note:
        yield gpu.note
    if gpu.free_bytes is not None:
        yield f"{units.size(gpu.free_bytes)} free"
    if gpu.temperature is not None:
        yield f"{gpu.temperature} °C"
    if gpu.capability:
        yield _precision(gpu.capability)


def _precision(capability: tuple[int, int]) -> str:
    if capability >= _FIRST_WITH_BF16:
        return "fp16 and bf16"
    if capability >= _FIRST_WITH_FAST_FP16:
        return "fp16 but no bf16 (set fp16=True)"
    return "no fast fp16 and no bf16 (train in fp32)"


def _examine_slowdowns(gpu: Gpu) -> Iterator[Finding]:
    if gpu.throttled or (gpu.temperature or 0) >= _HOT_CELSIUS:
        states = [f"at {gpu.temperature} °C"] if gpu.temperature is not None else []
        if gpu.throttled:
            states.append(f"in {gpu.throttled}")
        yield Finding("gpu", "warning", f"GPU {gpu.index} is {', '.join(states)}", "check the fans and the airflow")
    if gpu.power_brake:
        summary = f"GPU {gpu.index} is slowed by the power brake"
        yield Finding("gpu", "warning", summary, "check the power supply and the card's power cables")
