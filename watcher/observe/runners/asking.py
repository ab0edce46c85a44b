"""Asks the runners that are not local, each once and about all of its jobs."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from watcher.model.runner import RunnerStatus
from watcher.observe import runners
from watcher.support import isolate

_GRACE_SECONDS = 2  # a runner keeps to its own time, and answers for the jobs that it could read

Answers = list[RunnerStatus | isolate.Failed]


def poll_all(jobs: Mapping[str, Sequence[runners.Watched]], seconds: float) -> Iterator[tuple[str, Answers]]:
    """`jobs` are by runner. Several are asked side by side, so that one which does not answer delays no other."""
    polls = {name: partial(runners.load(name).poll, own, seconds) for name, own in jobs.items()}
    if len(polls) <= 1:
        yield from ((name, poll()) for name, poll in polls.items())
        return
    longest = seconds + _GRACE_SECONDS
    for name, answers in isolate.calls(polls, longest, longest):
        yield name, [answers] * len(jobs[name]) if isinstance(answers, isolate.Failed) else answers
