"""The GPUs, through NVML. Every field is optional, and unknown is never zero."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from watcher import guard
from watcher.model.gpu import Driver, Gpu, Occupant
from watcher.probes.tree import command_of

_NOT_SUPPORTED, _NO_PERMISSION, _NO_FUNCTION = 3, 4, 13
_NO_DRIVER = (9, 12)
_LOST = (15, 16)
_THROTTLES = {0x40: "hardware thermal slowdown", 0x20: "thermal slowdown"}  # a power cap is normal


def read_driver(lock: Path | None = None) -> Driver:
    """What was read before a hang or a crash is kept."""
    driver = Driver()
    for _, result in guard.stream({None: lambda: _read(lock)}, overall=2 * guard.PROBE_SECONDS):
        if isinstance(result, Driver):
            driver = result
        elif isinstance(result, Gpu):
            driver.gpus[result.index] = result
        else:
            driver.hung, driver.unread = result.hung, f"the NVIDIA driver: {result.why}"
    return driver


def _read(lock: Path | None) -> Iterator[Driver | Gpu]:
    import pynvml

    with suppress(OSError):
        if lock:  # a probe that is stuck in the driver cannot be killed, so no other may join it there
            held = lock.open("w")
            fcntl.lockf(held, fcntl.LOCK_EX)
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        yield (Driver(present=False) if error.value in _NO_DRIVER else Driver(unread=f"the NVIDIA driver: {error}"))
        return
    ask = _Asker(pynvml)
    cuda = ask(pynvml.nvmlSystemGetCudaDriverVersion)
    yield Driver(
        version=ask(pynvml.nvmlSystemGetDriverVersion),
        cuda=(cuda // 1000, cuda % 1000 // 10) if cuda else None,
        gpus=[Gpu(index, unread="the driver stopped answering") for index in range(count)],
    )
    for index in range(count):
        yield _read_gpu(pynvml, index)


class _Asker:
    """Makes one NVML call. A failure gives None, and is remembered."""

    def __init__(self, nvml: Any) -> None:
        self.nvml = nvml
        self.errors: list[tuple[int, str]] = []

    def __call__(self, function: Callable[..., Any] | None, *arguments: object) -> Any:
        try:
            return function(*arguments) if function else None
        except self.nvml.NVMLError as error:
            self.errors.append((error.value, str(error)))
        except getattr(self.nvml, "NVMLLibraryMismatchError", ()) as error:
            self.errors.append((_NO_FUNCTION, str(error)))
        return None


def _read_gpu(nvml: Any, index: int) -> Gpu:
    ask = _Asker(nvml)
    if (handle := ask(nvml.nvmlDeviceGetHandleByIndex, index)) is None:
        code, why = ask.errors[-1]
        if code == _NO_PERMISSION:
            return Gpu(index, occupants=[], note=f"GPU {index} is closed to this user")
        return Gpu(index, lost=code in _LOST or code == 999, unread=why)
    gpu = Gpu(index, name=ask(nvml.nvmlDeviceGetName, handle), uuid=ask(nvml.nvmlDeviceGetUUID, handle))
    mig = (ask(nvml.nvmlDeviceGetMigMode, handle) or [0])[0]
    # Version 2 leaves out reserved memory, as nvidia-smi does.
    if memory := ask(nvml.nvmlDeviceGetMemoryInfo, handle, nvml.nvmlMemory_v2) or ask(
        nvml.nvmlDeviceGetMemoryInfo, handle
    ):
        gpu.used_bytes, gpu.total_bytes = memory.used, memory.total
    elif mig or ask.errors[-1][0] == _NOT_SUPPORTED:
        gpu.note = f"GPU {index} {'is under MIG' if mig else 'has unified memory'}, so its VRAM is not watched"
    else:
        gpu.unread = ask.errors[-1][1]
    gpu.utilization = getattr(ask(nvml.nvmlDeviceGetUtilizationRates, handle), "gpu", None)
    gpu.temperature = ask(getattr(nvml, "nvmlDeviceGetTemperature", None), handle, nvml.NVML_TEMPERATURE_GPU)
    gpu.capability = ask(nvml.nvmlDeviceGetCudaComputeCapability, handle)
    reasons = ask(getattr(nvml, "nvmlDeviceGetCurrentClocksEventReasons", None), handle)
    if reasons is None:
        reasons = ask(getattr(nvml, "nvmlDeviceGetCurrentClocksThrottleReasons", None), handle)
    gpu.throttled = next((words for bit, words in _THROTTLES.items() if (reasons or 0) & bit), None)
    gpu.ecc_errors = ask(
        nvml.nvmlDeviceGetTotalEccErrors, handle, nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC
    )
    gpu.occupants = _occupants(nvml, ask, handle)
    if lost := [why for code, why in ask.errors if code in _LOST]:
        gpu.lost, gpu.unread = True, lost[0]
    return gpu


def _occupants(nvml: Any, ask: _Asker, handle: object) -> list[Occupant] | None:
    found: dict[int, Occupant] = {}
    for kind in ("Compute", "MPSCompute", "Graphics"):
        versions = (getattr(nvml, f"nvmlDeviceGet{kind}RunningProcesses_{v}", None) for v in ("v3", "v2"))
        listed = next((listed for version in versions if (listed := ask(version, handle)) is not None), None)
        if listed is None and kind == "Compute":
            return None
        for process in listed or []:
            occupant = found.setdefault(process.pid, Occupant(process.pid, process.usedGpuMemory))
            occupant.graphics = kind == "Graphics"
    for occupant in found.values():
        try:
            process = psutil.Process(occupant.pid)
            occupant.user, occupant.command = process.username(), command_of(process)
        except (psutil.NoSuchProcess, OverflowError):
            occupant.exists = occupant.pid < 2**31 and psutil.pid_exists(occupant.pid)
        except psutil.Error:
            continue
    return list(found.values())


def visible(gpus: list[Gpu], devices: str | None) -> list[Gpu]:
    """Those that a value of CUDA_VISIBLE_DEVICES leaves, in its order."""
    if devices is None or devices.startswith("MIG-"):
        return gpus
    return [
        gpu
        for name in devices.replace(" ", "").split(",")
        for gpu in gpus
        if name == str(gpu.index) or (name.startswith("GPU-") and (gpu.uuid or name).startswith(name))
    ]


def _may_hold_the_job(gpu: Gpu) -> bool:
    if gpu.occupants is None:
        return True
    # Some drivers show a container no processes at all.
    held_by_nobody = not gpu.occupants and (gpu.used_bytes or 0) > (gpu.total_bytes or 0) / 10
    return held_by_nobody or any(not user.exists and not user.graphics for user in gpu.occupants)


def of_job(gpus: list[Gpu], pids: set[int], devices: str | None, remembered: list[int]) -> list[Gpu]:
    """Those that list one of the job's processes. Failing that, those that might, as in a container."""
    listing = [gpu for gpu in gpus if any(user.pid in pids for user in gpu.occupants or [])]
    if listing:
        return [gpu for gpu in gpus if gpu in listing or (gpu.unread and gpu.index in remembered)]
    return [
        gpu for gpu in visible(gpus, devices) if _may_hold_the_job(gpu) or (gpu.ecc_errors and gpu.index in remembered)
    ]
