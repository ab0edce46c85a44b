"""Runs calls in forked children: the one answer to a hung mount, driver, pattern or send.

A thread cannot be stopped, and a signal handler never runs inside a blocked C call. A child can be
abandoned, and its crash is its own.
"""

import os
import pickle
import select
import selectors
import signal
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Generic, NoReturn, TypeVar

from msgspec import Struct

from watcher.support.errors import describe

PROBE_SECONDS = 10.0
LONGEST_CHECK_SECONDS = 280
_AT_WORK = 4
_MOST_CHILDREN = 64  # each takes a descriptor, and a user may have only 256
_SHARING = 25
_SLOW_SECONDS = 1
_REAP_TRIES, _REAP_PAUSE_SECONDS = 400, 0.001
_PATIENCE = 0.2  # a child that is silent for longer is probably waiting, so the next one starts beside it

K = TypeVar("K")
T = TypeVar("T")


class Failed(Struct, frozen=True):
    why: str
    hung: bool = False
    out_of_time: bool = False  # the time for all tasks was used up before this one's own


_OUT_OF_TIME = Failed("the check ran out of time", out_of_time=True)


def call(function: Callable[[], T], seconds: float = PROBE_SECONDS) -> T | Failed:
    """The function's value, or why there is none."""
    return dict(calls({None: function}, seconds))[None]


def calls(
    functions: Mapping[K, Callable[[], T]], seconds: float = PROBE_SECONDS, overall: float = 60
) -> Iterator[tuple[K, T | Failed]]:
    """Run functions side by side."""
    return stream({key: partial(_in_turn, [function]) for key, function in functions.items()}, seconds, overall)


def steps(
    tasks: Sequence[Sequence[Callable[[], T]]], seconds: float = PROBE_SECONDS, overall: float = 60
) -> Iterator[tuple[int, int, T | Failed]]:
    """Run each task's steps in order, and yield each result with the numbers of its task and its step.

    Tasks share a child, which is far cheaper, until a step fails. Then each of the rest gets its own.
    """
    end = time.monotonic() + overall
    left = [(task, step) for task in range(len(tasks)) for step in range(len(tasks[task]))]
    sharing = _SHARING
    while left:
        queues: dict[int, deque[tuple[int, int]]] = defaultdict(deque)
        for task, step in left:
            queues[task // sharing].append((task, step))
        work = {key: partial(_in_turn, [tasks[task][step] for task, step in queue]) for key, queue in queues.items()}
        for key, result in stream(work, seconds, end - time.monotonic()):
            if queues[key]:
                yield *queues[key].popleft(), result
        left, sharing = [place for queue in queues.values() for place in queue], 1


def _in_turn(functions: Sequence[Callable[[], T]]) -> Iterator[T]:
    return (function() for function in functions)


def stream(
    tasks: Mapping[K, Callable[[], Iterable[T]]], seconds: float = PROBE_SECONDS, overall: float = 60
) -> Iterator[tuple[K, T | Failed]]:
    """Run generators side by side, and yield their values as they come.

    A task that raises, dies, or takes more than `seconds` over one value ends with a Failed.
    """
    end = time.monotonic() + overall
    waiting = deque(tasks)
    running: list[_Child[K, T]] = []
    try:
        while waiting or running:
            while waiting and _has_room(running):
                key = waiting.popleft()
                if failure := _start(key, tasks[key], seconds, end, running):
                    yield key, failure
            ready, now = _readable(running), time.monotonic()
            for child in list(running):
                results = child.receive() if child in ready else child.give_up_if_late(now, end)
                if child.over:
                    running.remove(child)
                yield from ((child.key, result) for result in results)
    finally:
        for child in running:
            child.abandon()


def _has_room(running: "list[_Child[K, T]]") -> bool:
    now = time.monotonic()
    return len(running) < _MOST_CHILDREN and sum(now - child.heard < _PATIENCE for child in running) < _AT_WORK


def _start(
    key: K, task: Callable[[], Iterable[T]], seconds: float, end: float, running: "list[_Child[K, T]]"
) -> Failed | None:
    if time.monotonic() >= end:
        return _OUT_OF_TIME
    try:
        running.append(_Child(key, task, seconds))
    except OSError as error:
        return Failed(f"no process could be started: {describe(error)}")
    return None


def _readable(children: "list[_Child[K, T]]") -> "list[_Child[K, T]]":
    with selectors.PollSelector() as selector:
        for child in children:
            selector.register(child.pipe, selectors.EVENT_READ, child)
        return [key.data for key, _ in selector.select(_PATIENCE if children else 0)]


class _Child(Generic[K, T]):
    def __init__(self, key: K, task: Callable[[], Iterable[T]], seconds: float) -> None:
        self.key, self.over, self.buffer = key, False, b""
        self.seconds, self.heard = seconds, time.monotonic()
        self.pipe, sink = os.pipe()
        try:
            self.pid = os.fork()
            if not self.pid:
                _serve(task, sink, seconds)
        except OSError:
            os.close(self.pipe)
            raise
        finally:
            os.close(sink)

    def receive(self) -> list[T | Failed]:
        data = os.read(self.pipe, 1 << 20)
        if not data:
            code = self._reap()
            return [Failed(f"it crashed ({signal.strsignal(-code) if code < 0 else f'status {code}'})")]
        self.buffer += data
        results: list[T | Failed] = []
        while len(self.buffer) >= (end := 4 + int.from_bytes(self.buffer[:4], "big")):
            frame, self.buffer = pickle.loads(self.buffer[4:end]), self.buffer[end:]
            self.heard = time.monotonic()
            results += frame
            if not frame or isinstance(frame[0], Failed):
                self._reap()
                break
        return results

    def give_up_if_late(self, now: float, end: float) -> list[T | Failed]:
        if now <= min(self.heard + self.seconds, end):
            return []
        self.abandon()
        waited = now - self.heard
        return [
            Failed(
                f"no answer in {waited:.0f} s",
                hung=waited > min(_SLOW_SECONDS, self.seconds),
                out_of_time=waited < self.seconds,
            )
        ]

    def abandon(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)  # the group holds the child and what it started
        self._reap()

    def _reap(self) -> int:
        self.over = True
        os.close(self.pipe)
        for _ in range(_REAP_TRIES):  # bounded: a process stuck in a driver outlasts SIGKILL
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
            except ChildProcessError:
                break
            if pid:
                return os.waitstatus_to_exitcode(status)
            select.select([], [], [], _REAP_PAUSE_SECONDS)  # `time.sleep` fails under libfaketime
        return 0


def _serve(task: Callable[[], Iterable[T]], sink: int, seconds: float) -> NoReturn:
    """The child's whole life. Each frame is a list of one value; an empty one ends the stream."""

    def send(frame: list[T | Failed]) -> None:
        data = pickle.dumps(frame)
        pipe.write(len(data).to_bytes(4, "big") + data)
        pipe.flush()
        signal.alarm(int(seconds) + 5)

    try:
        os.setpgid(0, 0)
        pipe = os.fdopen(sink, "wb")
        null = os.open(os.devnull, os.O_RDWR)
        for standard in (0, 1, 2):  # a stuck child must not keep cron, or a caller's pipe, waiting
            os.dup2(null, standard)
        for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        signal.alarm(int(seconds) + 5)  # in case the parent is killed first
        try:
            for value in task():
                send([value])
            send([])
        except Exception as error:
            send([Failed(describe(error))])
    finally:
        os._exit(0)
