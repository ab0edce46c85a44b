"""Does what a user does: starts jobs, writes files, and runs the real command."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests/data"
BIN = Path(sys.executable).parent
SPOOL = "/var/spool/cron/crontabs"

TELEGRAM_TOKEN = "123456789:" + "abcdefghijklmnopqrstuvwxyzABCDEFGHI"
TELEGRAM = f"tgram://{TELEGRAM_TOKEN}/4242"
SLACK_BOT = "slack://xoxb-" + "1234-5678-abcdefgh/#training"
SLACK_HOOK = "https://hooks.slack.com/services/" + "T000AAA/B000BBB/XXXXsecretYYYY1"
DISCORD = "discord://123456789012345678/" + "abcdefghij" * 7

NAN = "step 999/1000 loss=nan\n"
OOM = (
    "Traceback (most recent call last):\n"
    '  File "/work/train.py", line 99, in <module>\n    main()\n'
    '  File "/work/train.py", line 88, in training_step\n    loss.backward()\n'
    '  File "/venv/lib/python3.11/site-packages/torch/_tensor.py", line 5, in backward\n    run()\n'
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.39 GiB\n"
)


def steps(first=1, last=30, total=1000, more=""):
    """A healthy stretch of a hand-written loop's log."""
    return "".join(f"step {n}/{total} loss={0.5 + 2 / n:.4f}{more}\n" for n in range(first, last + 1))


def until(condition, seconds=60):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def rules(report):
    return {alert["rule"]: alert["severity"] for alert in report["alerts"]}


def kinds(messages):
    return [(message["event"]["kind"], rules(message)) for message in messages]


def backdate(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


class User:
    def __init__(self, folder, home, monkeypatch, closed_port):
        self.folder, self.home, self.monkeypatch, self.closed_port = folder, home, monkeypatch, closed_port
        self.spool, self.state = home / "spool", home / ".local/state/watcher"
        self.log, self.inbox_file = folder / "train.log", home / "inbox.jsonl"
        self.inbox_target = {"type": "command", "run": ["sh", "-c", f"cat >> {self.inbox_file}"]}
        self.processes = []
        self.configure()

    def configure(self, **keys):
        """The user's defaults. The tests do not depend on this machine's disk and RAM."""
        base = {"quickchart": f"http://127.0.0.1:{self.closed_port}", "thresholds": {"disk_free": "off", "ram": "off"}}
        self.write(self.home / ".config/watcher/config.yaml", yaml.safe_dump({**base, **keys}))

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def append(self, text):
        with self.log.open("a") as log:
            log.write(text)

    def program(self, name, script):
        self.write(self.home / "bin" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)

    def gpus(self, scenario):
        self.monkeypatch.setenv("FAKE_NVML_SCENARIO", str(self.write(self.home / "gpus.txt", scenario)))

    def start(self, *command, log=True, **options):
        with self.log.open("ab") if log else open(os.devnull, "wb") as output:
            options = {"stdout": output, "stderr": output, "stdin": subprocess.DEVNULL, **options}
            process = subprocess.Popen(command or ["sleep", "600"], **options)
        self.own(process.pid)
        return process

    def own(self, pid):
        """Have a process that this test caused ended with it."""
        with suppress(psutil.NoSuchProcess):
            self.processes.append(psutil.Process(pid))
        return pid

    def end_processes(self):
        for process in self.processes:
            with suppress(psutil.Error):
                for member in (*process.children(recursive=True), process):
                    with suppress(psutil.Error):
                        member.send_signal(signal.SIGKILL)

    def job(self, text=None, alive=True, file="job.yaml", **keys):
        """A job with a process and a log. Returns the process."""
        process = self.start()
        self.append(steps() if text is None else text)
        if not alive:
            self.end(process)
        self.write(file, yaml.safe_dump({"pid": process.pid, "log": str(self.log), **keys}))
        return process

    def edit(self, **keys):
        """Change some keys of the job file."""
        self.write("job.yaml", yaml.safe_dump(yaml.safe_load((self.folder / "job.yaml").read_text()) | keys))

    def end(self, process):
        process.kill()
        process.wait()

    def run(self, *words, under=(), **options):
        """`under`: a command that runs it, such as unshare."""
        done = subprocess.run(
            [*under, "watcher", *map(str, words)], capture_output=True, text=True, timeout=200, **options
        )
        assert "Traceback" not in done.stderr
        assert "a bug" not in done.stderr
        return done

    def check(self, *flags, file="job.yaml", under=()):
        """The JSON report, with the exit code in it."""
        done = self.run("check", file, "--json", *flags, under=under)
        return {**json.loads(done.stdout), "code": done.returncode}

    def tick(self, under=(), file="job.yaml"):
        """A check with state. Returns the messages that it added to the inbox."""
        before = len(self.inbox())
        self.last = self.check("--state", self.state, under=under, file=file)
        return self.inbox()[before:]

    def inbox(self):
        lines = self.inbox_file.read_text().splitlines(keepends=True) if self.inbox_file.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]
