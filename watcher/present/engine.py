"""Jinja, set up for our templates. It is imported only when something is rendered."""

import os
import sys
from functools import partial
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket

from watcher import __version__, templates
from watcher.present.filters import FILTERS
from watcher.support import files, isolate

_READABLE_BY_ALL = 0o644
_WRITE_SECONDS = 1
_SYNTAX: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True}


class _CompiledTemplates(jinja2.BytecodeCache):
    """Keeps the compiled built-in templates beside the package's bytecode, since compiling is a tenth of a check.

    It makes no folder. If there is none, or it cannot be written, each run compiles the templates that it uses.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get_cache_key(self, name: str, filename: str | None = None) -> str:
        return name

    def get_source_checksum(self, source: str) -> str:
        """Jinja compiles again if this changes, or Python's version."""
        return super().get_source_checksum(f"{__version__} {jinja2.__version__} {_SYNTAX} {source}")

    def load_bytecode(self, bucket: Bucket) -> None:
        try:
            bucket.bytecode_from_string(self._path(bucket).read_bytes())
        except Exception:  # it is missing or damaged
            bucket.reset()

    def dump_bytecode(self, bucket: Bucket) -> None:
        if os.access(self._folder, os.W_OK):
            write = partial(files.replace, self._path(bucket), bucket.bytecode_to_string(), mode=_READABLE_BY_ALL)
            isolate.call(write, _WRITE_SECONDS)  # a full or slow disk must not hold up a message

    def _path(self, bucket: Bucket) -> Path:
        return self._folder / f"{bucket.key}.{sys.implementation.cache_tag}.cache"


ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(templates.__file__).parent),
    bytecode_cache=_CompiledTemplates(Path(cache_from_source(templates.__file__)).parent),
    auto_reload=False,
    optimized=False,  # that would take longer than the one use of a template
    **_SYNTAX,
)
ENVIRONMENT.filters.update(FILTERS)
