"""Temporary changes to this process's environment."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def extra_variables(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets those that are not set yet, until the block ends. Libraries read a proxy or a token from there."""
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
