"""Tells a library's code from the user's own."""

import re

_LIBRARY_FILE = r"(?:site|dist)-packages|/lib/python\d|^<|/bin/[\w-]+$"  # <frozen runpy>, /venv/bin/torchrun


def is_library_file(path: str) -> bool:
    return bool(re.search(_LIBRARY_FILE, path))
