"""Why a job failed, from its log, its exit status, its runner and its cgroup."""

import signal

from msgspec import Struct
from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.causes import EXCEPTION, Cause, Depth, by_id
from watcher.model.log import Failure, Log
from watcher.model.run import RunState
from watcher.model.runner import RunnerStatus
from watcher.model.snapshot import Snapshot
from watcher.model.tracker import RecordedEnd
from watcher.support.redact import redact, shorten

_LONGEST_SUMMARY = 70
_KILLED = 128 + signal.SIGKILL
_HOST_OOM = "host_oom"
_BY_EXIT_CODE: dict[int, tuple[str, str | None]] = {  # a cause's id, and its signal where the id has several
    124: ("time_limit", None),  # from timeout(1)
    127: ("file_not_found", None),
    128 + signal.SIGHUP: ("interrupted", "SIGHUP"),
    128 + signal.SIGINT: ("interrupted", "SIGINT"),
    128 + signal.SIGILL: ("segfault", "SIGSEGV"),
    128 + signal.SIGABRT: ("segfault", "SIGABRT"),
    128 + signal.SIGBUS: ("segfault", "SIGBUS"),
    128 + signal.SIGKILL: ("killed", None),
    128 + signal.SIGSEGV: ("segfault", "SIGSEGV"),
    128 + signal.SIGPIPE: ("broken_pipe", None),
    128 + signal.SIGTERM: ("interrupted", "SIGTERM"),
}


class Diagnosis(Struct):
    cause: Cause
    summary: str
    evidence: list[str]
    advice: list[str] = []  # in place of the cause's own, which `advise` chooses from
    certain: bool = True  # the job cannot have survived it
    failure: Failure | None = None  # where it comes from the log


def diagnose(job: Job, snapshot: Snapshot, history: RunState, ended_well: bool) -> Diagnosis | None:
    """A crash in the log comes first. What is known from outside explains a signal, or fills a gap."""
    log, runner = snapshot.log or Log(), snapshot.runner
    if outside := _from_outside(snapshot, history, log.failure, ended_well):
        return outside
    if snapshot.exit_code:
        return _from_exit_code(job, snapshot.exit_code, log)
    logged = from_log(job, log.failure) if log.failure else None
    if runner and runner.failed:
        return replace(logged, certain=True) if logged else _from_cause(EXCEPTION, runner.evidence, "it failed")
    return logged


def _likely_cause(failure: Failure) -> Cause:
    """An error in the user's own code is left as it is."""
    if failure.cause is not EXCEPTION or not failure.library:
        return failure.cause
    from watcher.model.causes.guesses import guess_cause  # a healthy check does not load it

    return guess_cause(failure.line, failure.frames)


def from_log(job: Job, failure: Failure) -> Diagnosis:
    cause, secrets = _likely_cause(failure), job.secrets
    line = redact(failure.line, secrets)
    evidence = [f"rank {failure.rank}: {line}" if failure.rank else line]
    if failure.own_frame:
        evidence.append(f"at {failure.own_frame}")
    summary = cause.summary or shorten(_without_module(line), _LONGEST_SUMMARY, secrets)
    return Diagnosis(cause, summary, evidence, certain=failure.certain, failure=failure)


def from_tracker(job: Job, end: RecordedEnd, log: Log) -> Diagnosis:
    """For a run that its tracker has recorded as failed."""
    if log.failure:
        return replace(from_log(job, log.failure), certain=True)
    if end.exit_code is None:
        return _from_cause(EXCEPTION, end.evidence, "it failed")
    return replace(_from_exit_code(job, end.exit_code, log), evidence=[end.evidence])


def of_predecessor(predecessor: RunnerStatus) -> Diagnosis:
    """For the job before this one in a chain, whose log is not read."""
    cause = by_id(predecessor.cause) if predecessor.cause else _by_exit_code(predecessor.exit_code) or EXCEPTION
    how = cause.summary or f"it exited with status {predecessor.exit_code}"
    advice = [
        f"read {predecessor.logs[0]}" if predecessor.logs else "read that job's log",
        "the next job may fail in the same way",
    ]
    return Diagnosis(cause, f"job {predecessor.id} of the chain ended badly: {how}", [predecessor.evidence], advice)


def _without_module(line: str) -> str:
    """`requests.exceptions.HTTPError: 404` becomes `HTTPError: 404`."""
    name, colon, message = line.partition(":")
    if " " in name or name.endswith(".py"):  # train.py: error: unrecognized arguments
        return line
    return name.rpartition(".")[2] + colon + message


def _from_outside(snapshot: Snapshot, history: RunState, logged: Failure | None, ended_well: bool) -> Diagnosis | None:
    crashed = _is_a_crash(logged)
    if not crashed and _oom_kills_rose(snapshot, history) and _may_have_been_killed(snapshot, logged, ended_well):
        return _from_cause(by_id(_HOST_OOM), "the job's cgroup counted a kill by the OOM killer")
    runner = snapshot.runner
    if not runner or not runner.cause or _has_outlived_a_kill(snapshot):
        return None
    if crashed and runner.cause != _HOST_OOM:
        return None
    cause = by_id(runner.cause)
    return Diagnosis(cause, runner.summary or cause.summary, [runner.evidence], runner.remedy)


def _has_outlived_a_kill(snapshot: Snapshot) -> bool:
    """An engine counts the kill of any process. Status 0 is not enough: a script goes on after its trainer's death."""
    log, runner = snapshot.log or Log(), snapshot.runner
    has_finished = snapshot.numbers.pacing.complete or (log.finish and not log.finish.hint)
    return bool(runner and runner.cause == _HOST_OOM and not runner.failed and snapshot.exit_code == 0 and has_finished)


def _is_a_crash(logged: Failure | None) -> bool:
    """A fatal error of the job's own making, which no signal caused."""
    return bool(logged and logged.certain and logged.cause.depth == Depth.ROOT and not logged.cause.signal)


def _oom_kills_rose(snapshot: Snapshot, history: RunState) -> bool:
    before, now = history.oom, snapshot.ram.oom if snapshot.ram else None
    return bool(before and now and now.kills > before.kills)


def _may_have_been_killed(snapshot: Snapshot, logged: Failure | None, ended_well: bool) -> bool:
    if snapshot.exit_code == _KILLED or (logged and logged.cause.id == "killed"):
        return True
    return snapshot.exit_code is None and not ended_well and not (logged and logged.certain)


def _by_exit_code(code: int | None) -> Cause | None:
    return by_id(*_BY_EXIT_CODE[code]) if code in _BY_EXIT_CODE else None


def _from_exit_code(job: Job, code: int, log: Log) -> Diagnosis:
    words, cause = f"it exited with status {code}", _by_exit_code(code)
    if cause and not _says_more_than_a_signal(log.failure):
        return _from_cause(cause, words, words)
    if logged := log.failure or log.outlived:  # the steps that followed it had been buffered
        return replace(from_log(job, logged), certain=True)
    return _unexplained(job, words, log)


def _unexplained(job: Job, summary: str, log: Log) -> Diagnosis:
    from watcher.judge.quoting import error_like_line  # a healthy check does not load it

    if line := error_like_line(log.ending, job.secrets):
        return Diagnosis(EXCEPTION, summary, [line], ["start at that line, which may say why"])
    return Diagnosis(EXCEPTION, summary, [], ["the log names no error: read its last lines"])


def _says_more_than_a_signal(logged: Failure | None) -> bool:
    return bool(logged and logged.cause.depth != Depth.WRAPPER and (logged.certain or logged.last_word))


def _from_cause(cause: Cause, evidence: str, summary: str = "") -> Diagnosis:
    return Diagnosis(cause, cause.summary or summary, [evidence])
