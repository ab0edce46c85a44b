"""A job's processes on this machine."""

import zlib

from msgspec import Struct

START_SLACK_SECONDS = 2  # the kernel gives the time of its boot, and so of any start, in whole seconds


class Identity(Struct, frozen=True):
    """Tells a process from a later one with the same PID. Start ticks survive a step of the clock."""

    pid: int
    ticks: int
    boot: str = ""
    host: str = ""
    namespace: str = ""  # of PIDs: containers share a boot, but not their processes

    def matches(self, other: "Identity") -> bool:
        return (self.pid, self.ticks) == (other.pid, other.ticks) and self.shares_processes(other)

    def shares_processes(self, other: "Identity") -> bool:
        """A host's name can change while it runs, so it counts only where there is no boot id."""
        if not self.boot:
            return self.host == other.host
        unknown = not (self.namespace and other.namespace)
        return self.boot == other.boot and (unknown or self.namespace == other.namespace)


class Kernel(Struct, frozen=True):
    """A Jupyter kernel."""

    notebook: str | None  # its path
    idle: bool  # no cell is running


class Member(Struct):
    identity: Identity
    role: str  # job, rank 0, loader worker, ...
    command: str
    depth: int = 0
    stopped: bool = False
    ram_bytes: int = 0


def command_checksum(command: str) -> int:
    """What is stored of a command line, which may hold a secret."""
    return zlib.crc32(command.encode(errors="replace"))


class Process(Struct):
    pid: int
    named: str = ""  # what names the process; it changes with each run
    written: float | None = None  # when the file that names it was written
    members: list[Member] = []  # the job first, then its descendants; empty once it is over
    survivors: list[Member] = []
    started: float | None = None
    exit_code: int | None = None
    cwd: str | None = None
    visible_devices: str | None = None
    device_order: str | None = None
    notes: list[str] = []

    @property
    def alive(self) -> bool:
        return bool(self.members)
