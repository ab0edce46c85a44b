"""A process table of the test's own, so that `--auto` finds nobody else's jobs."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import psutil

from helpers.user import until

# It prints what the test appends to the file that its last word names, and ends as the file's last line says.
PUPPET = """\
import os, sys, time
script = open(sys.argv[-1])
with open(sys.argv[-1] + ".pid", "w") as file:
    file.write(f"{os.getpid()}\\n")
while True:
    line = script.readline()
    if line.startswith("!"):
        exec(line[1:])
    elif line:
        print(line, end="", flush=True)
    else:
        open(sys.argv[-1] + f".{script.tell()}", "w").close()
        time.sleep(0.05)
"""


class Machine:
    def __init__(self, user):
        self.user, self.on_gpu, self.reports = user, {}, {}
        outer = user.start(
            "unshare", "-pf", "--mount-proc", "--kill-child", "bash", "-c", "sleep 600 & wait", log=False
        )
        [self.init] = until(psutil.Process(outer.pid).children)
        until(self.init.children)
        self.enter = ["nsenter", "-t", str(self.init.pid), "-p", "-m", f"--wd={user.folder}"]
        user.program("squeue", "echo 'squeue: fatal: Could not establish a configuration source' >&2; exit 1")
        user.program("python", f'exec {sys.executable} -S "$@"')
        user.configure(notify=[user.inbox_target], chart="off")

    def start(self, line):
        """As a line that is typed and left to run."""
        subprocess.run([*self.enter, "setsid", "-f", "sh", "-c", f"exec {line}"], check=True, stdin=subprocess.DEVNULL)

    def puppet(self, script, cue, text):
        """The command that runs a script which prints the text."""
        self.user.write(script, PUPPET)
        self.user.write(cue, text)
        return f"python {script} {cue}"

    def run(self, script, text, cue=None, gpu="compute"):
        """Starts a script with a log of its own, and gives its PID."""
        cue = cue or script.removesuffix(".py")
        self.start(f"{self.puppet(script, cue, text)} > {cue}.out 2>&1")
        return self.ready(cue, gpu)

    def ready(self, cue, gpu="compute"):
        """Waits until the puppet has printed its text, and puts it on the GPU."""
        until((self.user.folder / f"{cue}.{os.path.getsize(cue)}").exists)
        if gpu:
            self.hold_gpu(self.pid(cue), gpu)
        return self.pid(cue)

    def hold_gpu(self, pid, kind="compute"):
        self.on_gpu[pid] = kind
        self.user.gpus("gpu\n" + "".join(f"proc {pid} 100 {kind}\n" for pid, kind in self.on_gpu.items()))

    def pid(self, cue):
        return int((self.user.folder / f"{cue}.pid").read_text())

    def say(self, cue, text):
        with open(cue, "a") as script:
            script.write(text)
        self.ready(cue, gpu=None)

    def end(self, cue, text="", how="os._exit(0)"):
        with open(cue, "a") as script:
            script.write(f"{text}!{how}\n")
        self.await_end(self.pid(cue))

    def await_end(self, pid):
        until(lambda: not self.process(pid).exists())

    def process(self, pid):
        return Path(f"/proc/{self.init.pid}/root/proc/{pid}")

    def kill(self, pid):
        subprocess.run([*self.enter, "sh", "-c", f"kill {shlex.quote(str(pid))}"], check=True)
        self.await_end(pid)

    def watcher(self, *words, under=()):
        return self.user.run(*words, under=[*self.enter, *under])

    def tick(self, under=()):
        """A check with state. Returns each message that it added, as the job, the kind and the cause or state."""
        before = len(self.user.inbox())
        self.last = self.watcher("check", "--auto", "--json", "--state", self.user.state, under=under)
        self.reports = {report["job"]: report for report in map(json.loads, self.last.stdout.splitlines())}
        return sorted(map(_outline, self.user.inbox()[before:]))


def _outline(message):
    alerts = [alert["cause"] or alert["rule"] for alert in message["alerts"]]
    return message["job"], message["event"]["kind"], alerts[0] if alerts else message["state"]
