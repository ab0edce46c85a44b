"""Where this machine has the folders of a job that has a file system of its own."""

import os

from msgspec import Struct


class Mounts(Struct, frozen=True):
    folders: dict[str, str] = {}  # by the job's path. The value is empty for one that cannot be reached.

    def outside(self, path: str) -> str | None:
        """This machine's path for one of the job's absolute paths, if it has one."""
        if self == SHARED:  # as it is, since `..` after a link is not for us to resolve
            return path
        path = os.path.normpath(path)
        inner = max((each for each in self.folders if f"{path}/".startswith(_as_folder(each))), key=len, default="")
        if not self.folders.get(inner):
            return None
        return os.path.normpath(os.path.join(self.folders[inner], os.path.relpath(path, inner)))


SHARED = Mounts({"/": "/"})  # the job's paths mean the same here
UNREACHABLE = Mounts()


def _as_folder(path: str) -> str:
    return path.rstrip("/") + "/"
