"""Claims the log, the job file and the exit file of one launch, before its job starts.

A name is claimed by creating or locking a file, which works across hosts and PID namespaces.
"""

import fcntl
import itertools
import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from msgspec import Struct

from watcher.jobfile import held, loader
from watcher.jobfile.finder import resolved
from watcher.support.errors import WatcherError
from watcher.support.files import open_regular

_LONGEST_NAME = 60
_LONGEST_NAME_BYTES = 120
_ROOM_FOR_STATUS = b"    "  # reserved now, since the disk may be full when the job ends
_LAST_CHECK_SECONDS = 20
_LOCK_RETRY_SECONDS = 0.1
_OWNER_ONLY, _LIKE_ANY_NEW_FILE = 0o600, 0o666


class LaunchPaths(Struct, frozen=True):
    job: Path
    log: Path
    exit_file: Path

    @property
    def draft(self) -> Path:
        """Becomes the job file once the job has a PID."""
        return self.job.with_name(f".{self.job.name}.launching")


class Naming(Struct, frozen=True):
    """The job's name, and the paths that the user has chosen, if any."""

    name: str
    log: Path | None
    job: Path | None

    def candidates(self) -> Iterator[LaunchPaths]:
        """NAME-TIME, NAME-TIME-2, and so on."""
        name = re.sub(r"[^\w.-]+", "-", self.name)[:_LONGEST_NAME]
        first = name.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore") + time.strftime("-%Y%m%d-%H%M%S")
        folder = self.log.parent if self.log else Path.cwd() / "logs"
        for stem in itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2))):
            job = resolved(self.job or folder / f"{stem}.yaml")
            yield LaunchPaths(job, self.log or folder / f"{stem}.log", folder / f"{stem}.exit")


class FileClaim(Struct, frozen=True):
    paths: LaunchPaths
    descriptors: dict[str, int]  # by path; the job's parent keeps them open


@contextmanager
def claimed(naming: Naming, config: Path | None, inputs: list[str]) -> Iterator[FileClaim]:
    """Leaves no file behind unless the job has started. `inputs` are other files that its checks read."""
    with ExitStack() as closing, ExitStack() as undo:
        draft = None
        if naming.job:
            draft = _claim_job_file(next(naming.candidates()), config, closing, undo)
        paths, exit_file = _claim_stem(naming, closing, undo)
        if draft is None:
            draft = _claim_job_file(paths, config, closing, undo)
        descriptors = {str(paths.job): draft, str(paths.exit_file): exit_file}
        if not naming.log:
            undo.callback(_remove, paths.log)
        paths.log.touch()
        for path in (str(paths.log), *inputs):
            if path in descriptors:
                raise WatcherError(f"{path} cannot serve as two of the job's files")
            descriptors[path] = closing.enter_context(open_regular(Path(path))).fileno()
        try:
            yield FileClaim(paths, descriptors)
            undo.pop_all()
        finally:
            if _is_at(paths.job, draft):
                undo.pop_all()


def _claim_stem(naming: Naming, closing: ExitStack, undo: ExitStack) -> tuple[LaunchPaths, int]:
    """The launch that creates the exit file owns its name. The file is locked while the job's parent runs."""
    free = (paths for paths in naming.candidates() if _looks_free(paths, naming))
    while True:
        paths = next(free)
        paths.exit_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(paths.exit_file, os.O_RDWR | os.O_CREAT | os.O_EXCL, _LIKE_ANY_NEW_FILE)
        except FileExistsError:
            continue
        closing.callback(os.close, descriptor)
        undo.callback(_remove, paths.exit_file)
        _try_lock(descriptor, fcntl.LOCK_EX)
        write(descriptor, _ROOM_FOR_STATUS, paths.exit_file)
        return paths, descriptor


def _looks_free(paths: LaunchPaths, naming: Naming) -> bool:
    """Only the names that `launch` makes up must be new."""
    if not naming.log and os.path.lexists(paths.log):
        return False
    return bool(naming.job) or not _exists(paths.job)


def _claim_job_file(paths: LaunchPaths, config: Path | None, closing: ExitStack, undo: ExitStack) -> int:
    """The launch that locks the draft may write the job file."""
    paths.job.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(paths.draft, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, _OWNER_ONLY)
    closing.callback(os.close, descriptor)
    if not _try_lock(descriptor, fcntl.LOCK_EX) or not _is_at(paths.draft, descriptor):
        raise WatcherError(f"{paths.job} exists, since another launch has just taken it; name another with -o")
    undo.callback(_remove, paths.draft)
    if _exists(paths.job) and not _belongs_to_ended_job(paths.job, config):
        raise WatcherError(
            f"{paths.job} exists, and is not the file of a launched job that has ended; name another with -o"
        )
    return descriptor


def _exists(job: Path) -> bool:
    return os.path.lexists(job) or bool(held.find(job, job))


def _belongs_to_ended_job(path: Path, config: Path | None) -> bool:
    """The exit file is read first, since the PID may belong to another host or container."""
    job = loader.load(path, config)
    if not job.launched:
        return False
    with suppress(OSError, WatcherError), open_regular(Path(job.exit_file or "")) as exit_file:
        has_status = bool(exit_file.read(len(_ROOM_FOR_STATUS)).strip())
        if not _await_unlocked(exit_file.fileno(), _LAST_CHECK_SECONDS if has_status else 0):
            return False
        if has_status:
            return True
    return not (job.pid and psutil.pid_exists(job.pid))


def _await_unlocked(descriptor: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not _try_lock(descriptor, fcntl.LOCK_SH):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_LOCK_RETRY_SECONDS)
    return True


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # any other error: the file system has no locks
    return True


def release(claim: FileClaim) -> None:
    """From now on, another launch may take the job file."""
    with suppress(OSError):
        fcntl.flock(claim.descriptors[str(claim.paths.exit_file)], fcntl.LOCK_UN)


def write(descriptor: int, data: bytes, path: Path) -> None:
    """Writes in place, which reuses the file's disk space. `path` is only for the error message."""
    try:
        with open(descriptor, "wb", closefd=False) as file:
            file.seek(0)
            file.write(data)
            file.truncate()
        os.fsync(descriptor)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _is_at(path: Path, descriptor: int) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    return False


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
