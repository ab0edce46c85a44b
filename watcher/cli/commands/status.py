"""`watcher status`"""

from argparse import Namespace

from watcher.cli.overview import details, naming, table
from watcher.cli.overview.known import known_jobs
from watcher.cli.overview.standing import Standing, standings

_NO_JOB = "No job is live, or has ended in the last 7 days."


def run(arguments: Namespace) -> int:
    jobs = known_jobs(arguments.state)
    if arguments.name:
        job = naming.the_one(arguments.name, naming.matching(arguments.name, jobs), jobs)
        shown = standings([job], arguments.config)
    else:
        shown = [standing for standing in standings(jobs, arguments.config) if standing.is_listed]
    for line in _lines(shown, arguments):
        print(line)
    return 0


def _lines(shown: list[Standing], arguments: Namespace) -> list[str]:
    if arguments.json:
        return list(map(details.as_json, shown))
    if arguments.name:
        return details.lines(shown[0])
    return table.lines(shown) if shown else [_NO_JOB]
