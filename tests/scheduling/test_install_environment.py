"""What works in the user's shell works under cron, or is refused."""

import json
import os
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from helpers.user import BIN, NAN, TELEGRAM, steps

PASSWORD = "hunter2"


def entry(user):
    done = user.run("install", "job.yaml", "--print")
    assert done.returncode == 0, done.stderr
    return done.stdout.split(maxsplit=5)[5]


def run_as_cron(command):
    environment = {"PATH": "/usr/bin:/bin", "HOME": "/nonexistent"}
    return subprocess.run(["sh", "-c", command], env=environment, cwd="/", capture_output=True, text=True)


@pytest.fixture
def proxy():
    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.asked.append(self.path.rpartition("/")[2])
            self.send_response(200)
            self.end_headers()

        do_GET = do_POST = answer

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def job_behind_proxy(user, **keys):
    """Nothing listens at its addresses, so only the proxy can answer."""
    closed = f"127.0.0.1:{user.closed_port}"
    user.job(steps() + NAN, chart="off", notify=f"json://{closed}/message", heartbeat=f"http://{closed}/beat", **keys)


@pytest.mark.parametrize("name", ["http_proxy", "ALL_PROXY"])
def test_a_proxy_is_used_under_cron(user, monkeypatch, proxy, name):
    monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.server_port}")
    job_behind_proxy(user)
    assert (run_as_cron(entry(user)).stderr, proxy.asked) == ("", ["message", "beat"])


def test_a_proxy_with_a_certificate_of_its_own_is_trusted_under_cron(user, chat):
    user.job(steps() + NAN, chart="off", notify=TELEGRAM)
    command = entry(user)
    assert f"https_proxy={os.environ['https_proxy']}" in command  # or the real service would be asked
    assert (run_as_cron(command).stderr, len(chat.delivered())) == ("", 1)


def test_a_proxy_with_a_password_needs_an_env_file(user, monkeypatch, proxy):
    address = f"http://me:{PASSWORD}@127.0.0.1:{proxy.server_port}"
    monkeypatch.setenv("http_proxy", address)
    monkeypatch.setenv("HTTP_PROXY", address)
    job_behind_proxy(user)
    done = user.run("install", "job.yaml", "--print")
    assert (done.returncode, done.stdout, PASSWORD in done.stderr) == (3, "", False)
    assert "HTTP_PROXY holds a credential" in done.stderr and "env_file: .env" in done.stderr
    job_behind_proxy(user, env_file=str(user.write(".env", f"HTTP_PROXY={address}\n")))
    command = entry(user)
    assert (PASSWORD in command, run_as_cron(command).stderr, proxy.asked) == (False, "", ["message", "beat"])


def test_launch_warns_of_a_variable_that_cron_would_lack_and_goes_on(user, crontab, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"me:{PASSWORD}@127.0.0.1:{user.closed_port}")
    user.configure(notify=[user.inbox_target], chart="off")
    done = user.run("launch", "--wait", "--", "crontab", "-l")
    assert ("--set env_file=.env" in done.stderr, PASSWORD in done.stderr, len(user.inbox())) == (True, False, 1)


def test_path_variables_are_carried_and_work_from_any_folder(user, monkeypatch):
    given = {"TZ": "Asia/Tokyo", "no_proxy": "a,b", "XDG_CACHE_HOME": "/cache/me@lab", "SSL_CERT_FILE": "my ca.pem"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    user.job(notify=TELEGRAM, env_file=str(user.write(".env", "TZ=Asia/Tokyo\n")))
    carried = dict(word.split("=", 1) for word in shlex.split(entry(user)) if "=" in word)
    assert carried.items() >= {**given, "SSL_CERT_FILE": f"{user.folder}/my ca.pem", "HOME": str(user.home)}.items()


def test_a_script_finds_the_programs_of_the_shells_path(user):
    user.program("page-me", f"cat >> {user.inbox_file}")
    user.write("tell.sh", "#!/bin/sh\npage-me\n").chmod(0o755)
    user.configure(notify={"type": "command", "run": ["./tell.sh"]}, chart="off")
    user.job(steps() + NAN)
    assert (run_as_cron(entry(user)).stderr, len(user.inbox())) == ("", 1)


@pytest.mark.parametrize(
    ("name", "value", "keys", "cause"),
    [
        ("HUGGING_FACE_HUB_TOKEN", PASSWORD, {"expect": "hf://me/model"}, "HF_TOKEN"),
        ("HF_ENDPOINT", f"http://me:{PASSWORD}@127.0.0.1", {"expect": "hf://me/model"}, "HF_ENDPOINT"),
        ("HOOK", PASSWORD, {"notify": {"type": "command", "run": ["sh", "-c", "echo $HOOK"]}}, "reads HOOK"),
        ("BEAT", PASSWORD, {"heartbeat": "http://127.0.0.1/${BEAT}", "env_file": ".env"}, "`heartbeat`"),
        ("NO_PROXY", "node," * 200, {"notify": TELEGRAM}, "such as NO_PROXY"),
    ],
    ids=["token", "endpoint", "command", "other value", "too long"],
)
def test_what_cannot_be_carried_is_refused(user, monkeypatch, name, value, keys, cause):
    monkeypatch.setenv(name, value)
    user.write(".env", "BEAT=stale\n")
    user.job(**keys)
    done = user.run("install", "job.yaml", "--print")
    assert (done.returncode, done.stdout, cause in done.stderr, PASSWORD in done.stderr) == (3, "", True, False)
    assert "env_file" in done.stderr


def test_a_plug_in_that_reads_the_shells_variables_is_refused(user, monkeypatch):
    user.write("site/pager.py", "import os\ndef Pager(options): os.environ['PAGER_KEY']")
    user.write("site/pager-1.dist-info/METADATA", "Name: pager\nVersion: 1\n")
    user.write("site/pager-1.dist-info/entry_points.txt", "[watcher.notifiers]\npager = pager:Pager\n")
    monkeypatch.setenv("PYTHONPATH", str(user.folder / "site"))
    monkeypatch.setenv("PAGER_KEY", PASSWORD)
    user.job(notify={"type": "pager"})
    done = user.run("install", "job.yaml", "--print")
    assert (done.returncode, "cron" in done.stderr, "PAGER_KEY" in done.stderr) == (3, True, True)


def test_list_and_doctor_notice_a_program_that_has_gone(user, crontab):
    orphan = user.write("orphan/watcher", "#!/removed/python\n")
    orphan.chmod(0o755)
    programs = [f"nice {BIN}/watcher", "/removed/watcher", orphan, f"{sys.executable} -I -m watcher"]
    lines = []
    for number, program in enumerate(programs):
        user.job(file=f"{number}.yaml")
        lines.append(f"*/5 * * * * {program} check {user.folder}/{number}.yaml --quiet # watcher:{number:016}\n")
    crontab("".join(lines).encode())
    rows = map(json.loads, user.run("list", "--json").stdout.splitlines())
    assert [row["job"] for row in rows if row["program_error"]] == ["1", "2"]
    assert "/removed/watcher" in user.run("list").stdout
    user.program("python", "exit 1")
    findings = json.loads(user.run("doctor", "--json").stdout)["findings"]
    fixes = [finding["mend"] for finding in findings if "has been removed" in finding["summary"]]
    assert [os.path.basename(fix.split("`")[1]) for fix in fixes] == ["1.yaml", "2.yaml"]
