"""A job's processes on this machine."""

import zlib
from typing import Literal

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


class CellError(Struct, frozen=True):
    """An error in a saved notebook. Its text is masked."""

    cell: int  # the number beside the cell
    cause: str
    summary: str
    line: str
    is_own: bool  # it is known to be this kernel's


class KernelState(Struct, frozen=True, omit_defaults=True):
    """What checks know of a kernel that is the job. It is stored, so a field may be added but never changed."""

    kernel: Kernel
    saved: float | None = None  # when the notebook was; None if it could not be read
    error: CellError | None = None
    found_there: tuple[int, ...] | None = None  # checksums of the errors that it held when it was first read


class Pane(Struct, frozen=True, omit_defaults=True):
    """A pane of tmux, or a window of screen."""

    program: Literal["tmux", "screen"]
    server: Identity
    leader: Identity  # the pane's own command, with which it closes
    session: str  # tmux's socket, or screen's name for the session
    id: str
    folder: str | None = None  # of screen's sockets

    @property
    def name(self) -> str:
        return f"tmux pane {self.id}" if self.program == "tmux" else f"screen window {self.id}"


class Turn(Struct, frozen=True, omit_defaults=True):
    """What tells the job's turn in a pane from those of other commands."""

    prompt: str = ""  # how the shell's prompt begins, with 0 for each number
    scripts: tuple[str, ...] = ()  # the names of the job's Python files
    is_chained: bool = False  # another command may follow it with no prompt in between
    is_away: bool = False  # the shell has taken the terminal back


class Terminal(Struct, frozen=True, omit_defaults=True):
    """The terminal that a job prints to. It is stored, so a field may be added but never changed."""

    device: str  # /dev/pts/3
    printed: float  # when anything was last printed there
    pane: Pane | None = None  # None for a bare terminal, whose text cannot be read
    turn: Turn = Turn()
    is_closed: bool = False  # the job has ended, and its pane is not read again
    lost_the_end: bool = False  # the pane was gone or cleared before a check could read the job's last lines
    exit_code: int | None = None  # tmux has it if the job was the command of a pane that remains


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
    terminal: Terminal | None = None  # where it prints, if it has no log file
    kernel: KernelState | None = None  # if it is a Jupyter kernel
    notes: list[str] = []

    @property
    def alive(self) -> bool:
        return bool(self.members)
