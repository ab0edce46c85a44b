"""`watcher status`"""

from argparse import Namespace

from watcher.cli.overview import details, naming, remarks, table
from watcher.cli.overview.known import KnownJob, known_jobs
from watcher.cli.overview.standing import Standing, standings

_NO_JOB = "No job is live, or has ended in the last 7 days."


def run(arguments: Namespace) -> int:
    jobs = known_jobs(arguments.state)
    if arguments.name:
        job = naming.the_one(arguments.name, naming.matching(arguments.name, jobs), jobs)
        shown = standings([job], arguments.config)
    else:
        shown = [standing for standing in standings(jobs, arguments.config) if standing.is_listed]
    for line in _lines(shown, jobs, arguments):
        print(line)
    return 0


def _lines(shown: list[Standing], jobs: list[KnownJob], arguments: Namespace) -> list[str]:
    if arguments.json:
        return list(map(details.as_json, shown))
    if arguments.name:
        return details.lines(shown[0])
    return table.lines(shown) if shown else [_NO_JOB, *(_of_the_search(job) for job in jobs if job.is_the_search)]


def _of_the_search(search: KnownJob) -> str:
    if checked_at := search.state.checked_at:
        return f"--auto is installed, and last looked {remarks.ago(checked_at)}."
    return "--auto is installed, and has not looked yet."
