"""A pretend Slurm, and what each job of the live scenario must be reported as, live or replayed."""

import json
import sys
import time
from pathlib import Path

RELEASES = ("22.05", "23.02", "23.11", "24.05", "24.11", "25.05", "25.11")

# name: (state, the alive alert's severity and cause, exit code)
EXPECTED = {
    "runs": ("running", None, None),
    "finishes": ("finished", None, 0),
    "exits3": ("failed", ("critical", "exception"), 3),
    "raises": ("failed", ("critical", "gpu_oom"), 1),
    "cancelled": ("failed", ("warning", "cancelled"), 143),
    "timeout": ("failed", ("critical", "time_limit"), 143),
    "requeued": ("pending", None, None),
    "pending": ("pending", None, None),
    "doomed": ("failed", ("critical", "cancelled"), None),
    "task": ("finished", None, 0),
    "default_task": ("failed", ("critical", "killed"), 137),
    "heterogeneous": ("failed", ("critical", "exception"), 4),
    "heterogeneous_runs": ("running", None, None),
    "symbols": ("finished", None, 0),
    "interactive": ("finished", None, 0),
    "chain": ("running", None, None),
}
WITH_A_LOG = ("runs", "finishes", "exits3", "task", "default_task", "heterogeneous", "heterogeneous_runs", "symbols")
HELD = {"on_hold": False, "requeued_on_hold": True, "special_exit": True}  # name: is it held after a failure?


def outline(report):
    alive = [(alert["severity"], alert["cause"]) for alert in report["alerts"] if alert["rule"] == "alive"]
    return report["state"], alive[0] if alive else None, report["process"]["exit_code"]


class Cluster:
    """Puts a squeue and a sacct of this release on the user's PATH. At first they know no job."""

    def __init__(self, user, release):
        self.user, self.release, self.now = user, release, int(time.time()) - 100
        stand_in = Path(__file__).with_name("fake_slurm.py")
        for program in ("squeue", "sacct"):
            user.program(program, f'exec {sys.executable} -S {stand_in} {user.home} {program} "$@"')
            self.answer(program)

    def answer(self, program, *rows, error=None):
        answer = {"release": self.release, "rows": rows, "error": error}
        self.user.write(self.user.home / f"{program}.json", json.dumps(answer))

    def watch(self, **jobs):
        for name, job in jobs.items():
            self.user.write(f"jobs/{name}.yaml", f"slurm_name: {job}\n" if name == "chain" else f"slurm: {job}\n")

    def check(self, *flags):
        done = self.user.run("check", "jobs", "--json", *flags)
        return {report["job"]: report for report in map(json.loads, done.stdout.splitlines())}

    def calls(self):
        return (self.user.home / "calls").read_text().split()

    def queue_row(self, id, state="RUNNING", status=0, task=None, out=None, **fields):
        """What src/squeue/print.c of this release prints for a batch job. `task` is its array and its index."""
        array, index = task or (id, "N/A")
        out = f"{self.user.folder}/{out}" if out else self._printed_default(id, task)
        return {
            "JobID": str(id),
            "ArrayJobID": str(array),
            "ArrayTaskID": str(index),
            "HetJobID": "N/A",
            "Name": "train",
            "State": state,
            "Reason": "None",
            "RestartCnt": "0",
            "NodeList": "gpu[07-08]",
            "TimeLimit": "UNLIMITED",
            "SubmitTime": str(self.now - 9),
            "StartTime": str(self.now),
            "EndTime": str(self.now + 9),
            "UserName": "ada",
            "WorkDir": str(self.user.folder),
            "StdOut": out,
            "StdErr": out if self.release < "24.05" else "(null)",
            "exit_code": str(status << 8) if self.release == "22.05" else f"{status}:0",
            **fields,
        }

    def _printed_default(self, id, task):
        if self.release < "24.05":
            return f"{self.user.folder}/slurm-{id}.out"
        pattern = "slurm-%A_%a.out" if task else "slurm-%j.out"
        return pattern if self.release == "25.11" else f"{self.user.folder}/{pattern}"

    def account_row(self, id, state="COMPLETED", status=0, **fields):
        """What src/sacct/print.c of this release prints."""
        return {
            "JobID": str(id),
            "JobIDRaw": str(id),
            "JobName": "train",
            "State": state,
            "NodeList": "gpu[07-08]",
            "Timelimit": "UNLIMITED",
            "Submit": str(self.now - 9),
            "Start": str(self.now),
            "End": str(self.now + 9),
            "User": "ada",
            "WorkDir": str(self.user.folder),
            "StdOut": "",
            "StdErr": "",
            "ExitCode": f"{status if self.release == '25.11' else status % 128}:0",
            **fields,
        }
