"""When something on the Hugging Face Hub was last written."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from msgspec import Struct

from watcher.support.errors import WatcherError
from watcher.support.files import absolute, read_small

if TYPE_CHECKING:
    import httpx

HUB = "hf://"

_KINDS = ("models", "datasets", "spaces", "kernels", "buckets")
_NOT_OWNERS = ("model", "dataset", "space", "kernel", "bucket", "papers", "collections", "docs")
# me/model, me/model@v2, me/model@refs/pr/3/config.json, me/model/logs/a@b.txt
_LOCATION = (
    r"(?a)(?P<id>(?P<owner>\w[\w.-]*)/\w[\w.-]*)"
    r"(?:@(?P<revision>refs/pr/\d+|refs/convert/[\w.-]+|[^/]+))?"
    r"(?:/(?P<path>[^/]+(?:/[^/]+)*))?"
)
_WILDCARD = r"[*?\[]"
_TIMEOUT_SECONDS = 8
_COMPLETE_LISTING = 1000  # a longer list of files may have been cut short
_MAX_PATHS = 50  # in one request for dates
_MAX_REQUESTS = 10  # for one list
_MAX_TOKEN_BYTES = 4096
_OK, _UNAUTHORIZED, _FORBIDDEN, _NOT_FOUND = 200, 401, 403, 404
_MAY_NEED_TOKEN = (_UNAUTHORIZED, _FORBIDDEN, _NOT_FOUND)


class NotVisible(Exception):
    """There is no such repository or bucket, or this token may not see it. The Hub does not say which."""


class _Address(Struct):
    kind: str
    id: str
    revision: str | None
    path: str


def hub_endpoint(environ: Mapping[str, str]) -> str:
    return (environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def hub_home(environ: Mapping[str, str]) -> Path:
    return absolute(environ.get("HF_HOME") or f"{environ.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface")


def hub_token(environ: Mapping[str, str]) -> str | None:
    if token := environ.get("HF_TOKEN") or environ.get("HUGGING_FACE_HUB_TOKEN"):
        return token.strip()
    with suppress(OSError, UnicodeError, WatcherError):
        file = absolute(environ.get("HF_TOKEN_PATH") or hub_home(environ) / "token")
        return read_small(file, _MAX_TOKEN_BYTES).decode().strip()
    return None


def last_write(name: str, environ: Mapping[str, str]) -> float | None:
    """None if the revision or the files are not there."""
    address = _parse(name)
    api = _Api(name, address, environ)
    try:
        if address.kind == "buckets":
            return _newest(_upload_dates(api, address))
        return _newest(_commit_dates(api, address))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise WatcherError(f"the Hub's answer about {name} cannot be understood") from None


def _parse(name: str) -> _Address:
    location = name.removeprefix(HUB).strip("/")
    kind, _, rest = location.partition("/")
    if kind not in _KINDS:
        kind, rest = "models", location
    match = re.fullmatch(_LOCATION, rest)
    if not match or match["owner"] in _NOT_OWNERS:
        raise WatcherError(f"{name} should read hf://[datasets/|spaces/|buckets/]OWNER/NAME[@REVISION][/PATH]")
    if kind == "buckets" and match["revision"]:
        raise WatcherError(f"{name}: a bucket has no revisions")
    return _Address(kind, match["id"], match["revision"] and unquote(match["revision"]), match["path"] or "")


class _Api:
    """The Hub's answers about one repository or bucket."""

    def __init__(self, name: str, address: _Address, environ: Mapping[str, str]) -> None:
        self.name = name
        self.endpoint = hub_endpoint(environ)
        self.root = f"{self.endpoint}/api/{address.kind}/{address.id}"
        self.is_repository = address.kind != "buckets"
        self.token = hub_token(environ)

    def ask(self, url: str, form: dict[str, Any] | None = None) -> "httpx.Response | None":
        """None if the Hub says that the revision or the path is not there."""
        answer = self._send(url, form)
        status, reason = answer.status_code, answer.headers.get("X-Error-Code")
        if status == _OK:
            return answer
        if status == _NOT_FOUND and reason in ("RevisionNotFound", "EntryNotFound"):
            return None
        # Any other 404 may come from a mirror that does not support this request.
        if status == _NOT_FOUND and (reason == "RepoNotFound" or (url == self.root and self.is_repository)):
            raise NotVisible
        # Without a token, the Hub answers 401 for a private repository and for a missing one alike.
        fix = "; set HF_TOKEN to a token that may read it, or log in" if status in _MAY_NEED_TOKEN else ""
        raise WatcherError(f"the Hub answered {status} about {self.name}{fix}")

    def _send(self, url: str, form: dict[str, Any] | None) -> "httpx.Response":
        import httpx

        method = "POST" if form else "GET"
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        try:
            return httpx.request(
                method, url, data=form, headers=headers, timeout=_TIMEOUT_SECONDS, follow_redirects=True
            )
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise WatcherError(f"the Hub did not answer about {self.name} ({type(error).__name__})") from None

    def too_many_files(self) -> WatcherError:
        return WatcherError(f"{self.name} has too many files to look through; name one of them")


def _commit_dates(api: _Api, address: _Address) -> Iterator[str]:
    revision = quote(address.revision or "main", safe="")
    answer = api.ask(f"{api.root}/revision/{revision}" if address.revision else api.root)
    if answer is None:
        return
    info = answer.json()
    files = [file["rfilename"] for file in info["siblings"]] if "siblings" in info else None
    if address.path:
        yield from _path_dates(api, revision, _paths_to_ask(api, address.path, files))
    elif files is None or set(files) - {".gitattributes"}:  # Trainer creates the repository before its first step
        yield info["lastModified"]


def _paths_to_ask(api: _Api, wanted: str, files: list[str] | None) -> list[str]:
    """`files` is the repository's listing, if the Hub gave one."""
    listed = files or []
    all_listed = files is not None and len(listed) < _COMPLETE_LISTING
    matches = [file for file in listed if _matches(file, wanted)]
    if all_listed and not matches:
        return []
    if not _is_glob(wanted, listed):
        return [wanted]
    if not all_listed or len(matches) > _MAX_PATHS * _MAX_REQUESTS:
        raise api.too_many_files()
    return matches


def _is_glob(wanted: str, files: list[str]) -> bool:
    """A file's own name may hold a wildcard character."""
    return bool(re.search(_WILDCARD, wanted)) and wanted not in files


def _path_dates(api: _Api, revision: str, paths: list[str]) -> Iterator[str]:
    """A folder has the date of the last commit to anything in it."""
    for start in range(0, len(paths), _MAX_PATHS):
        form = {"paths": paths[start : start + _MAX_PATHS], "expand": True}
        if answer := api.ask(f"{api.root}/paths-info/{revision}", form):
            yield from (entry["lastCommit"]["date"] for entry in answer.json())


def _upload_dates(api: _Api, address: _Address) -> Iterator[str]:
    # The Hub lists by prefix, so "run1" brings "run10/model.bin" too.
    prefix, *_ = re.split(_WILDCARD, address.path)
    url = f"{api.root}/tree/{quote(prefix, safe='')}".rstrip("/") + "?recursive=true"
    for entry in _entries(api, url):
        if entry["type"] == "file" and (not address.path or _matches(entry["path"], address.path)):
            yield entry.get("uploadedAt") or entry["mtime"]


def _entries(api: _Api, url: str) -> Iterator[Any]:
    for _ in range(_MAX_REQUESTS):
        if (answer := api.ask(url)) is None:
            return
        yield from answer.json()
        if "next" not in answer.links:
            return
        url = answer.links["next"]["url"]
        if not url.startswith(f"{api.endpoint}/"):  # the token goes nowhere else
            break
    raise api.too_many_files()


def _matches(file: str, wanted: str) -> bool:
    """`wanted` is a file, a folder or a glob."""
    if f"{file}/".startswith(f"{wanted}/"):
        return True
    patterns = {wanted, wanted.replace("**/", "")}
    return any(fnmatchcase(file, pattern) or fnmatchcase(file, f"{pattern}/*") for pattern in patterns)


def _newest(dates: Iterable[str]) -> float | None:
    """Each reads as 2025-03-01T10:00:00.000Z."""
    return max((datetime.fromisoformat(date.replace("Z", "+00:00")).timestamp() for date in dates), default=None)
