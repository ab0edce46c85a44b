"""What a search says about the jobs that it has come across."""

from msgspec import Struct

SLURM = "slurm"  # in place of a host: any machine of the cluster may check such a job


class Key(Struct, frozen=True):
    """Tells a job from every other, for as long as it is remembered."""

    place: str  # a host, or SLURM
    id: str  # a PID, or Slurm's id
    start: int = 0  # tells a process from an earlier one with its PID

    def __str__(self) -> str:
        return f"{self.place}+{self.id}+{self.start}"

    @classmethod
    def parse(cls, text: str) -> "Key":
        place, id, start = text.split("+")
        if not id.replace("_", "", place == SLURM).isdecimal():
            raise ValueError(text)
        return cls(place, id, int(start))

    @property
    def pid(self) -> int | None:
        return None if self.place == SLURM else int(self.id)


class Sighting(Struct):
    key: Key
    name: str  # of its script
    is_live: bool = True
    started: float = 0
    chain: frozenset[int] = frozenset()  # the process that gave it away, and those that lead up to its own
    ancestors: frozenset[int] = frozenset()
    members: frozenset[int] = frozenset()  # its process, and those below it
    files: frozenset[str] = frozenset()  # that it writes
    is_launched: bool = False
    allocation: str | None = None  # the number of the Slurm job that it is, or that it runs in
    slurm_name: str | None = None
