"""What each process of a stalled job is doing."""

from msgspec import Struct


class StackFrame(Struct, frozen=True):
    name: str
    filename: str
    line: int

    @property
    def function(self) -> str:
        """Some releases of py-spy put the class first: `Data.__getitem__`."""
        return self.name.rpartition(".")[2]


class Whereabouts(Struct):
    """One process's main thread."""

    pid: int
    rank: str | None = None  # `rank 2`: its own, or that of the process that it works for
    is_worker: bool = False
    frames: list[StackFrame] = []  # the innermost first; empty if they could not be read
    moved: bool = False  # between two readings of its frames
    waits_for_disk: bool = False
    polls: bool | None = None  # it waits on a pipe or a socket, as an idle worker does

    @property
    def is_rank(self) -> bool:
        return bool(self.rank) and not self.is_worker


class Stacks(Struct):
    processes: list[Whereabouts]
    program: str | None = None  # the path of py-spy
    refused: bool = False  # the kernel does not let this user read the job's memory
