"""Whether the GPUs are ready. Pure: `doctor` and `launch` both judge by it."""

from collections.abc import Iterator

from watcher import units
from watcher.doctor import Finding
from watcher.model.gpu import Driver, Gpu, Occupant
from watcher.probes.gpu import visible
from watcher.redact import clip

_HOT = 87
_DESKTOP = ("xorg", "xwayland", "gnome-", "kwin", "plasmashell", "mutter", "compiz", "sddm", "gdm", "nvidia-cuda-mps")


def _is_desktop(user: Occupant) -> bool:
    program = (user.command or "").partition(" ")[0].rpartition("/")[2].lower()
    return program.startswith(_DESKTOP) or (user.graphics and "python" not in program)


def _named(user: Occupant) -> str:
    who = (
        f" ({user.user}: {clip(user.command or '', 60)})"
        if user.user
        else " (outside this container)"
        if not user.exists
        else ""
    )
    return f"PID {user.pid}{who}" + (f" with {units.size(user.used_bytes)}" if user.used_bytes else "")


def obstacles(gpu: Gpu, need: int) -> list[str]:
    """Why a job should not start on this card."""
    found = []
    if gpu.lost:
        found.append(f"GPU {gpu.index} is lost")
    if gpu.ecc_errors:
        found.append(f"GPU {gpu.index} has uncorrected ECC errors")
    if users := [user for user in gpu.occupants or [] if not _is_desktop(user)]:
        found.append(f"GPU {gpu.index} is in use by {', '.join(map(_named, users))}")
    if not gpu.occupants and (gpu.utilization or 0) > 50:
        found.append(f"GPU {gpu.index} is {gpu.utilization}% busy, with processes that cannot be seen from here")
    if gpu.total_bytes and (free := gpu.total_bytes - (gpu.used_bytes or 0)) < need:
        found.append(f"GPU {gpu.index} has {units.size(free)} free, and {units.size(need)} is needed")
    return found


def why_not_ready(driver: Driver, devices: str | None, need: int) -> str | None:
    """A job that is not pinned may take any card, so all must be free."""
    if driver.unread:
        return driver.unread
    cards = visible(driver.gpus, devices)
    if driver.gpus and not cards and devices not in (None, "", "-1"):
        return f"CUDA_VISIBLE_DEVICES={devices} names no GPU of this machine's"
    return "; ".join(obstacle for gpu in cards for obstacle in obstacles(gpu, need)) or None


def examine(driver: Driver, devices: str | None, need: int) -> Iterator[Finding]:
    if not driver.present:
        yield Finding("driver", "critical", "no NVIDIA driver", "install it; in a container, add --gpus all")
        return
    if driver.unread:
        mend = "reboot, as is needed after a driver upgrade; see `dmesg -T` if it stays"
        yield Finding("driver", "critical" if driver.hung else "unknown", driver.unread, mend)
        return
    cuda = f", for CUDA up to {driver.cuda[0]}.{driver.cuda[1]}" if driver.cuda else ""
    yield Finding("driver", "ok", f"NVIDIA {driver.version}{cuda}")
    cards = visible(driver.gpus, devices)
    if not cards:
        mend = "unset CUDA_VISIBLE_DEVICES, or name a GPU in it" if driver.gpus else "see `dmesg -T`"
        yield Finding("gpu", "critical", "no GPU is visible", mend)
    free = [gpu for gpu in cards if not obstacles(gpu, need) and not gpu.unread]
    for gpu in cards:
        yield from _examine_card(gpu, need, free[0] if free else None)


def _examine_card(gpu: Gpu, need: int, free: Gpu | None) -> Iterator[Finding]:
    if problems := obstacles(gpu, need):
        mend = "wait for it or end it; a smaller job can lower --need"
        if free:
            mend = f"pin the job to a free card: CUDA_VISIBLE_DEVICES={free.index}"
        elif gpu.lost or gpu.ecc_errors:
            mend = "reset the GPU, or reboot"
        yield Finding("gpu", "warning" if free else "critical", "; ".join(problems), mend)
    elif gpu.unread:
        yield Finding("gpu", "unknown", f"GPU {gpu.index} cannot be read: {gpu.unread}", "see what nvidia-smi says")
    else:
        facts = [f"GPU {gpu.index}: {gpu.name}", *([gpu.note] if gpu.note else [])]
        facts += [f"{units.size(gpu.total_bytes - (gpu.used_bytes or 0))} free"] if gpu.total_bytes else []
        facts += [f"{gpu.temperature} °C"] if gpu.temperature is not None else []
        facts += [_precision(gpu.capability)] if gpu.capability else []
        yield Finding("gpu", "ok", ", ".join(facts))
    if gpu.throttled or (gpu.temperature or 0) >= _HOT:
        summary = f"GPU {gpu.index} is at {gpu.temperature} °C" + (f", in {gpu.throttled}" if gpu.throttled else "")
        yield Finding("gpu", "warning", summary, "check the fans and the airflow")


def _precision(capability: tuple[int, int]) -> str:
    if capability >= (8, 0):
        return "fp16 and bf16"
    return "fp16 but no bf16 (set fp16=True)" if capability >= (7, 0) else "no fast fp16 and no bf16 (train in fp32)"
