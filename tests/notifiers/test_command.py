from helpers.user import NAN, steps


def test_it_gets_the_report_and_runs_in_the_jobs_folder(user):
    user.write("deep/page.sh", f"#!/bin/sh\ncat >> {user.inbox_file}\n").chmod(0o755)
    user.job(steps() + NAN, file="deep/job.yaml", chart="off", notify={"type": "command", "run": "./page.sh"})
    report = user.check(file="deep/job.yaml")
    assert [message["alerts"] for message in user.inbox()] == [report["alerts"]]


def test_its_failure_is_a_failed_send(user):
    user.job(steps() + NAN, chart="off", notify={"type": "command", "run": ["sh", "-c", "echo no line >&2; exit 4"]})
    assert user.check()["delivery"] == [
        {"target": "command", "sent": False, "error": "sh exited with status 4: no line"}
    ]
