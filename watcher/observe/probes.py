"""Fills each job's snapshot. A probe reads one thing, in a child process and under a deadline."""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.run import Clock
from watcher.model.runner import RunnerStatus
from watcher.model.snapshot import SERIES_PROBE, Snapshot
from watcher.observe import checkpoints, exit_file, finding, host, log_probe, runners, series, terminals
from watcher.observe.gpu import assign
from watcher.observe.tree import this_machine
from watcher.support import isolate
from watcher.support.environment import extra_variables
from watcher.support.errors import WatcherError

_RUNNERS_SHARE = 0.5  # of the time, for the runners that are not local
# These may stray onto a disk that is not the job's. Beside a good log, their failure leaves no rule blind.
# After a probe that has hung they are left out, since the same disk would hold them up too.
_SEARCHES = {"more_folders": "trackers", "checkpoints": "checkpoints"}

Batch = list[tuple[Job, Snapshot]]
Fields = dict[str, object]  # of a snapshot
Probe = Callable[[Job, Snapshot], Fields]
HasFinished = Callable[[Job, Snapshot], bool]


def observe(jobs: Batch, has_finished: HasFinished, seconds: float, gpu_lock: Path | None) -> None:
    """In the order given, for as long as the time lasts. A job's outputs are looked for once it `has_finished`."""
    end = time.monotonic() + seconds
    watched = [(job, snapshot) for job, snapshot in jobs if not job.errors]
    _poll_remote_runners(watched, seconds * _RUNNERS_SHARE)
    probes: dict[str, Probe] = {  # in the order in which they need each other
        "runner": _local_runner,
        "open_files": finding.find_logs,
        "terminal": terminals.look,
        "folders": finding.find_trackers_instead,
        "log": log_probe.read_log,
        "log_of_attempt": log_probe.read_log_of_attempt,
        "more_folders": finding.find_trackers_as_well,
        **{SERIES_PROBE.format(name): partial(series.add_source, name) for name in series.SOURCES},
        "exit_code": _exit_code,
        "ram": _ram,
        "checkpoints": _checkpoints,
        "volumes": _volumes,
        "artifacts": partial(_artifacts, has_finished),
    }
    _run_probes(probes, watched, end - time.monotonic())
    assign.read_gpus([(job, snapshot) for job, snapshot in watched if _may_use_gpus(job, snapshot)], gpu_lock)


def _poll_remote_runners(watched: Batch, seconds: float) -> None:
    by_runner: dict[str, Batch] = defaultdict(list)
    for job, snapshot in watched:
        runner = runners.load(job.runner)
        snapshot.runner_name, snapshot.is_local = runner.SUBJECT, runner.IS_LOCAL
        snapshot.same_run = runners.is_same_run(job, snapshot)  # which holds if the runner gives no answer
        if not runner.IS_LOCAL:
            by_runner[job.runner].append((job, snapshot))
    if not by_runner:
        return
    from watcher.observe.runners.asking import poll_all

    asked = {name: [(job, snapshot.past) for job, snapshot in own] for name, own in by_runner.items()}
    for name, answers in poll_all(asked, seconds):
        for (job, snapshot), answer in zip(by_runner[name], answers, strict=True):
            _take_answer(job, snapshot, answer)


def _take_answer(job: Job, snapshot: Snapshot, answer: RunnerStatus | isolate.Failed) -> None:
    if isinstance(answer, isolate.Failed):
        _note_failure(snapshot, "runner", answer, answer.why)
        return
    _fill(snapshot, _with_runner(job, snapshot, answer))
    snapshot.is_local, snapshot.ram = answer.is_here, answer.ram
    snapshot.gpus = [gpu for gpu in answer.gpus if job.gpus is None or gpu.index in job.gpus]
    snapshot.blind |= {probe: why for probe, why in answer.unread.items() if probe != "log" or not job.log}


def _local_runner(job: Job, snapshot: Snapshot) -> Fields:
    """A local runner is asked about one job at a time, as that job's first probe."""
    runner = runners.load(job.runner)
    if not runner.IS_LOCAL:
        return {}
    [answer] = runner.poll([(job, snapshot.past)], isolate.PROBE_SECONDS)
    if isinstance(answer, isolate.Failed):
        raise WatcherError(answer.why)
    return _with_runner(job, snapshot, answer)


def _with_runner(job: Job, snapshot: Snapshot, status: RunnerStatus) -> Fields:
    return {"runner": status, "same_run": runners.is_same_run(job, replace(snapshot, runner=status))}


def _run_probes(probes: dict[str, Probe], watched: Batch, seconds: float) -> None:
    if len(watched) > 1:
        import_module("watcher.observe.logs.merge")  # once, and not in each child
    names, boot = list(probes), this_machine().boot
    tasks = [[partial(_probe_in_child, *probe, *each) for probe in probes.items()] for each in watched]
    for index, step, result in isolate.steps(tasks, overall=seconds):
        job, snapshot = watched[index]
        if isinstance(result, isolate.Failed):
            _note_failure(snapshot, names[step], result, _explain(names[step], job, result))
        else:
            _fill(snapshot, result)
        snapshot.now = time.time()
        snapshot.clock = Clock(snapshot.now, time.monotonic(), boot)


def _probe_in_child(name: str, probe: Probe, job: Job, snapshot: Snapshot) -> Fields:
    """The child fills its own copy of the snapshot too, since the later probes read that."""
    if name in _SEARCHES and snapshot.hung:
        return {}
    fields = probe(job, snapshot)
    _fill(snapshot, fields)
    return fields


def _fill(snapshot: Snapshot, fields: Fields) -> None:
    for name, value in fields.items():
        setattr(snapshot, name, value)


def _note_failure(snapshot: Snapshot, probe: str, failure: isolate.Failed, why: str) -> None:
    if probe in _SEARCHES and snapshot.log and "loss" in snapshot.log.numbers.series:
        snapshot.log.notes.append(f"the search for {_SEARCHES[probe]} was given up: {why}")
    else:
        snapshot.blind[probe] = why
    snapshot.skipped = snapshot.skipped or failure.out_of_time
    snapshot.hung = snapshot.hung or failure.hung


def _explain(probe: str, job: Job, failure: isolate.Failed) -> str:
    if not failure.hung or probe != "log":
        return failure.why
    has_pattern = job.patterns.failed or job.patterns.finished
    suspects = "its disk hangs, or a pattern never ends" if has_pattern else "its disk hangs"
    return f"{', '.join(job.log) or 'the log'}: {failure.why}; {suspects}"


def _may_use_gpus(job: Job, snapshot: Snapshot) -> bool:
    return snapshot.is_local and job.gpus != () and not snapshot.skipped


def _exit_code(job: Job, snapshot: Snapshot) -> Fields:
    return {"exit_code": exit_file.exit_code(job, snapshot), "exited_at": exit_file.exited_at(job, snapshot)}


def _ram(job: Job, snapshot: Snapshot) -> Fields:
    if not snapshot.process:
        return {}
    pid = snapshot.process.pid if snapshot.live else None
    return {"ram": host.read_ram(pid, snapshot.past.oom if snapshot.past else None)}


def _checkpoints(job: Job, snapshot: Snapshot) -> Fields:
    trail = checkpoints.follow(job, snapshot)
    return {"trail": trail, "checkpoints": trail.found}


def _volumes(job: Job, snapshot: Snapshot) -> Fields:
    if job.disks is not None:
        return {"volumes": host.read_volumes(job.disks)}
    return {"volumes": host.read_volumes(_places_written(job, snapshot))}


def _places_written(job: Job, snapshot: Snapshot) -> list[str]:
    paths = [name for name in job.expect if os.path.isabs(name)]  # not the Hub's addresses
    if snapshot.process and snapshot.process.cwd:
        paths.append(snapshot.process.cwd)
    if snapshot.tracker:
        paths += [os.path.dirname(path) for path in snapshot.tracker.paths]
    if snapshot.log:
        paths += [cursor.path for cursor in snapshot.log.cursors if os.path.isabs(cursor.path)]
    return paths + checkpoints.places(snapshot)


def _artifacts(has_finished: HasFinished, job: Job, snapshot: Snapshot) -> Fields:
    if not job.expect or not has_finished(job, snapshot):
        return {}
    from watcher.observe import outputs

    with extra_variables(job.environment):
        return {"artifacts": [outputs.read_artifact(name, os.environ) for name in job.expect]}
