"""A seeded simulation from the real rules to the composed message.

It has several subjects, passing events, both kinds of mute, readings that fail, outages, and wording that fails.
"""

import math
import random
from collections import Counter

import msgspec
import pytest
from helpers.judging import process
from msgspec.structs import replace

from watcher.deliver import dispatch, message, posting
from watcher.deliver.decide import EVERY_RULE, Policy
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
SILENCED = ("temperature", EVERY_RULE)
HOT, COOL = 95, 50


class World:
    """The machine, the state file and both targets. It notes what it has shown to the checks."""

    def __init__(self, seed, monkeypatch, steady_checks=1):
        self.chance, self.policy = random.Random(seed), Policy(steady_checks=steady_checks)
        self.disk, self.now = b"{}", 0
        self.hot, self.muted, self.wording_fails = set(), False, False
        self.down_until = dict.fromkeys(KEYS, 0)
        self.open, self.expected, self.passing = set(), [], []
        self.silenced, self.held, self.repeated = frozenset(), set(), 0  # by `watcher mute`
        self.pages = {key: [] for key in KEYS}
        self.plain_messages, self.posted = 0, []
        template = render.template
        monkeypatch.setattr(render, "template", lambda *a, **k: 1 / 0 if self.wording_fails else template(*a, **k))

    def happens(self, odds):
        return self.chance.random() < odds

    def advance(self):
        self.hot ^= {card for card in CARDS if self.happens(0.1)}
        self.muted ^= self.happens(0.2 if self.muted else 0.02)
        if self.happens(0.2 if self.silenced else 0.04):
            self.silenced = frozenset() if self.silenced else frozenset([self.chance.choice(SILENCED)])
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
            self.passing += [self.now] * (EVERY_RULE not in self.silenced)
        numbers = Numbers({"loss": Series("loss", points)})
        cards = [Gpu(index, temperature=readings.get(card)) for index, card in enumerate(CARDS)]
        return Snapshot(self.now * 300, past, bool(past.run), status_of(process()), numbers=numbers, gpus=cards)

    def expect(self, readings):
        """What a target should hear, worked out without the code under test."""
        if self.muted:
            self.open, self.held = set(), set()
            return
        hot = {card for card, temperature in readings.items() if temperature == HOT}
        cool = readings.keys() - hot
        if self.silenced:
            self.open, self.held = self.open - cool, (self.held | hot) - cool
            return
        self.repeated += len(hot & self.open & self.held)
        self.expected += [(card, "open") for card in hot - (self.open - self.held)]
        self.expected += [(card, "resolve") for card in cool & self.open]
        self.open, self.held = (self.open | hot) - cool, self.held - readings.keys()

    def check(self, **odds):
        self.now += 1
        self.job = Job(notify=TARGETS, remind=None, chart=False, mute=("stall", "temperature")[: 1 + self.muted])
        self.state = msgspec.json.decode(self.disk, type=JobState)
        snapshot = self.look(self.state.past, **odds)
        self.state.past = history.fold(snapshot)
        verdict = verdicts.judge(self.job, snapshot, self.state.past)
        shown, _ = report.build(self.job, snapshot, verdict)
        posting.post(
            self.outboxes,
            posting.News(self.job, verdict, shown, run_key="run"),
            replace(self.policy, muted=self.silenced),
        )
        for event in self.outboxes[KEYS[0]].pending:
            if event.at == snapshot.now:
                self.posted += [each for each in event.incidents if each.resolved or event.kind == "alert"]
        dispatch.deliver([self], self.send)

    @property
    def outboxes(self):
        return self.state.outboxes

    def save(self):
        self.disk = msgspec.json.encode(self.state)

    def note_sending(self, target, events, error):
        """The record of messages plays no part here."""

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
        self.muted, self.silenced, self.down_until = False, frozenset(), dict.fromkeys(self.down_until, 0)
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
    posted = [(each.subject, "resolve" if each.resolved else "open") for each in world.posted if each.subject in CARDS]
    assert (Counter(posted), world.repeated > 10) == (Counter(world.expected), True)
    blips = Counter(page.key for page in world.pages[key] if "NaN" in page.title)
    assert list(blips.values()) == [1] * len(world.passing)
    assert min(len(world.expected), len(world.passing), world.plain_messages) > 50


def test_swings_are_damped_and_each_target_ends_up_knowing_the_truth(monkeypatch):
    world = World(2, monkeypatch, steady_checks=Policy().steady_checks).live()
    for key in KEYS:
        assert sum(len(world.heard(key, card)) for card in CARDS) < len(world.expected)
        assert {card for card in CARDS if world.outboxes[key].notified.firing.get(f"temperature|{card}")} == world.hot
