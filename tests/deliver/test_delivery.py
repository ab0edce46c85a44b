"""Sending for many jobs in one check."""

import resource

import psutil
from helpers.sending import alert, event

from watcher.deliver import sending
from watcher.deliver.sending import Shipment
from watcher.jobfile.schema import Job, Target
from watcher.present import picture
from watcher.present.chart import Chart, Curve


def shipments(url, count):
    return [Shipment(Job(), Target(url=url), [[alert()]]) for _ in range(count)]


def test_more_jobs_than_descriptors_are_all_sent():
    many = [Shipment(Job(), Target(type="command", options={"run": "true"}), [[alert()]]) for _ in range(100)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 80, limits[1]))
    try:
        errors = [shipment.error for shipment in sending.ship(many)]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert errors == [None] * 100


def test_a_silent_target_is_soon_left_alone_so_that_others_get_their_turn(chat):
    chat.fail("/silent", "hang")
    silent = shipments(f"json://127.0.0.1:{chat.port}/silent?rto=0.1", 100)
    [working] = shipments(f"json://127.0.0.1:{chat.port}/working", 1)
    assert len(list(sending.ship([*silent, working]))) == 101
    assert "tried again at the next check" in silent[-1].error
    assert (all(shipment.error for shipment in silent), working.error) == (True, None)


def test_of_many_messages_the_gravest_get_the_pictures_and_all_are_sent(chat, monkeypatch):
    monkeypatch.setattr(picture, "draw", lambda chart: b"\x89PNG")
    events = [*(event("status") for _ in range(20)), alert()]
    for each in events:
        each.chart = Chart("", "step", ["1"], [Curve("loss", [1.0])])
    targets = {each: Target(url=f"ntfy://127.0.0.1:{chat.port}/topic{index}") for index, each in enumerate(events)}
    list(sending.ship([Shipment(Job(quickchart=None), targets[each], [[each]]) for each in events]))
    with_picture = [request.fields["title"] for request in chat.delivered() if request.files]
    assert (len(chat.delivered()), len(with_picture), "CRITICAL sft: nan is bad" in with_picture) == (21, 12, True)
