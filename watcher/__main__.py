"""The `watcher` command."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn


def main() -> NoReturn:
    # A check lives for a fifth of a second. Collecting garbage during its imports, and taking the
    # interpreter apart at its end, would add a third to that.
    gc.disable()
    from watcher.cli.main import run

    code = run(sys.argv[1:])
    with suppress(OSError):
        sys.stderr.flush()
        sys.stdout.flush()
    os._exit(code)


if __name__ == "__main__":
    main()
