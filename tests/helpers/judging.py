"""Reads a log and judges it in this process, with the machine given as plain values."""

from pathlib import Path

from watcher.jobfile import loader
from watcher.judge import history, verdicts
from watcher.model.process import Identity, Member, Process
from watcher.model.snapshot import Snapshot
from watcher.observe.logs.merge import read_logs
from watcher.observe.logs.reader import Request
from watcher.observe.runners import is_same_run
from watcher.observe.runners.process import status_of
from watcher.present import report
from watcher.present.render import WORDING_FAILED, report_text


def job_with(keys=""):
    job = loader.load(Path("job.yaml").absolute(), environ={"XDG_CONFIG_HOME": "/nonexistent"}, text=f"pid: 7\n{keys}")
    assert not job.errors
    return job


def process(alive=True, **facts):
    return Process(7, "7", members=[Member(Identity(7, 1), "job", "python train.py")] if alive else [], **facts)


def read(*texts, keys="", over=True):
    paths = [Path(f"judged{index}.log").absolute() for index in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_logs([str(path) for path in paths], Request.for_job(job_with(keys), over), None, None, False)


def look(*texts, alive=True, keys="", quiet_for=0, age=None, **facts):
    """The report on a log that has been still for `quiet_for` seconds, of a process `age` seconds old."""
    job, log = job_with(keys), read(*texts, keys=keys, over=not alive)
    now = log.modified + quiet_for
    runner = status_of(facts.pop("process", None) or process(alive, started=now - age if age else None))
    snapshot = Snapshot(now, runner=runner, log=log, numbers=log.numbers, **facts)
    snapshot.same_run = is_same_run(job, snapshot)
    judged = report.build(job, snapshot, verdicts.judge(job, snapshot, history.fold(snapshot)))[0]
    assert WORDING_FAILED not in report_text(judged)
    return judged


def fired(judged):
    return {alert.rule: alert.severity for alert in judged.alerts}
