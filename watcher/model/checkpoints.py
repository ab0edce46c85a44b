"""Where a run has saved its model."""

from msgspec import Struct


class Checkpoints(Struct, frozen=True):
    last: str | None = None
    best: str | None = None


class Trail(Struct, frozen=True):
    """What leads to a run's checkpoints. It is stored, since the process may be gone at the next check."""

    cwd: str | None = None
    folders: tuple[str, ...] = ()  # that the job was told to save in
    scripts: tuple[str, ...] = ()  # and config files, which may name such a folder
    found: Checkpoints = Checkpoints()
