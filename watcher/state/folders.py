"""The state folders that `install` and `watch` were given, so that `status` finds their jobs too."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from watcher.jobfile.schema import job_key
from watcher.state.stored import default_folder
from watcher.support import isolate

_MOST_FOLDERS = 100
_SECONDS = 2


def remember(folder: Path | None) -> None:
    """A home that cannot be written, or that hangs, may be why another folder was chosen. That is no error."""
    if folder and folder != default_folder():
        isolate.call(partial(_link, folder), _SECONDS)


def remembered() -> list[Path]:
    with suppress(OSError):
        return [link.readlink() for link in _links()]
    return []


def _link(folder: Path) -> None:
    link = _links_folder() / job_key(folder)
    default_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    link.parent.mkdir(mode=0o700, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(folder)
    for oldest in _links()[:-_MOST_FOLDERS]:
        oldest.unlink()


def _links() -> list[Path]:
    return sorted(filter(Path.is_symlink, _links_folder().iterdir()), key=lambda link: link.lstat().st_mtime)


def _links_folder() -> Path:
    return default_folder() / "folders"
