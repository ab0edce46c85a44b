"""Asks the NVIDIA driver, through NVML. Every field is optional, and unknown is never zero.

Any of these calls can hang or crash, so they run in a child: see `driver.read_driver`.
"""

import ctypes
import struct
from typing import Any

import psutil
import pynvml
from msgspec.structs import replace

from watcher.model.gpu import Driver, Gpu, GpuProcess
from watcher.observe.kernels import kernel_of
from watcher.observe.tree import command_of

_SUCCESS, _NOT_SUPPORTED, _NO_PERMISSION, _TOO_SMALL, _NO_FUNCTION, _UNKNOWN = 0, 3, 4, 7, 13, 999
_NO_DRIVER = (9, 12)  # not loaded; no library
_LOST = (15, 16)  # off the bus; needs a reset

_THERMAL_SLOWDOWNS = {0x40: "hardware thermal slowdown", 0x20: "thermal slowdown"}  # a power cap is normal
_POWER_BRAKE = 0x80

_RECORD_START = struct.Struct("IQ")  # a process record begins with the PID and its bytes of VRAM
_RECORD_SIZES = (24, 32)  # drivers 535.54 to 535.98 write the longer one, under the same function name
_NOT_AVAILABLE = 2**64 - 1
_MAX_PID = 2**22
_USUAL_PROCESSES = 64


class _Calls:
    """Makes NVML calls about one device. A call that fails gives None, and its code is added to `errors`."""

    def __init__(self) -> None:
        self.errors: list[int] = []

    def ask(self, name: str, *arguments: object) -> Any:
        function = getattr(pynvml, name, None)  # functions come and go between releases of the binding
        if function is None:
            self.errors.append(_NO_FUNCTION)
            return None
        try:
            return function(*arguments)
        except pynvml.NVMLError as error:
            self.errors.append(error.value)
        except getattr(pynvml, "NVMLLibraryMismatchError", ()):
            self.errors.append(_NO_FUNCTION)
        except UnicodeDecodeError:  # under WSL, driver 555 gives junk for a card's name
            self.errors.append(_NOT_SUPPORTED)
        return None

    def ask_in_turn(self, names: tuple[str, ...], *arguments: object) -> Any:
        answers = (self.ask(name, *arguments) for name in names)
        return next((answer for answer in answers if answer is not None), None)


def _explain(code: int) -> str:
    return str(pynvml.NVMLError(code))


def start() -> Driver:
    """The driver, with a placeholder for each of its GPUs."""
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        if error.value in _NO_DRIVER:
            return Driver(present=False)
        return Driver(unread=f"the NVIDIA driver: {error}")
    calls = _Calls()
    driver = Driver(version=calls.ask("nvmlSystemGetDriverVersion"))
    if cuda := calls.ask("nvmlSystemGetCudaDriverVersion"):  # 12040 is 12.4
        driver.cuda = (cuda // 1000, cuda % 1000 // 10)
    driver.gpus = [Gpu(index, unread="the driver stopped answering") for index in range(count)]
    return driver


def read_gpu(index: int) -> Gpu:
    calls = _Calls()
    handle = calls.ask("nvmlDeviceGetHandleByIndex", index)
    if handle is None:
        return _unopened(index, calls.errors[-1])
    gpu = Gpu(index, name=calls.ask("nvmlDeviceGetName", handle) or "NVIDIA GPU")
    gpu.uuid = calls.ask("nvmlDeviceGetUUID", handle)
    gpu.capability = calls.ask("nvmlDeviceGetCudaComputeCapability", handle)
    gpu.utilization = getattr(calls.ask("nvmlDeviceGetUtilizationRates", handle), "gpu", None)
    gpu.mig = _is_under_mig(calls, handle)
    _read_vram(calls, handle, gpu)
    _read_health(calls, handle, gpu)
    gpu.processes = _read_processes(calls, handle)
    if gpu.mig:
        gpu.slices = _read_slices(calls, handle, gpu)
    if lost := [code for code in calls.errors if code in _LOST]:
        gpu.lost, gpu.unread = True, _explain(lost[0])
    return gpu


def _unopened(index: int, code: int) -> Gpu:
    if code == _NO_PERMISSION:
        return Gpu(index, closed=True, processes=[], note=f"GPU {index} is closed to this user")
    return Gpu(index, lost=code in (*_LOST, _UNKNOWN), unread=_explain(code))


def _is_under_mig(calls: _Calls, handle: object) -> bool | None:
    if modes := calls.ask("nvmlDeviceGetMigMode", handle):
        current, _pending = modes
        return bool(current)
    if calls.errors[-1] in (_NOT_SUPPORTED, _NO_FUNCTION):
        return False
    return None


def _read_vram(calls: _Calls, handle: object, gpu: Gpu) -> None:
    # Version 2 separates reserved VRAM from used, as nvidia-smi does. Version 1 counts it as used.
    memory = calls.ask("nvmlDeviceGetMemoryInfo", handle, pynvml.nvmlMemory_v2)
    memory = memory or calls.ask("nvmlDeviceGetMemoryInfo", handle)
    if memory:
        gpu.used_bytes, gpu.total_bytes = memory.used, memory.total
        gpu.reserved_bytes = getattr(memory, "reserved", 0)
    elif gpu.mig:
        gpu.note = f"GPU {gpu.index} is under MIG, so its VRAM is not watched"
    elif calls.errors[-1] == _NOT_SUPPORTED:
        gpu.note = f"GPU {gpu.index} has unified memory, so its VRAM is not watched"
    else:
        gpu.unread = _explain(calls.errors[-1])


def _read_health(calls: _Calls, handle: object, gpu: Gpu) -> None:
    gpu.temperature = calls.ask_in_turn(
        ("nvmlDeviceGetTemperatureV", "nvmlDeviceGetTemperature"), handle, pynvml.NVML_TEMPERATURE_GPU
    )
    reasons = calls.ask_in_turn(
        ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"), handle
    )
    if reasons is not None:
        gpu.throttled = next((words for bit, words in _THERMAL_SLOWDOWNS.items() if reasons & bit), None)
        gpu.power_brake = bool(reasons & _POWER_BRAKE)
    gpu.ecc_errors = calls.ask(
        "nvmlDeviceGetTotalEccErrors", handle, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC
    )
    if rows := calls.ask("nvmlDeviceGetRemappedRows", handle):
        _corrected, _uncorrected, _pending, failed = rows
        gpu.remap_failed = bool(failed)


def _read_slices(calls: _Calls, handle: object, card: Gpu) -> list[Gpu]:
    """The MIG instances that this user can see. Each shares the health of its card."""
    slices = []
    for number in range(calls.ask("nvmlDeviceGetMaxMigDeviceCount", handle) or 0):
        if (instance := calls.ask("nvmlDeviceGetMigDeviceHandleByIndex", handle, number)) is not None:
            part = replace(card.without_load(), uuid=calls.ask("nvmlDeviceGetUUID", instance), note=None)
            _read_vram(calls, instance, part)
            part.processes = _read_processes(calls, instance)
            slices.append(part)
    return slices


def _read_processes(calls: _Calls, handle: object) -> list[GpuProcess] | None:
    computing = _processes(calls, handle, "Compute")
    if computing is None:
        return None
    found = {user.pid: user for user in (*(_processes(calls, handle, "MPSCompute") or []), *computing)}
    for user in _processes(calls, handle, "Graphics") or []:
        found.setdefault(user.pid, user).graphics = True
    for user in found.values():
        _identify(user)
    return list(found.values())


def _processes(calls: _Calls, handle: object, kind: str) -> list[GpuProcess] | None:
    """Calls the library itself, since the binding assumes one size of record."""
    for version in ("v3", "v2"):
        function = getattr(pynvml.nvmlLib, f"nvmlDeviceGet{kind}RunningProcesses_{version}", None)
        if function is None:
            continue
        code, count, records = _fill_records(function, handle, _USUAL_PROCESSES)
        if code == _TOO_SMALL:
            code, count, records = _fill_records(function, handle, count + _USUAL_PROCESSES)
        if code == _SUCCESS:
            # Read at the wrong size, the second record's PID falls on a field that holds no PID.
            return max((_unpack(records, count, size) for size in _RECORD_SIZES), key=_count_valid_pids)
        calls.errors.append(code)
    return None


def _fill_records(function: Any, handle: object, room: int) -> tuple[int, int, bytes]:
    count = ctypes.c_uint(room)
    buffer = ctypes.create_string_buffer(room * max(_RECORD_SIZES))
    code = function(handle, ctypes.byref(count), buffer)
    return code, count.value, buffer.raw


def _unpack(records: bytes, count: int, size: int) -> list[GpuProcess]:
    starts = (_RECORD_START.unpack_from(records, number * size) for number in range(count))
    return [GpuProcess(pid, None if used == _NOT_AVAILABLE else used) for pid, used in starts]


def _count_valid_pids(users: list[GpuProcess]) -> int:
    return sum(0 < user.pid < _MAX_PID for user in users)


def _identify(user: GpuProcess) -> None:
    try:
        process = psutil.Process(user.pid)
        user.user, user.command = process.username(), command_of(process)
        user.kernel = kernel_of(process)
    except (psutil.NoSuchProcess, OverflowError):
        user.exists = user.pid < _MAX_PID and psutil.pid_exists(user.pid)
    except psutil.Error:
        return
