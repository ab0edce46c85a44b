"""An incident is opened once for each alert, and resolved by that alert's recovery alone."""

import pytest
from helpers.sending import alert, event, incident, send
from helpers.user import steps, until

PAGERDUTY = "pagerduty://routingkey123@apikey12345"
OPSGENIE = "opsgenie://apikey12345"

# The URL, the field with the incident's key, the field with the action, and its values to open and to resolve.
PAGERS = {
    "pagerduty": (PAGERDUTY + "?dedup=fixed", "dedup_key", "event_action", "trigger", "resolve"),
    "splunk": ("victorops://route@apikey12345", "entity_id", "message_type", "CRITICAL", "RECOVERY"),
    "pagertree": ("pagertree://int_abcdefghijk", "id", "event_type", "create", "resolve"),
    "signl4": ("signl4://secret12345", "X-S4-ExternalID", "X-S4-Status", None, "resolved"),
    "ilert": ("ilert://il1apiabcdef1234567890", "alertKey", "eventType", "ALERT", "RESOLVE"),
    "incidentio": ("incidentio://01ABCDEFGH/token12345", "deduplication_key", "status", "firing", "resolved"),
    "squadcast": ("squadcast://abcdef1234567890", "event_id", "status", "trigger", "resolve"),
    "firehydrant": ("firehydrant://abcdef1234567890", "idempotency_key", "status", "OPEN", "CLOSED"),
    "goalert": ("goalert://127.0.0.1:{port}/ab12cd34-ab12-4c5d-8e9f-0123456789ab", "dedup", "action", None, "close"),
    "opsimate": ("opsimate://apikey12345@127.0.0.1:{port}", "id", "status", "firing", "resolved"),
}
NAN, HOT = incident("nan"), incident("temperature", "GPU 1")
NAN_GONE, HOT_GONE = incident("nan", resolved=True), incident("temperature", "GPU 1", resolved=True)
STORY = [
    [event("status")],
    [event("alert", NAN)],
    [event("reminder", NAN)],
    [event("alert", HOT, NAN)],
    [event("recovery", HOT_GONE, NAN)],
    [event("end")],
]


def pagerduty_steps(chat):
    return [(r.fields.get("event_action", "change"), r.fields.get("dedup_key")) for r in chat.delivered("pagerduty")]


@pytest.mark.parametrize("name", PAGERS)
def test_each_pager_opens_and_resolves_by_key(chat, name):
    url, key, action, opens, resolves = PAGERS[name]
    assert send(url.format(port=chat.port), *STORY) is None
    taken = [(request.fields.get(action), request.fields.get(key)) for request in chat.delivered()]
    status, first, reminder, second, repeated, recovery, finish = taken
    assert (first, second, repeated, recovery) == ((opens, NAN.key), (opens, HOT.key), first, (resolves, HOT.key))
    for done, to in (status, reminder, finish):
        assert done != opens
        assert to not in (NAN.key, HOT.key)


@pytest.mark.parametrize("url", [OPSGENIE + "/#one/#two", "jira://apikey12345"])
def test_opsgenie_closes_by_alias_and_makes_a_request_for_every_message(chat, url):
    assert send(url, *STORY) is None
    assert [r.fields.get("alias") or r.path.partition("/alerts/")[2] for r in chat.delivered()] == [
        "watcher-note/notes",
        NAN.key,
        f"{NAN.key}/notes",
        HOT.key,
        NAN.key,
        f"{HOT.key}/close",
        "watcher-note/notes",
    ]
    assert chat.delivered()[5].fields["identifierType"] == "alias"


def test_pagerduty_gets_a_title_for_each_incident_and_other_news_as_change_events(chat):
    send(PAGERDUTY, [event("alert", HOT, NAN)], [event("reminder", NAN)])
    assert [(request.path, request.fields["payload"]["summary"]) for request in chat.delivered()] == [
        ("/v2/enqueue", "CRITICAL sft: temperature is bad"),
        ("/v2/enqueue", "CRITICAL sft: nan is bad"),
        ("/v2/change/enqueue", "STILL CRITICAL sft: nan is bad"),
    ]


def test_better_stack_calls_somebody_only_for_an_alert(chat):
    assert send("betterstack://token12345abcdef", [event("status")], [alert()]) is None
    assert [request.fields.get("call") for request in chat.delivered()] == [False, None]


@pytest.mark.parametrize("url", [PAGERDUTY, OPSGENIE])
@pytest.mark.parametrize("message", [event("status"), event("recovery", NAN_GONE)], ids=["status", "recovery"])
def test_what_a_pager_refuses_is_not_sent(chat, url, message):
    chat.fail("", 401, why="bad key")
    assert send(url, [message]).startswith("HTTP 401: bad key")


def test_a_digest_applies_its_incidents_in_order(chat):
    digest = [event("alert", NAN), event("alert", HOT, NAN), event("recovery", NAN_GONE, HOT), event("alert", NAN, HOT)]
    digest[0].report = None
    send(PAGERDUTY, digest)
    assert pagerduty_steps(chat) == [
        ("trigger", NAN.key),
        ("trigger", HOT.key),
        ("resolve", NAN.key),
        ("trigger", NAN.key),
    ]


def test_of_a_very_long_digest_only_the_outcome_is_sent(chat):
    send(PAGERDUTY, [event("alert", NAN), event("recovery", NAN_GONE)] * 99 + [event("alert", HOT)])
    assert sorted(pagerduty_steps(chat)) == [("resolve", NAN.key), ("trigger", HOT.key)]


def test_events_that_were_stored_without_incidents_still_open_and_resolve(chat):
    stored = [event("alert", NAN), event("reminder", NAN), event("recovery", NAN_GONE)]
    for old in stored:
        old.incidents = ()
    send(PAGERDUTY, *([old] for old in stored))
    [(_, key), *later] = pagerduty_steps(chat)
    assert (bool(key), later) == (True, [("change", None), ("resolve", key)])


def test_a_finish_opens_nothing_for_an_alert_that_its_report_only_mentions(chat):
    finish = event("end", NAN)
    finish.incidents, finish.weight = (), "ok"
    send(PAGERDUTY, [finish])
    assert pagerduty_steps(chat) == [("change", None)]


def test_a_run_from_its_first_alert_to_its_finish(user, chat):
    def check(first, last, values):
        """Returns what PagerDuty got from a check after these steps."""
        user.append("".join(f"step {n}/1000 {values}\n" for n in range(first, last + 1)))
        chat.reset()
        user.tick()
        return pagerduty_steps(chat)

    process = user.job(steps(more=" alpha=1.0"), chart="off", notify=PAGERDUTY, remind="1s")
    [(action, nan)] = check(31, 40, "loss=nan alpha=1.0")
    assert action == "trigger"

    assert until(lambda: check(1, 0, "")) == [("change", None)]
    assert chat.delivered()[0].fields["payload"]["summary"].startswith("STILL CRITICAL")

    opened = check(41, 60, "loss=nan alpha=9.0")
    [(action, alpha)] = set(opened) - {("trigger", nan)}
    assert action == "trigger"

    assert check(61, 200, "loss=nan alpha=1.0") == [("resolve", alpha)]
    assert check(201, 500, "loss=0.5 alpha=1.0") == [("resolve", nan)]

    user.end(process)
    assert check(501, 1000, "loss=0.5 alpha=1.0") == [("change", None)]


def test_checks_without_state_repeat_the_key_and_two_jobs_never_share_one(user, chat):
    user.job(steps() + "step 31/1000 loss=nan\n", chart="off", notify=PAGERDUTY)
    user.write("other.yaml", (user.folder / "job.yaml").read_text())
    for file in ("job.yaml", "job.yaml", "other.yaml"):
        user.check(file=file)
    first, again, other = pagerduty_steps(chat)
    assert first == again != other


def test_the_recovery_of_one_gpu_names_it(user, chat):
    def temperatures(*degrees):
        user.gpus("".join(f"gpu\nmemory 24000 100\ntemp {degree}\n" for degree in degrees))
        user.tick()

    user.job(chart="off", gpus=[0, 1], notify=f"ntfy://127.0.0.1:{chat.port}/topic")
    until(lambda: temperatures(50, 99) or chat.delivered())
    chat.reset()
    until(lambda: temperatures(50, 50) or chat.delivered())
    assert "temperature (GPU 1) cleared" in chat.delivered()[0].fields["title"]
