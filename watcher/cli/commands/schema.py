"""`watcher schema`"""

import json
from argparse import Namespace

from watcher.jobfile.loader import json_schema


def run(_arguments: Namespace) -> int:
    print(json.dumps(json_schema(), indent=2))
    return 0
