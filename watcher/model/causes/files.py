"""A file or a command that is not there, or cannot be opened."""

from watcher.model.causes import Cause
from watcher.model.causes.common import RESUME

_CHECK_PATH = ("check the path; a relative one starts at the job's working directory",)

CAUSES = (
    Cause(
        "file_not_found",
        "",
        fragments=(
            "filenotfounderror",
            "no such file or directory",
            "notadirectoryerror",
            "path…does not exist",
            "file…does not exist",
            "directory…does not exist",
            "does not appear to have a file named",
            "no file named",
            "errors_impl.notfounderror",
            "file not found",
            "root doesn't exist",
            "path…doesn't exist",
            "directory…doesn't exist",
            "folder…does not exist",
            "directory not found",
            "is not a directory",
        ),
        advice=_CHECK_PATH,
        examples=("FileNotFoundError: [Errno 2] No such file or directory: 'data/train.json'",),
        look_alikes=("file found",),
        general=True,
    ),
    Cause(
        "file_not_found",
        "the command or its script does not exist",
        fragments=("can't open file", ": command not found", "execve():", "nohup: failed to run"),
        advice=_CHECK_PATH,
        examples=("python: can't open file '/work/trian.py': [Errno 2]",),
        look_alikes=("command: python train.py",),
        alone="hint",
    ),
    Cause(
        "exception",
        "",
        fragments=("permission denied", "read-only file system"),
        advice=("give the job's user access to that path, or point its output and caches somewhere else",),
        examples=("PermissionError: [Errno 13] Permission denied: '/data/out'",),
        look_alikes=("permissions: 644",),
    ),
    Cause(
        "exception",
        "",
        fragments=("input/output error", "stale file handle", "transport endpoint is not connected"),
        advice=("the file system failed: check the mount, and work from a local disk if you can", *RESUME),
        examples=("OSError: [Errno 116] Stale file handle",),
        look_alikes=("input/output size: 512",),
    ),
)
