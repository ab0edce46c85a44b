"""The `watcher` command."""

import gc
import sys


def main() -> int:
    # A tick lives for a fifth of a second, and collecting during its imports would cost a fifth of that.
    gc.disable()
    from watcher import cli

    code = cli.main(sys.argv[1:])
    gc.freeze()
    return code


if __name__ == "__main__":
    sys.exit(main())
