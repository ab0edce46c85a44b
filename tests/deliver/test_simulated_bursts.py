"""A seeded simulation of many jobs that fail together, through the real sending, with outages and kills."""

import random
import re
from collections import Counter
from contextlib import suppress

import msgspec
import pytest

from watcher.deliver import dispatch, posting, sending
from watcher.deliver.decide import Policy
from watcher.jobfile.schema import Job, Target
from watcher.model.run import JobStatus
from watcher.model.verdict import Alert, Verdict, Watch
from watcher.present.report import AlertReport, Report
from watcher.state.store import JobState
from watcher.support import isolate

TARGETS = (Target(url="chat://a"), Target(url="chat://b"), Target(url="hook://c"))
JOBS = 6


class Killed(Exception):
    pass


class Task:
    """One job and its state file. Each of its runs has a name of its own, and dies once."""

    def __init__(self, array, number):
        self.array, self.number, self.disk, self.run, self.is_dead = array, number, b"{}", 0, False

    def check(self):
        self.job = Job(name=f"job-{self.number}-{self.run}", notify=TARGETS, remind=None)
        self.outboxes = msgspec.json.decode(self.disk, type=JobState).outboxes
        cause = f"cause{self.run % 2}"
        alerts = [Alert("critical", f"{cause} in {self.job.name}", cause, rule="alive")] * self.is_dead
        status = JobStatus("failed" if self.is_dead else "running")
        verdict = Verdict(status, alerts, watches={"alive": Watch()}, run=str(self.run))
        shown = [AlertReport(a.rule, a.severity, a.cause, a.summary, [], []) for a in alerts]
        summary = shown[0].summary if shown else ""
        report = Report(job=self.job.name, status=verdict.status, state=status.state, summary=summary, alerts=shown)
        posting.post(self.outboxes, posting.News(self.job, verdict, report, run_key=str(self.run)), Policy())

    def lookups(self):
        return None

    def note_sending(self, target, events, error):
        if error is None:
            self.array.noted[target.url].update(event.report.job for event in events if event.report)

    def save(self):
        self.disk = msgspec.json.encode(JobState(outboxes=self.outboxes))
        if self.is_dead:
            self.array.due.add(self.job.name)
        self.array.may_be_killed()


class Array:
    def __init__(self, seed, kills, monkeypatch):
        self.chance, self.kills, self.outages = random.Random(seed), kills, 0.25
        self.tasks = [Task(self, number) for number in range(JOBS)]
        self.heard, self.noted = ({target.url: Counter() for target in TARGETS} for _ in range(2))
        self.due, self.digests = set(), Counter()
        monkeypatch.setattr(isolate, "stream", self.in_this_process)
        monkeypatch.setattr(sending, "open_notifier", lambda job, target: Listener(self, target.url))
        monkeypatch.setattr(sending, "_load_once_for_all", lambda shipments: None)

    def in_this_process(self, tasks, *_limits, **_more_limits):
        for key, task in tasks.items():
            try:
                for value in task():
                    yield key, value
            except ConnectionError:
                yield key, isolate.Failed("down")

    def may_be_killed(self):
        if self.chance.random() < self.kills:
            raise Killed

    def check(self, deaths):
        """A job starts again only once its death has arrived, so that a digest's names say which death it tells of."""
        self.down = {target.url for target in TARGETS if self.chance.random() < self.outages}
        for task in self.tasks:
            if not task.is_dead:
                task.is_dead = self.chance.random() < deaths
            elif task.job.name in self.due and self.is_told(task):
                task.run, task.is_dead = task.run + 1, False
            task.check()
        with suppress(Killed):
            dispatch.deliver(self.tasks)

    def is_told(self, task):
        return not msgspec.json.decode(task.disk, type=JobState).undelivered

    def live(self, checks=120):
        for _ in range(checks):
            self.check(deaths=self.chance.choice((0, 0.2, 1)))
        self.kills = self.outages = 0
        self.check(deaths=0)
        return self


class Listener:
    def __init__(self, array, url):
        self.array, self.url, self.is_chat = array, url, url.startswith("chat")

    def send(self, message):
        self.array.may_be_killed()
        if self.url in self.array.down:
            raise ConnectionError
        names = set(re.findall(r"job-\d+-\d+", message.title + " " + message.body))
        self.array.heard[self.url].update(names)
        self.array.digests[self.url] += len(names) > 1
        self.array.may_be_killed()


@pytest.mark.parametrize(("kills", "repeats"), [(0, False), (0.02, True)])
def test_each_death_arrives_and_only_a_kill_repeats_one(kills, repeats, monkeypatch):
    array = Array(1, kills, monkeypatch).live()
    assert len(array.due) > 80
    for url, heard in array.heard.items():
        assert set(heard) == set(array.noted[url]) == array.due
        assert (array.digests[url] > 10, array.digests[url] == 0) == (url.startswith("chat"), url.startswith("hook"))
    assert any(times > 1 for heard in array.heard.values() for times in heard.values()) == repeats
