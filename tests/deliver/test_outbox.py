"""A seeded simulation of the real outbox, on an injected clock, with outages, kills and lost state."""

import random
from collections import Counter

import msgspec
import pytest

from watcher.deliver import dispatch, message, outbox, posting
from watcher.deliver.decide import Policy
from watcher.jobfile.schema import Job, Target
from watcher.model.run import JobStatus
from watcher.model.verdict import Alert, Notice, Verdict, Watch, alert_key
from watcher.present.picture import Picture
from watcher.present.report import AlertReport, NoticeReport, Report
from watcher.state.store import JobState

JOB = Job(notify=tuple(Target(url=f"json://{name}") for name in "abc"), remind=None)
KEYS = [target.key for target in JOB.notify]
WATCHES = {"alive": Watch(), "nan": Watch(), "flat": Watch(), "slow": Watch()}


class Killed(Exception):
    pass


class World:
    """The state file and the sender at once. A fault may last a single check, and has a number in its summary."""

    job = JOB

    def __init__(self, seed, kills=0.0, losses=0.0, faults=0.1):
        self.chance, self.kills, self.losses, self.faults = random.Random(seed), kills, losses, faults
        self.disk, self.down_until = b"{}", dict.fromkeys(KEYS, 0)
        self.run, self.fault, self.over, self.count = 0, None, False, 0
        self.received, self.messages = {key: Counter() for key in KEYS}, Counter()
        self.due, self.may_repeat, self.may_lose = set(), set(), set()

    def advance(self):
        if self.chance.random() < (0.4 if self.fault else self.faults):
            self.count += 1
            self.run += self.over
            self.over = not self.fault and self.chance.random() < 0.2
            self.fault = None if self.fault else f"fault {self.count}"
        for key in KEYS:
            if self.chance.random() < 0.02:
                self.down_until[key] = self.now + self.chance.choice((1, 2, 5, 80))

    def tick(self, now, deliver):
        self.now = now
        self.advance()
        if self.chance.random() < self.losses:
            self.may_lose |= self.waiting()  # the state file alone knew of these
            self.may_repeat.add(self.fault)
            self.disk = b"{}"
        self.outboxes = msgspec.json.decode(self.disk, type=JobState).outboxes
        alerts = [Alert("critical", self.fault, rule="alive" if self.over else "nan")] if self.fault else []
        cleared = set() if self.fault else {alert_key("nan", "")}
        status, notices = JobStatus("failed" if self.over else "running"), self.notices()
        verdict = Verdict(status, alerts, notices, cleared, watches=WATCHES, run=str(self.run))
        report = Report(
            job="job",
            status=verdict.status,
            state=verdict.job_status.state,
            summary=self.fault or "",
            alerts=[AlertReport(a.rule, a.severity, None, a.summary, [], []) for a in alerts],
            notices=[NoticeReport(notice.rule, notice.summary, [], []) for notice in notices],
            checked_at=now * 300,
        )
        posting.post(self.outboxes, posting.News(self.job, verdict, report), Policy(steady_checks=1))
        try:
            deliver([self], self.sender)
        except Killed:
            self.may_repeat |= self.waiting() | {self.fault}

    def notices(self):
        return []

    def receive(self, target, batch):
        self.received[target.key].update(event.summary for event in batch if event.status == "critical")

    def waiting(self):
        kept = msgspec.json.decode(self.disk, type=JobState).outboxes.values()
        return {event.summary for box in (*kept, *getattr(self, "outboxes", {}).values()) for event in box.pending}

    def step(self):
        """Once a check has begun to act on a fault, that fault must arrive."""
        self.due |= {self.fault} - {None}
        if self.chance.random() < self.kills:
            raise Killed

    def note_sending(self, target, events, error):
        pass

    def save(self):
        self.disk = msgspec.json.encode(JobState(outboxes=self.outboxes))
        self.step()

    def sender(self, queue):
        for messages in queue:
            for batch in messages.batches:
                self.step()
                if self.now < self.down_until[messages.target.key]:
                    yield messages, "down"
                    break
                self.messages[self.now, messages.target.key] += 1
                self.receive(messages.target, batch)
                self.step()
                yield messages, None

    def live(self, deliver=dispatch.deliver, ticks=10_000):
        for now in range(ticks):
            self.tick(now, deliver)
        self.kills = self.losses = 0
        self.advance = lambda: None
        self.tick(ticks + 100, deliver)
        return self

    def lost(self):
        return {(key, fault) for key in KEYS for fault in self.due - self.may_lose if not self.received[key][fault]}

    def repeated(self):
        return {fault for key in KEYS for fault, times in self.received[key].items() if times > 1}


class NoticedWorld(World):
    """Its notices come and go. Status messages may carry them, and one target wants only what is critical."""

    job = Job(notify=(*JOB.notify[:2], Target(url="json://c", min_severity="critical")), remind=900, status_every=900)

    def __init__(self, seed):
        super().__init__(seed)
        self.noticed, self.ended, self.letters = set(), set(), {key: [] for key in KEYS}

    def notices(self):
        if self.run in self.ended:
            return []
        if self.over:
            self.ended.add(self.run)
        found = [
            Notice(f"{rule} in run {self.run}.", rule=rule) for rule in ("flat", "slow") if self.chance.random() < 0.05
        ]
        self.noticed |= {notice.summary for notice in found}
        return found

    def receive(self, target, batch):
        super().receive(target, batch)
        self.letters[target.key].append((batch, message.compose(self.job, batch, 0, Picture())))


def test_a_notice_arrives_once_a_run_and_again_at_the_end_and_costs_no_alert():
    world = NoticedWorld(5).live(ticks=1200)
    assert (world.lost(), len(world.noticed) > 20) == (set(), True)
    assert not any(letter.report["notices"] or letter.quiet for _, letter in world.letters[KEYS[2]])
    for key in KEYS[:2]:
        carried = [notice.summary for batch, _ in world.letters[key] for event in batch for notice in event.notices]
        assert sorted(carried) == sorted(world.noticed)
        for batch, letter in world.letters[key]:
            assert letter.quiet == all(event.kind == "notice" for event in batch)
            assert not letter.quiet or (letter.severity, letter.pages) == ("ok", ())
            assert all(notice.summary in letter.title + letter.body for event in batch for notice in event.notices)
        ends = "".join(letter.body for batch, letter in world.letters[key] if [e.kind for e in batch] == ["end"])
        assert ends.count("earlier: ") > 5


def test_through_outages_alone_each_event_arrives_exactly_once_and_never_in_a_flood():
    world = World(1).live()
    assert len(world.due) > 500
    assert (world.lost(), world.repeated(), world.may_lose) == (set(), set(), set())
    assert max(world.messages.values()) == outbox.ONE_BY_ONE


@pytest.mark.parametrize(("kills", "losses"), [(0.05, 0), (0.05, 0.01)])
def test_a_kill_or_lost_state_can_repeat_an_event_but_nothing_else_does(kills, losses):
    world = World(2, kills, losses).live()
    assert world.lost() == set()
    assert set() < world.repeated() <= world.may_repeat | world.may_lose
    assert len(world.due - world.may_lose - world.may_repeat) > 100


def test_lost_state_never_hides_a_current_fault():
    world = World(3, losses=1)
    for now in range(500):
        world.tick(now, dispatch.deliver)
        if world.fault:
            assert all(world.messages[now, key] == (now >= world.down_until[key]) for key in KEYS)


def test_a_healthy_job_sends_nothing():
    assert not World(4, 0.05, 0.01, faults=0).live().messages


def test_the_simulation_fails_when_save_and_send_are_swapped():
    def send_first(state_files, sender):
        [world] = state_files
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(world, "save", lambda: None)
            dispatch.deliver(state_files, sender)
        world.save()

    assert World(2, kills=0.05).live(send_first, ticks=2000).lost()


def test_an_outbox_stays_small_and_keeps_its_gravest_event():
    box = outbox.Outbox()
    for at in range(1000):
        status = "critical" if at == 7 else "warning"
        box.add(outbox.Event(at, "alert", status, "", report=Report(job="job", status=status, state="running")))
    assert (len(box.pending), box.dropped, outbox.lead(box.pending).at) == (200, 800, 7)
    assert sum(event.report is not None for event in box.pending) == 4
