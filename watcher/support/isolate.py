"""Runs calls in forked children, under a deadline, since a mount, a driver, a pattern or a send can hang.

A thread cannot be stopped, and a signal handler never runs inside a blocked C call. A child can be killed or left
behind, and its crash does not end the check.
"""

import select
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Generic, TypeVar

from watcher.support.errors import describe
from watcher.support.worker import Failed, Task, Worker

__all__ = ["LONGEST_CHECK_SECONDS", "PROBE_SECONDS", "Failed", "call", "calls", "steps", "stream"]

PROBE_SECONDS = 10.0
LONGEST_CHECK_SECONDS = 280
_OVERALL_SECONDS = 60
_MOST_BUSY_CHILDREN = 4
_MOST_CHILDREN = 64  # each takes a descriptor, and a user may have only 256
_TASKS_PER_CHILD = 25
_BUSY_SECONDS = 0.2  # a child that is silent for longer is probably waiting, so the next one starts beside it
_OUT_OF_TIME = Failed("the check ran out of time", out_of_time=True)

K = TypeVar("K")
T = TypeVar("T")
Place = tuple[int, int]  # the numbers of a task and of one of its steps


def call(function: Callable[[], T], seconds: float = PROBE_SECONDS) -> T | Failed:
    """The function's value, or why there is none."""
    [(_, result)] = calls({None: function}, seconds)
    return result


def calls(
    functions: Mapping[K, Callable[[], T]], seconds: float = PROBE_SECONDS, overall: float = _OVERALL_SECONDS
) -> Iterator[tuple[K, T | Failed]]:
    """Run functions side by side."""
    return stream({key: partial(_in_turn, [function]) for key, function in functions.items()}, seconds, overall)


def steps(
    tasks: Sequence[Sequence[Callable[[], T]]], seconds: float = PROBE_SECONDS, overall: float = _OVERALL_SECONDS
) -> Iterator[tuple[int, int, T | Failed]]:
    """Run each task's steps in order, and yield each result with the numbers of its task and its step.

    Tasks share a child, which is far cheaper, until a step fails. Then each of the rest gets its own.
    """
    deadline = time.monotonic() + overall
    left = [(task, step) for task in range(len(tasks)) for step in range(len(tasks[task]))]
    tasks_per_child = _TASKS_PER_CHILD
    while left:
        queues = _share_out(left, tasks_per_child)
        work = {child: _task_of(queue, tasks) for child, queue in queues.items()}
        for child, result in stream(work, seconds, deadline - time.monotonic()):
            if queues[child]:  # a child can still fail after its last step
                task, step = queues[child].popleft()
                yield task, step, result
        left = [place for queue in queues.values() for place in queue]
        tasks_per_child = 1


def _share_out(places: list[Place], tasks_per_child: int) -> dict[int, deque[Place]]:
    queues: dict[int, deque[Place]] = defaultdict(deque)
    for task, step in places:
        queues[task // tasks_per_child].append((task, step))
    return queues


def _task_of(places: Iterable[Place], tasks: Sequence[Sequence[Callable[[], T]]]) -> Task[T]:
    return partial(_in_turn, [tasks[task][step] for task, step in places])


def _in_turn(functions: Sequence[Callable[[], T]]) -> Iterator[T]:
    for function in functions:
        yield function()


def stream(
    tasks: Mapping[K, Task[T]], seconds: float = PROBE_SECONDS, overall: float = _OVERALL_SECONDS
) -> Iterator[tuple[K, T | Failed]]:
    """Run generators side by side, and yield their values as they come.

    A task that raises, dies, or takes more than `seconds` over one value ends with a Failed.
    """
    pool = _Pool(tasks, seconds, time.monotonic() + overall)
    try:
        while pool.waiting or pool.running:
            yield from pool.start_more()
            yield from pool.collect()
    finally:
        for worker in pool.running.values():
            worker.kill()


class _Pool(Generic[K, T]):
    def __init__(self, tasks: Mapping[K, Task[T]], seconds: float, deadline: float) -> None:
        self.waiting = deque(tasks.items())
        self.running: dict[K, Worker[T]] = {}
        self._seconds = seconds
        self._deadline = deadline

    def start_more(self) -> Iterator[tuple[K, Failed]]:
        """Start as many tasks as there is room for, and yield those that cannot be started."""
        while self.waiting and self._has_room():
            key, task = self.waiting.popleft()
            if time.monotonic() >= self._deadline:
                yield key, _OUT_OF_TIME
                continue
            try:
                self.running[key] = Worker(task, self._seconds)
            except OSError as error:
                yield key, Failed(f"no process could be started: {describe(error)}")

    def _has_room(self) -> bool:
        now = time.monotonic()
        busy = sum(now - worker.last_heard < _BUSY_SECONDS for worker in self.running.values())
        return busy < _MOST_BUSY_CHILDREN and len(self.running) < _MOST_CHILDREN

    def collect(self) -> Iterator[tuple[K, T | Failed]]:
        """Wait briefly, and yield the results that have come and the failures of the children that are late."""
        readable = self._readable_pipes()
        now = time.monotonic()
        for key, worker in list(self.running.items()):
            results = worker.receive() if worker.pipe in readable else worker.give_up_if_late(now, self._deadline)
            if worker.is_done:
                del self.running[key]
            for result in results:
                yield key, result

    def _readable_pipes(self) -> set[int]:
        if not self.running:
            return set()
        poll = select.poll()
        for worker in self.running.values():
            poll.register(worker.pipe, select.POLLIN)
        return {pipe for pipe, _ in poll.poll(_BUSY_SECONDS * 1000)}
