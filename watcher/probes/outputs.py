"""What the job leaves behind: its exit file, and the files and Hub repositories that it should save."""

import glob
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from watcher.errors import WatcherError, describe
from watcher.files import absolute, read_small
from watcher.probes.tree import shell_status
from watcher.snapshot import Artifact

HUB = "hf://"


def read_exit_file(path: Path, not_before: float) -> int | None:
    """None while there is none from this run."""
    try:
        text = read_small(path, 4096).decode("utf-8-sig", "replace").strip()
    except FileNotFoundError:
        return None
    if not text or path.stat().st_mtime < not_before:
        return None
    if not (match := re.fullmatch(r"[A-Za-z_ ]{0,30}[:=]?\s*(-?\d{1,5})", text)):
        raise WatcherError(f"{path}: it should hold an exit status, such as 0")
    return shell_status(int(match[1]))


def read_artifact(name: str, environ: Mapping[str, str]) -> Artifact:
    try:
        return Artifact(name, _last_commit(name, environ) if name.startswith(HUB) else _last_write(name))
    except (OSError, WatcherError) as error:
        return Artifact(name, None, describe(error))


def _last_write(pattern: str) -> float | None:
    """Of a file, a glob's matches, or the files in a folder."""
    times = []
    for match in map(Path, [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)):
        files = match.rglob("*") if match.is_dir() else [match]
        times += [file.stat().st_mtime for file in files if file.is_file()]
    return max(times, default=None)


def hub_home(environ: Mapping[str, str]) -> Path:
    return absolute(environ.get("HF_HOME") or f"{environ.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface")


def hub_token(environ: Mapping[str, str]) -> str | None:
    if token := environ.get("HF_TOKEN") or environ.get("HUGGING_FACE_HUB_TOKEN"):
        return token.strip()
    with suppress(OSError, WatcherError):
        return read_small(absolute(environ.get("HF_TOKEN_PATH") or hub_home(environ) / "token"), 4096).decode().strip()
    return None


def _last_commit(name: str, environ: Mapping[str, str]) -> float | None:
    import httpx

    repository = name.removeprefix(HUB).strip("/")
    if not repository.startswith(("datasets/", "spaces/", "models/")):
        repository = f"models/{repository}"
    endpoint = (environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    token = hub_token(environ)
    try:
        answer = httpx.get(
            f"{endpoint}/api/{quote(repository)}",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=8,
            follow_redirects=True,
        )
    except httpx.HTTPError as error:
        raise WatcherError(f"the Hub did not answer about {name} ({type(error).__name__})") from None
    if answer.status_code == 404:
        return None
    if answer.status_code != 200:
        # Without a token, the Hub answers 401 for a private repository and for a missing one alike.
        mend = "; set HF_TOKEN, or log in" if answer.status_code in (401, 403) else ""
        raise WatcherError(f"the Hub answered {answer.status_code} about {name}{mend}")
    info = answer.json()
    if "siblings" in info and {file["rfilename"] for file in info["siblings"]} <= {".gitattributes"}:
        return None  # Trainer creates the repository before its first step
    return datetime.fromisoformat(info["lastModified"].replace("Z", "+00:00")).timestamp()
