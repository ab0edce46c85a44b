"""`watcher mute`"""

import time
from argparse import Namespace

from watcher.cli.console import say
from watcher.cli.overview import naming
from watcher.cli.overview.known import known_jobs
from watcher.deliver.decide import EVERY_RULE
from watcher.jobfile.readers import suggest_choice
from watcher.judge.rules import RULE_IDS, RULES
from watcher.state import mutes
from watcher.support.errors import WatcherError

_LONGEST_SECONDS = 365 * 86400


def run(arguments: Namespace) -> int:
    rule = EVERY_RULE if arguments.rule is None else _rule_id(arguments.rule)
    if arguments.duration > _LONGEST_SECONDS:
        raise WatcherError("a mute lasts a year at most; to switch a rule off, put it into the job file's `mute`")
    jobs = known_jobs(arguments.state)
    found = naming.matching(arguments.name, jobs)
    job = naming.the_one(arguments.name, [each for each in found if not each.latest.ended_at] or found, jobs)
    if not job.state_files:
        raise WatcherError(f"{job.name} keeps no state, so it cannot be muted; install it again without --stateless")
    until = time.time() + arguments.duration
    for state_file in job.state_files:
        mutes.add(state_file, rule, until)
    say(f"{job.name}: {mutes.describe(rule, until)}.")
    if job.latest.ended_at:
        say("The job has ended. A new run is muted only if it has the same job file.")
    return 0


def _rule_id(word: str) -> str:
    rule = next((rule for rule in RULES if rule.id == word.lower()), None)
    if not rule:
        raise WatcherError(f"there is no rule `{word}`: {suggest_choice(word, RULE_IDS)}")
    if rule.traits.means_unwatched:
        raise WatcherError(f"`{rule.id}` cannot be muted, since it means that the job is not watched")
    return rule.id
