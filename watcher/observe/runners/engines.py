"""What the runners share that ask an engine about one job at a time: Docker, Kubernetes and the Hub."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.model.log import Log
from watcher.model.run import RunState
from watcher.model.runner import RunnerStatus
from watcher.observe.runners import Watched
from watcher.support import isolate
from watcher.support.environment import extra_variables
from watcher.support.errors import WatcherError, describe
from watcher.support.isolate import Failed

ANSWER_SECONDS = 7.0  # for all the requests about one job
_SILENCE_SECONDS = ANSWER_SECONDS + 1  # for a request that outlasts its own time-out, such as a name look-up
_LEAST_WAIT_SECONDS = 0.05
_MOST_AT_ONCE = 64

Answer = RunnerStatus | Failed


class Deadline:
    """Until when one job's requests may take."""

    def __init__(self, seconds: float = ANSWER_SECONDS) -> None:
        self._end = time.monotonic() + seconds

    @property
    def has_passed(self) -> bool:
        return time.monotonic() >= self._end

    @property
    def left(self) -> float:
        """In seconds. It is never 0, which a socket would take for "do not block"."""
        return max(self._end - time.monotonic(), _LEAST_WAIT_SECONDS)


class Body(Struct, frozen=True):
    """The end of an engine's answer."""

    data: bytes
    is_whole: bool


def end_of(chunks: Iterable[bytes], most_bytes: int) -> Body:
    kept, size = bytearray(), 0
    for chunk in chunks:
        kept += chunk
        size += len(chunk)
        del kept[:-most_bytes]
    return Body(bytes(kept), size <= most_bytes)


Ask = Callable[[Job, RunState | None], RunnerStatus]


def poll_each(ask: Ask, jobs: Sequence[Watched], seconds: float, at_once: int = _MOST_AT_ONCE) -> list[Answer]:
    """Calls `ask` for each job, in the threads of a child process. What it raises makes only that job blind.

    The variables of a job's `env_file` are in the environment meanwhile, so jobs share a child only if those agree.
    """
    groups: dict[frozenset[tuple[str, str]], list[int]] = defaultdict(list)
    for index, (job, _) in enumerate(jobs):
        groups[frozenset(job.environment.items())].append(index)
    tasks = {tuple(group): partial(_ask_all, ask, jobs, group, at_once) for group in groups.values()}
    answers: dict[int, Answer] = {}
    for group, result in isolate.stream(tasks, _SILENCE_SECONDS, seconds):
        if isinstance(result, Failed):
            answers = dict.fromkeys(group, result) | answers
        else:
            answers |= result
    return [answers[index] for index in range(len(jobs))]


def is_same_run(status: RunnerStatus, past: RunState, log: Log | None) -> bool:
    """Each start is a run of its own, with its own log."""
    if status.forgotten:
        return True
    if status.id != past.runner_id or (past.ending and status.live):
        return False
    return not (status.started and past.started) or status.started == past.started


def require_known(ask: Ask, job: Job) -> RunnerStatus:
    """For `init`. Raises WatcherError if the job cannot be read, or is not known."""
    [status] = poll_each(ask, [(job, None)], isolate.PROBE_SECONDS)
    if isinstance(status, Failed):
        raise WatcherError(status.why)
    if status.forgotten:
        raise WatcherError(status.forgotten)
    return status


def _ask_all(ask: Ask, jobs: Sequence[Watched], group: list[int], at_once: int) -> Iterator[dict[int, Answer]]:
    first_job, _ = jobs[group[0]]
    engine = _Engine(ask)
    with extra_variables(first_job.environment), ThreadPoolExecutor(at_once) as threads:
        asked = {threads.submit(engine.ask, *jobs[index]): index for index in group}
        for done in as_completed(asked):
            yield {asked[done]: done.result()}


class _Engine:
    """Once it has let one job's time pass with no answer about any job, those that wait are not asked about."""

    def __init__(self, ask: Ask) -> None:
        self._ask, self._patience = ask, Deadline()

    def ask(self, job: Job, past: RunState | None) -> Answer:
        if self._patience.has_passed:
            return Failed(f"no answer about any job in {ANSWER_SECONDS:.0f} s")
        deadline = Deadline()
        try:
            answer: Answer = self._ask(job, past)
        except Exception as error:
            answer = Failed(describe(error))
        if not (isinstance(answer, Failed) and deadline.has_passed):
            self._patience = Deadline()
        return answer
