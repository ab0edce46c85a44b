"""What the NVIDIA driver says. None always means "not known"."""

from msgspec import Struct
from msgspec.structs import replace

from watcher.model.process import Kernel


class GpuProcess(Struct):
    pid: int
    used_bytes: int | None = None
    exists: bool = True  # false for a PID of the host's, seen from a container
    user: str | None = None
    command: str | None = None
    graphics: bool = False
    kernel: Kernel | None = None


class Gpu(Struct):
    index: int
    name: str | None = None
    uuid: str | None = None
    used_bytes: int | None = None
    total_bytes: int | None = None
    reserved_bytes: int = 0  # the driver's own, which is neither used nor free
    utilization: int | None = None
    temperature: int | None = None
    capability: tuple[int, int] | None = None
    throttled: str | None = None
    power_brake: bool | None = None  # the power supply has slowed the card
    remap_failed: bool | None = None  # a bad row of VRAM could not be replaced
    ecc_errors: int | None = None  # volatile and uncorrected
    processes: list[GpuProcess] | None = None
    mig: bool | None = None
    slices: "list[Gpu]" = []  # its MIG instances, each with its own UUID, VRAM and processes
    closed: bool = False  # this user may not open it
    lost: bool = False
    unread: str | None = None
    note: str | None = None

    @property
    def usable_bytes(self) -> int | None:
        """The most that programs can take."""
        return self.total_bytes - self.reserved_bytes if self.total_bytes else None

    @property
    def free_bytes(self) -> int | None:
        if self.usable_bytes is None or self.used_bytes is None:
            return None
        return max(self.usable_bytes - self.used_bytes, 0)

    def without_load(self) -> "Gpu":
        """What holds for each MIG instance of the card: its make and its health."""
        return replace(
            self, used_bytes=None, total_bytes=None, reserved_bytes=0, utilization=None, processes=None, slices=[]
        )


class Driver(Struct):
    present: bool = True
    version: str | None = None
    cuda: tuple[int, int] | None = None
    gpus: list[Gpu] = []
    hung: bool = False
    unread: str | None = None
