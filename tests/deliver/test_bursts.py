"""Many jobs have news in one check."""

import json
import os

import pytest
import yaml
from helpers.sending import alert, event, incident
from helpers.user import DISCORD, NAN, OOM, SLACK_BOT, TELEGRAM, steps
from msgspec.structs import replace

from watcher.deliver import burst, sending
from watcher.deliver.grouping import JobEvents
from watcher.deliver.sending import Shipment
from watcher.jobfile.schema import Job, Target
from watcher.notifiers.apprise import Apprise
from watcher.present import render
from watcher.present.report import NoticeReport

LOOKUPS = ("watcher status", "watcher status sft:3fa2c1")


def death(summary, cause="exception"):
    ended = event("end", replace(incident("alive"), summary=summary))
    [shown] = ended.report.alerts
    shown.cause, shown.evidence, shown.advice = cause, ["at train.py:7 <@U1> @channel"], [f"mend {cause}"]
    return ended


def notice():
    noticed = event("notice")
    noticed.notices = (NoticeReport("flat", "the loss has not moved", [], []),)
    return noticed


def ship(url, events, **keys):
    """One job for each event."""
    jobs = [Job(name=f"task-{number}", **keys) for number in range(len(events))]
    shipments = [Shipment(job, Target(url=url), [[each]], 0, LOOKUPS) for job, each in zip(jobs, events, strict=True)]
    return [shipment.error for shipment in sending.ship(shipments)]


def digest(*histories):
    return burst.compose([JobEvents(Job(name=f"task-{n}"), events, LOOKUPS) for n, events in enumerate(histories)])


def test_a_chat_gets_one_digest_once_it_can_and_a_command_gets_each_report(user, chat):
    dead = user.start()
    user.end(dead)
    leak = "ValueError: hunter2hunter2 was refused\n"
    logs = [steps(last=20) + OOM, steps() + OOM, steps() + NAN, steps() + OOM.rpartition("torch.Out")[0] + leak]
    user.write("secrets.env", "DB_PASSWORD=hunter2hunter2\n")
    for number, log in enumerate(logs):
        keys = {"pid": os.getpid() if NAN in log else dead.pid, "notify": [TELEGRAM, user.inbox_target]}
        keys |= {"log": str(user.write(f"{number}.log", log)), "env_file": "../secrets.env" if leak in log else None}
        user.write(f"jobs/task-{number}.yaml", yaml.safe_dump({key: value for key, value in keys.items() if value}))

    chat.fail("telegram", 500, times=1)
    for expected in (0, 1, 1):
        user.run("check", "jobs", "--state", user.state)
        assert (len(chat.delivered()), len(user.inbox())) == (expected, 4)

    text = chat.delivered()[0].text.replace("\r", "")
    assert text.startswith("CRITICAL 4 jobs: CUDA out of memory (2); ")
    assert "CRITICAL 2 jobs: CUDA out of memory\ntask-0, task-1\n" in text
    assert "CRITICAL task-3: ValueError: *** was refused" in text
    for part in ("at train.py:88", f"{user.folder}/0.log", "Try: ", "watcher mute task-2", "job: watcher status\n"):
        assert part in text
    shown = user.run(*text.rpartition("For one in full: watcher ")[2].split(), "--json").stdout
    assert sorted(each["target"] for each in json.loads(shown)["messages"] if each["sent_at"]) == [
        "command",
        "telegram",
    ]


@pytest.mark.parametrize("url", [TELEGRAM, DISCORD, SLACK_BOT, "ntfy://127.0.0.1:{port}/topic"])
def test_a_digest_fits_its_service_keeps_its_last_line_and_pings_nobody(chat, url):
    words = [f"{first}{second}" * 20 for first in "abcdefgh" for second in "klmnopqr"]
    deaths = [death("CUDA out of memory", "gpu_oom") for _ in range(400)] + [death(f"Error: {word}") for word in words]
    assert set(ship(url.format(port=chat.port), deaths)) == {None}
    [request] = chat.delivered()
    text = request.text + json.dumps(request.fields)
    for part in ("464 jobs", "400 jobs: CUDA out of memory", "mend gpu", "Not shown: ", "watcher status sft:3fa2c1"):
        assert part in text
    assert not request.pings


def test_one_or_two_jobs_and_those_with_a_template_keep_their_own_messages(chat, tmp_path):
    (tmp_path / "mine.j2").write_text("mine {{ status }}")
    ship(TELEGRAM, [alert(), alert()])
    ship(TELEGRAM, [alert(), alert(), alert()], template=str(tmp_path / "mine.j2"))
    titles = [request.text.partition("\n")[0] for request in chat.delivered()]
    assert titles == ["CRITICAL sft: nan is bad"] * 2 + ["mine critical"] * 3


@pytest.mark.parametrize("url", ["json://127.0.0.1:{port}/hook", "pagerduty://routingkey123@apikey12345"])
def test_programs_and_pagers_hear_of_each_job(chat, url):
    assert ship(url.format(port=chat.port), [alert(), alert(), alert()]) == [None] * 3
    assert len(chat.delivered()) == 3


@pytest.mark.parametrize("url", ["syslog://", "apprise://localhost/token", "spike://" + "a1" * 16])
def test_what_is_no_chat(url):
    assert not Apprise({"url": url}).is_chat


def test_jobs_that_reach_a_chat_in_different_ways_are_kept_apart(chat):
    routes = [
        (Job(), Target(url=TELEGRAM)),
        (Job(), Target(url=TELEGRAM + "1")),
        (Job(), Target(url=TELEGRAM, min_severity="critical")),
        (Job(environment={"https_proxy": chat.env()["https_proxy"]}), Target(url=TELEGRAM)),
    ]
    list(sending.ship([Shipment(job, target, [[alert()]]) for job, target in routes for _ in range(3)]))
    assert [request.text.partition(":")[0] for request in chat.delivered()] == ["CRITICAL 3 jobs"] * 4


def test_only_a_digest_of_notices_alone_is_silent(chat):
    ship(TELEGRAM, [notice(), notice(), notice()])
    ship(TELEGRAM, [notice(), notice(), alert()])
    quiet, loud = chat.delivered()
    assert quiet.text.splitlines()[:3] == ["NOTICE 3 jobs: the loss has not moved", "", "task-0, task-1, task-2"]
    assert loud.text.splitlines()[0] == "CRITICAL 3 jobs: nan is bad (1); the loss has not moved (2)"
    assert [bool(request.fields["disable_notification"]) for request in (quiet, loud)] == [True, False]


def test_errors_are_grouped_whatever_their_numbers_and_paths_but_not_across_kinds():
    summaries = ["OSError: no /a/1.tar at step 5 of 9", "OSError: no /b/x.tar at epoch 2, step 1,200", "KeyError: 'a'"]
    message = digest(*([death(summary)] for summary in summaries))
    assert message.title == "CRITICAL 3 jobs: OSError: no … (2); KeyError: 'a' (1)"


def test_each_alert_of_a_job_is_told_and_one_that_has_cleared_is_not_told_as_open():
    both = event("alert", incident("disk"), incident("stall"))
    over = [alert(), event("recovery", incident(resolved=True))]
    body = digest([both], over, [*over, alert()]).body
    assert [line for line in body.splitlines() if line[:2].isupper()] == [
        "CRITICAL task-0: disk is bad",
        "CRITICAL task-0: stall is bad",
        "CRITICAL task-2: nan is bad",
        "WAS CRITICAL task-1: nan is bad",
        "RECOVERED task-1: nan cleared",
    ]


def test_finishes_are_listed_with_their_results():
    ends = [replace(event("end"), summary=f"finished; best loss 0.{digit}") for digit in "123"]
    assert "task-1: finished; best loss 0.2\n" in digest(*([end] for end in ends)).body


def test_a_finish_with_an_alert_tells_of_both():
    end = event("end", incident())
    end.report.state = "finished"
    assert digest([end], [end]).title == "CRITICAL 2 jobs: nan is bad (2); finished, with an alert (2)"


def test_a_secret_that_only_another_job_names_is_masked():
    holder = JobEvents(Job(environment={"DB_PASSWORD": "hunter2hunter2"}), [alert()])
    message = burst.compose([JobEvents(Job(), [death("Error: hunter2hunter2")]), holder])
    assert "hunter2" not in " ".join((message.title, message.body, *message.shorter_bodies))
    assert "watcher check job.yaml --notify never" in message.body


def test_if_the_wording_fails_each_job_is_still_named(monkeypatch):
    monkeypatch.setattr(render, "template", lambda *_, **__: 1 / 0)
    message = digest([event("end")], [alert()])
    assert message.title == "CRITICAL 2 jobs have news"
    assert message.body.endswith("CRITICAL task-1: nan is bad\nOK task-0: running")
