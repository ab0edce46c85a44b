"""The disks and the RAM under a job, and what it has saved."""

from msgspec import Struct


class Volume(Struct):
    path: str
    free_bytes: int
    free_inodes: int | None = None
    total_inodes: int | None = None
    mount: str = ""  # names the volume, whichever of its paths is watched


class Pool(Struct):
    """The RAM of the host or of a cgroup, reclaimable cache aside."""

    name: str
    used_bytes: int
    total_bytes: int


class OomCounter(Struct, frozen=True):
    path: str
    kills: int


class Ram(Struct):
    pools: list[Pool] = []
    oom: OomCounter | None = None


class Artifact(Struct):
    name: str
    modified: float | None  # None: it is not there
    unread: str | None = None
    maybe_private: bool = False  # the Hub answers alike for what is missing and what the token may not see
