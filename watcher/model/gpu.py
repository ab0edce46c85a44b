"""What the NVIDIA driver says. None always means "not known"."""

from msgspec import Struct


class Occupant(Struct):
    pid: int
    used_bytes: int | None = None
    exists: bool = True  # false for a PID of the host's, seen from a container
    user: str | None = None
    command: str | None = None
    graphics: bool = False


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
    occupants: list[Occupant] | None = None
    lost: bool = False
    unread: str | None = None
    note: str | None = None

    @property
    def usable_bytes(self) -> int | None:
        """The most that programs can take."""
        return self.total_bytes - self.reserved_bytes if self.total_bytes else None


class Driver(Struct):
    present: bool = True
    version: str | None = None
    cuda: tuple[int, int] | None = None
    gpus: list[Gpu] = []
    hung: bool = False
    unread: str | None = None
