"""`watcher completion`"""

from argparse import Namespace

import shtab


def run(arguments: Namespace) -> int:
    print(shtab.complete(arguments.parser, arguments.shell))
    return 0
