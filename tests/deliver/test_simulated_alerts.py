"""A seeded simulation from the real rules to the composed message.

It has several subjects, passing events, mutes, readings that fail, outages, and wording that fails.
"""

import math
import random
from collections import Counter

import msgspec
import pytest
from helpers.judging import process

from watcher.deliver import dispatch, message, posting
from watcher.deliver.decide import Policy
from watcher.jobfile.schema import Job, Target
from watcher.judge import history, verdicts
from watcher.model.gpu import Gpu
from watcher.model.series import Numbers, Point, Series
from watcher.model.snapshot import Snapshot
from watcher.observe.runners.process import status_of
from watcher.present import render, report
from watcher.present.picture import Picture
from watcher.state.store import JobState

TARGETS = tuple(Target(url=f"json://{name}") for name in "ab")
KEYS = [target.key for target in TARGETS]
CARDS = ("GPU 0", "GPU 1", "GPU 2")
HOT, COOL = 95, 50


class World:
    """The machine, the state file and both targets. It notes what it has shown to the checks."""

    def __init__(self, seed, monkeypatch, steady_checks=1):
        self.chance, self.policy = random.Random(seed), Policy(steady_checks=steady_checks)
        self.disk, self.now = b"{}", 0
        self.hot, self.muted, self.wording_fails = set(), False, False
        self.down_until = dict.fromkeys(KEYS, 0)
        self.open, self.expected, self.passing = set(), [], []
        self.pages = {key: [] for key in KEYS}
        self.plain_messages = 0
        template = render.template
        monkeypatch.setattr(render, "template", lambda *a, **k: 1 / 0 if self.wording_fails else template(*a, **k))

    def happens(self, odds):
        return self.chance.random() < odds

    def advance(self):
        self.hot ^= {card for card in CARDS if self.happens(0.1)}
        self.muted ^= self.happens(0.2 if self.muted else 0.02)
        self.wording_fails = self.happens(0.3)
        for key in self.down_until:
            if self.happens(0.03):
                self.down_until[key] = self.now + self.chance.choice((1, 2, 5, 20))

    def look(self, past, unread=0.15, blips=0.05):
        readings = {card: HOT if card in self.hot else COOL for card in CARDS if not self.happens(unread)}
        self.expect(readings)
        points = [Point(1.0, self.now * 2 + 1, self.now * 2 + 1)]
        if self.happens(blips):
            points.insert(0, Point(math.nan, self.now * 2, self.now * 2))
            self.passing.append(self.now)
        numbers = Numbers({"loss": Series("loss", points)})
        cards = [Gpu(index, temperature=readings.get(card)) for index, card in enumerate(CARDS)]
        return Snapshot(self.now * 300, past, bool(past.run), status_of(process()), numbers=numbers, gpus=cards)

    def expect(self, readings):
        """What a target should hear, worked out without the code under test."""
        if self.muted:
            self.open.clear()
            return
        for card, temperature in readings.items():
            if (temperature == HOT) != (card in self.open):
                self.open ^= {card}
                self.expected.append((card, "open" if temperature == HOT else "resolve"))

    def check(self, **odds):
        self.now += 1
        self.job = Job(notify=TARGETS, remind=None, chart=False, mute=("stall", "temperature")[: 1 + self.muted])
        self.state = msgspec.json.decode(self.disk, type=JobState)
        snapshot = self.look(self.state.past, **odds)
        self.state.past = history.fold(snapshot)
        verdict = verdicts.judge(self.job, snapshot, self.state.past)
        shown, _ = report.build(self.job, snapshot, verdict)
        posting.post(self.outboxes, posting.News(self.job, verdict, shown, run_key="run"), self.policy)
        dispatch.deliver([self], self.send)

    @property
    def outboxes(self):
        return self.state.outboxes

    def save(self):
        self.disk = msgspec.json.encode(self.state)

    def note_sending(self, target, events, error):
        self.state.journal.errors[target.key] = error or ""

    def send(self, queue):
        for messages in queue:
            if self.now < self.down_until[messages.target.key]:
                yield messages, "down"
                continue
            for batch in messages.batches:
                composed = message.compose(self.job, batch, messages.dropped, Picture())
                assert " job: " in composed.title
                self.plain_messages += render.WORDING_FAILED in composed.body
                self.pages[messages.target.key] += composed.pages
                yield messages, None

    def live(self, checks=1500):
        for _ in range(checks):
            self.advance()
            self.check()
        self.muted, self.down_until = False, dict.fromkeys(self.down_until, 0)
        for _ in range(10):
            self.check(unread=0, blips=0)
        return self

    def heard(self, key, card):
        return [page.action for page in self.pages[key] if card in page.title and page.action != "remind"]


def without_repeats(actions):
    """A digest opens an incident once, however often a mute has made its alert start."""
    return [action for at, action in enumerate(actions) if actions[at - 1 : at] != ["open"] or action != "open"]


@pytest.mark.parametrize("key", KEYS)
def test_each_target_hears_of_each_change_of_each_subject_and_of_nothing_else(monkeypatch, key):
    world = World(1, monkeypatch).live()
    for card in CARDS:
        expected = [action for subject, action in world.expected if subject == card]
        assert without_repeats(world.heard(key, card)) == without_repeats(expected)
        assert len({page.key for page in world.pages[key] if card in page.title}) == 1
    blips = Counter(page.key for page in world.pages[key] if "NaN" in page.title)
    assert list(blips.values()) == [1] * len(world.passing)
    assert min(len(world.expected), len(world.passing), world.plain_messages) > 50


def test_swings_are_damped_and_each_target_ends_up_knowing_the_truth(monkeypatch):
    world = World(2, monkeypatch, steady_checks=Policy().steady_checks).live()
    for key in KEYS:
        assert sum(len(world.heard(key, card)) for card in CARDS) < len(world.expected)
        assert {card for card in CARDS if world.outboxes[key].notified.firing.get(f"temperature|{card}")} == world.hot
