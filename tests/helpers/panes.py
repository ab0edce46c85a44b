"""Real tmux and screen, each with a server of the test's own, and a job that prints what the test tells it to."""

import os
import shutil
import subprocess
import sys
import tempfile

import psutil
import pytest

from helpers.user import until

# It prints each file that appears in its folder, in turn. A file named with `.last` is its last.
JOB = """
import os, sys, time
open("pid.tmp", "w").write(str(os.getpid()))
os.rename("pid.tmp", "pid")
while True:
    for name in sorted(name for name in os.listdir() if name.startswith("say.")):
        sys.stdout.buffer.write(open(name, "rb").read())
        sys.stdout.flush()
        os.remove(name)
        if name.endswith(".last"):
            sys.exit()
    time.sleep(0.02)
"""
COMMAND = f"{sys.executable} -S train.py"
SHELL = "bash --norc --noprofile"


class Pane:
    def __init__(self, user, program, command, prompt="me@box:~/sft$ ", history=2000):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
        self.user, self.program = user, program
        user.write("train.py", JOB)
        self._folder = tempfile.TemporaryDirectory(dir="/tmp")  # a socket's path must be short
        self._env = {"PATH": os.environ["PATH"], "HOME": str(user.home), "LANG": "C.UTF-8", "TERM": "xterm"}
        self._env["SCREENDIR"] = self._folder.name
        command = ["env", f"PS1={prompt}", *command.split()]
        if program == "tmux":
            settings = user.write("tmux.conf", f"set -g history-limit {history}\n")
            self.ask("-f", settings, "new-session", "-d", "-x", "80", "-y", "24", *command)
            self.server = user.own(int(self.ask("display-message", "-p", "#{pid}")))
        else:
            screen = ["screen", "-c", os.devnull, "-U", "-h", str(history), "-DmS", "job", *command]
            self.server = user.start(*screen, log=False, env=self._env).pid
            until(lambda: os.listdir(self._folder.name) and psutil.Process(self.server).children())

    def ask(self, *words):
        own = ["-S", f"{self._folder.name}/socket"] if self.program == "tmux" else ["-S", "job", "-p", "0", "-X"]
        return subprocess.run([self.program, *own, *words], env=self._env, capture_output=True, check=True).stdout

    def shown(self):
        if self.program == "tmux":
            return self.ask("capture-pane", "-p", "-J").decode()
        copy = self.user.home / "hardcopy"
        copy.unlink(missing_ok=True)
        self.ask("hardcopy", copy)
        return until(lambda: copy.exists() and copy.read_bytes()).decode("latin-1")

    def wait_for(self, text):
        until(lambda: "".join(text.split()) in "".join(self.shown().split()))

    def type(self, keys, until_shown=None):
        self.ask(*(("send-keys", "-l") if self.program == "tmux" else ("stuff",)), keys)
        self.wait_for(keys if until_shown is None else until_shown)

    def start(self, command=COMMAND, **keys):
        until(lambda: self.shown().strip())
        self.type(f"{command}\n")
        self.register(**keys)

    def register(self, **keys):
        file = self.user.folder / "pid"
        until(file.exists)
        self.job = psutil.Process(self.user.own(int(file.read_text())))
        file.unlink()
        self.user.write("job.yaml", f"pid: {self.job.pid}\n")
        self.user.edit(**keys)

    def say(self, text, name="say.more"):
        self.user.write("next", text).rename(self.user.folder / name)
        until(lambda: not (self.user.folder / name).exists())

    def print(self, text):
        self.say(text)
        self.wait_for(text.strip()[-15:].rpartition("\r")[2])

    def end(self, text="", then="me@box:~/sft$"):
        """`then` is what the pane ends with once the job has gone."""
        self.say(text, "say.last")
        until(lambda: not self.job.is_running() or self.job.status() == psutil.STATUS_ZOMBIE)
        until(lambda: not then or self.shown().rstrip().endswith(then))
