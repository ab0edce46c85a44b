"""With the real crontab program, on a spool of the test's own."""

import json
import os
import shutil

import pytest
from helpers.user import NAN, SPOOL, TELEGRAM, TELEGRAM_TOKEN, rules, steps, until

from watcher.state import store

FOREIGN = b'PATH = /a:/b\n# set x=1 first\n@daily echo "a #b" x#frag\n1 1 1-31 * 1 echo caf\xe9\n\n\nA=1\n'
AWKWARD = '50% it\'s "a" #é $HOME/job.yaml'


def test_every_other_byte_of_the_crontab_stays(user, crontab):
    crontab(FOREIGN)
    user.job(file=AWKWARD, name="sft")
    for every in ("1m", "5m"):
        assert user.run("install", AWKWARD, "--every", every).returncode == 0
    added = crontab().removeprefix(FOREIGN)
    assert (added.count(b"\n"), added[:12]) == (1, b"*/5 * * * * ")
    assert added.decode() == user.run("install", AWKWARD, "--print").stdout
    assert user.run("uninstall", "sft").returncode == 0
    assert crontab() == FOREIGN
    assert user.run("uninstall", "sft").returncode == 3


def test_six_installs_at_once_give_six_entries(user, crontab):
    for index in range(6):
        user.job(file=f"{index}/job.yaml")
    installs = [user.start("watcher", "install", f"{index}/job.yaml", log=False) for index in range(6)]
    assert ([install.wait() for install in installs], crontab().count(b"\n")) == ([0] * 6, 6)


def test_a_real_cron_daemon_delivers_and_has_nothing_to_mail(user, crontab):
    user.job(steps() + NAN, file=AWKWARD, chart="off", notify=[user.inbox_target])
    user.run("install", AWKWARD, "--every", "1m")
    # At once, and not at the next full minute, with whatever it prints kept.
    line = (
        crontab()
        .replace(b"* * * * *", b"@reboot")
        .replace(b" # watcher:", f" >{user.folder}/mail 2>&1; touch {user.folder}/done # ".encode())
    )
    crontab(f"HOME={user.home}\n".encode() + line)
    private = f"mount --bind {user.spool} {SPOOL} && mount -t tmpfs none /run && mount -t tmpfs none /etc/cron.d"
    daemon = shutil.which("cron") or "/usr/sbin/cron"
    user.start(
        "unshare",
        "-m",
        "sh",
        "-c",
        f"{private} && mount --bind {user.write('empty', '')} /etc/crontab && exec {daemon} -f",
        log=False,
    )
    until((user.folder / "done").exists)
    assert ([rules(message) for message in user.inbox()], (user.folder / "mail").read_text()) == (
        [{"nan": "critical"}],
        "",
    )


def test_a_variable_that_cron_would_lack_is_refused_with_the_fix(user, crontab, monkeypatch):
    monkeypatch.setenv("TOKEN", TELEGRAM_TOKEN)
    user.job(notify="tgram://${TOKEN}/4242")
    done = user.run("install", "job.yaml")
    assert (done.returncode, crontab(), "${TOKEN}" in done.stderr, "env_file: .env" in done.stderr) == (
        3,
        b"",
        True,
        True,
    )
    user.write(".env", f"TOKEN={TELEGRAM_TOKEN}\n")
    user.job(notify="tgram://${TOKEN}/4242", env_file=".env")
    assert user.run("install", "job.yaml", "--stateless").returncode == 0
    assert (TELEGRAM_TOKEN.encode() in crontab(), b"--state" in crontab()) == (False, False)


@pytest.mark.parametrize(
    ("file", "keys", "flags", "cause"),
    [
        ("a\nb.yaml", {}, [], "line break"),
        ("a\\b.yaml", {}, [], "backslash"),
        ("job.yaml", {}, ["--every", "7m"], "divide an hour"),
        ("job.yaml", {"notify": TELEGRAM.removesuffix("/4242")}, [], "names no chat"),
        ("job.yaml", {"notify": {"type": "pigeon"}}, [], "no notifier of type `pigeon`"),
        ("job.yaml", {"template": "none.j2"}, [], "none.j2"),
    ],
)
def test_what_could_not_work_is_refused(user, file, keys, flags, cause):
    user.job(file=file, **keys)
    done = user.run("install", file, "--print", *flags)
    assert (done.returncode, done.stdout, cause in done.stderr) == (3, "", True)


def test_a_crontab_that_cannot_be_read_is_never_overwritten(user):
    user.program("crontab", f'[ "$1" = -l ] && exit 1; touch {user.folder}/written')
    user.job()
    assert (user.run("install", "job.yaml").returncode, os.path.exists("written")) == (3, False)


def test_list_and_uninstall_ended(user, crontab):
    user.configure(notify=[user.inbox_target], chart="off")
    user.job(file="live.yaml")
    user.write("job.yaml", f"name: dead\nlog: {user.write('dead.log', steps(last=1000))}\n")
    for file in ("live.yaml", "job.yaml"):
        user.run("install", file)
    os.utime(store.file_for(user.state, user.folder / "live.yaml"), (1, 1))
    assert "stays until" in user.run("uninstall", "--ended").stderr
    user.tick()
    rows = [json.loads(line) for line in user.run("list", "--json").stdout.splitlines()]
    assert [
        (row["job"], row["state"], row["progress"]["step"], row["overdue"], row["undelivered"]) for row in rows
    ] == [("live", "running", 30, True, 0), ("dead", "finished", 1000, False, 0)]
    assert "cron is not running the check" in user.run("list").stdout.splitlines()[1]
    user.run("uninstall", "--ended")
    assert (b"live.yaml" in crontab(), crontab().count(b"\n")) == (True, 1)


def test_an_entry_in_the_first_format_is_still_known(user, crontab):
    user.job(name="sft")
    crontab(f"*/5 * * * * A=b /bin/watcher check {user.folder}/job.yaml --quiet # watcher:0123456789abcdef\n".encode())
    assert json.loads(user.run("list", "--json").stdout)["job"] == "sft"
    user.run("install", "job.yaml")
    assert crontab().count(b"\n") == 1
