"""Measures what a check costs, as ratios within one run: whole-process CPU time, children included.

    python benchmarks/run.py [--runmedic PATH] [--rounds 31]

It writes about 2.3 GB to a temporary folder, and exits 1 if a figure misses its target.
"""

import argparse
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

WATCHER = str(Path(sys.executable).with_name("watcher"))
FLOOR = [sys.executable, "-c", "import yaml, psutil, jinja2, pynvml"]
TOTAL = 10_000_000
MB = 10**6
LINES_PER_WRITE = 1000
STEPS_PER_EVALUATION = 200
FLEET_SIZE = 100
CROWD, CROWDED_SUBFOLDERS = 100_000, 1000
KEEPS_ITS_LOG_FRESH = "import os, time\nwhile True: os.utime(1); time.sleep(1)"
PROSE = "the of a model said that river when green information finance under between quickly was it"

MOST_TIMES_THE_FLOOR = 1.6
MOST_MIB = 40


class Cost(NamedTuple):
    seconds: float  # of CPU
    mib: float  # the peak memory of the largest process


class Figure(NamedTuple):
    what: str
    value: float
    target: float
    higher_is_better: bool = False

    @property
    def is_met(self) -> bool:
        return self.value >= self.target if self.higher_is_better else self.value <= self.target

    def __str__(self) -> str:
        bound = "at least" if self.higher_is_better else "at most"
        return f"{self.what:52} {self.value:8.2f}   {bound} {self.target}{'' if self.is_met else '  MISSED'}"


def trainer_line(step: int) -> str:
    """A tqdm bar, and a dict of metrics."""
    loss = 0.5 + 2 * math.exp(-step / 2e6) + step * 7919 % 100 / 1000
    hours, seconds = divmod(step // 20, 3600)
    bar = f"{step * 100 // TOTAL:3}%|{'█' * (step * 10 // TOTAL):10}| {step}/{TOTAL}"
    return (
        f"\r{bar} [{hours}:{seconds // 60:02}:{seconds % 60:02}<99:00:00, 20.00it/s]\r{' ' * 20}\r"
        f"{{'loss': {loss:.4f}, 'grad_norm': {1 + step % 97 / 100}, "
        f"'learning_rate': 2e-05, 'epoch': {step / 4e6:.4f}}}\n"
    )


def evaluating_line(step: int) -> str:
    """The same, and now and then an evaluation's dict."""
    if step % STEPS_PER_EVALUATION:
        return trainer_line(step)
    return trainer_line(step) + (
        f"{{'eval_loss': {0.6 + 2 * math.exp(-step / 2e6):.4f}, 'eval_runtime': 3.2, "
        f"'eval_mean_token_accuracy': 0.7, 'epoch': {step / 4e6:.4f}}}\n"
    )


def prose_line(_step: int) -> str:
    return " ".join(random.choices(PROSE.split(), k=14)) + ".\n"


def append(path: Path, line, first: int, size: float = math.inf, steps: float = math.inf) -> int:
    """Returns the next step."""
    with path.open("a") as log:
        start, step = log.tell(), first
        while log.tell() - start < size and step - first < steps:
            log.write("".join(map(line, range(step, step + LINES_PER_WRITE))))
            step += LINES_PER_WRITE
    return step


def measure(command: list[str], env: dict[str, str]) -> Cost:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=env)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode and command[0] == WATCHER:
        sys.exit(f"the job should be healthy, but {command[:3]} exited with {process.returncode}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


class Bench:
    def __init__(self, folder: Path, pid: int) -> None:
        self.folder, self.pid = folder, pid
        self.env = {**os.environ, "XDG_CONFIG_HOME": str(folder), "LD_LIBRARY_PATH": str(folder)}
        self.env["FAKE_NVML_SCENARIO"] = str(folder / "gpu.txt")
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.put_on_the_gpu(pid)
        driver = Path(__file__).parent.parent / "tests/helpers/fake_nvml.c"
        subprocess.run(["gcc", "-shared", "-fPIC", "-O1", "-o", folder / "libnvidia-ml.so.1", driver], check=True)

    def put_on_the_gpu(self, *pids: int) -> None:
        users = "".join(f"proc {pid} {40000 // len(pids)}\n" for pid in pids)
        (self.folder / "gpu.txt").write_text(f"gpu\nmemory 81559 40000\n{users}")

    def check(self, name: str, log: str) -> list[str]:
        job = self.folder / f"{name}.yaml"
        job.parent.mkdir(exist_ok=True)
        job.write_text(f"pid: {self.pid}\nlog: {self.folder / log}\nthresholds: {{stall: off, startup: off}}\n")
        return [WATCHER, "check", str(job)]

    def compare(self, commands: dict[str, list[str]], rounds: int) -> dict[str, Cost]:
        """Medians, with the commands taking turns so that noise falls on all alike."""
        for command in commands.values():  # to warm the caches
            measure(command, self.env)
        runs = [{name: measure(command, self.env) for name, command in commands.items()} for _ in range(rounds)]
        return {
            name: Cost(statistics.median(run[name].seconds for run in runs), runs[-1][name].mib) for name in commands
        }

    def catch_up(self, name: str, line, size: float) -> tuple[float, float]:
        """MB for each CPU second of the whole check, and its peak memory."""
        log = self.folder / f"{name}.log"
        step = append(log, trainer_line, 1, MB)
        command = [*self.check(name, log.name), "--state", str(self.folder / "state")]
        measure(command, self.env)
        read_before = log.stat().st_size
        append(log, trainer_line, append(log, line, step, size), steps=1)
        seconds, memory = measure(command, self.env)
        [kept] = (self.folder / "state").glob(f"{name}-*.json")
        read_to = json.loads(kept.read_text())["past"]["cursors"][0]["offset"]  # short of the end if time ran out
        return (read_to - read_before) / MB / seconds, memory


def charted_steps(report: dict) -> dict[str, list[float]]:
    """By the curve's name."""
    [chart] = parse_qs(urlsplit(report["chart_url"]).query)["c"]
    return {curve["label"]: [dot["x"] for dot in curve["data"]] for curve in json.loads(chart)["data"]["datasets"]}


def one_job(bench: Bench, rounds: int, kind: str, line, curves: list[str]) -> Iterator[Figure]:
    append(bench.folder / f"small {kind}", line, 1, MB)
    last_step = append(bench.folder / f"large {kind}", line, 1, 1000 * MB) - 1
    small, large = (bench.check(f"{size} {kind}", f"{size} {kind}") for size in ("small", "large"))
    charted = charted_steps(json.loads(subprocess.check_output([*large, "--json"], env=bench.env)))
    for name in curves:
        if name not in charted or charted[name][0] > last_step / 100 or charted[name][-1] != last_step:
            sys.exit(f"the chart does not show {name} over the whole run")

    from_cron = [*large, "--state", str(bench.folder / "state"), "--quiet"]
    cost = bench.compare({"small": small, "large": large, "cron": from_cron, "floor": FLOOR}, rounds)
    floor, seconds = cost["floor"].seconds, cost["large"].seconds
    print(f"floor {floor * 1000:.0f} ms, a check on 1 GB {seconds * 1000:.0f} ms\n")
    yield Figure(f"1 GB {kind}, against the floor (×)", seconds / floor, MOST_TIMES_THE_FLOOR)
    yield Figure("  with --state --quiet, as from cron (×)", cost["cron"].seconds / floor, MOST_TIMES_THE_FLOOR)
    yield Figure("  against 1 MB of it (×)", seconds / cost["small"].seconds, target=1.15)
    yield Figure("  peak memory (MiB)", cost["large"].mib, MOST_MIB)


def crowded_folder(bench: Bench, rounds: int) -> Iterator[Figure]:
    """A job with a good text log, in a working folder of many files. With `pid` alone, the log is found as well."""
    folder = bench.folder / "crowded"
    for index in range(CROWD):
        parent = folder / f"class-{index % CROWDED_SUBFOLDERS}" if index % 2 else folder
        parent.mkdir(parents=True, exist_ok=True)
        (parent / f"{index}.jpg").touch()
    log = folder / "train.log"
    append(log, trainer_line, 1, MB)
    with log.open("a") as output:
        job = subprocess.Popen([sys.executable, "-c", KEEPS_ITS_LOG_FRESH], cwd=folder, stdout=output, stderr=output)
    bench.put_on_the_gpu(bench.pid, job.pid)
    try:
        commands = {"floor": FLOOR}
        for name, keys in (("named", f"log: {log}\n"), ("found", "")):
            (bench.folder / f"{name}.yaml").write_text(f"pid: {job.pid}\n{keys}")
            commands[name] = [WATCHER, "check", str(bench.folder / f"{name}.yaml")]
        cost = bench.compare(commands, rounds)
    finally:
        job.kill()
        bench.put_on_the_gpu(bench.pid)
    floor = cost["floor"].seconds
    yield Figure(f"among {CROWD:,} files, against the floor (×)", cost["named"].seconds / floor, MOST_TIMES_THE_FLOOR)
    yield Figure("  with `pid` alone (×)", cost["found"].seconds / floor, MOST_TIMES_THE_FLOOR)


def many_jobs(bench: Bench) -> Figure:
    """They all read the first large log of `one_job`."""
    for index in range(FLEET_SIZE):
        bench.check(f"fleet/{index}", "large log")
    commands = {"one": bench.check("one", "large log"), "all": [WATCHER, "check", str(bench.folder / "fleet")]}
    cost = bench.compare(commands, rounds=5)
    return Figure(f"{FLEET_SIZE} jobs, against one (×)", cost["all"].seconds / cost["one"].seconds, target=15)


def against_runmedic(bench: Bench, runmedic: str) -> Figure:
    log = bench.folder / "steps.log"
    append(log, trainer_line, 1, steps=50_000)
    cost = bench.compare({"ours": bench.check("steps", log.name), "theirs": [runmedic, "diagnose", str(log)]}, rounds=3)
    ratio = cost["theirs"].seconds / cost["ours"].seconds
    return Figure("cheaper than runmedic on 50,000 steps (×)", ratio, target=10, higher_is_better=True)


def catching_up(bench: Bench, name: str, line, size: int, target: float) -> Iterator[Figure]:
    speed, mib = bench.catch_up(name, line, size)
    yield Figure(f"catching up on {name} (MB/s)", speed, target, higher_is_better=True)
    yield Figure("  its peak memory (MiB)", mib, MOST_MIB)


def figures(bench: Bench, runmedic: str | None, rounds: int) -> Iterator[Figure]:
    yield from one_job(bench, rounds, "log", trainer_line, curves=["loss"])
    yield from one_job(bench, rounds, "log with evaluations", evaluating_line, curves=["loss", "eval_loss"])
    yield from crowded_folder(bench, rounds)
    yield many_jobs(bench)
    if runmedic:
        yield against_runmedic(bench, runmedic)
    yield from catching_up(bench, "Trainer", trainer_line, size=200 * MB, target=150)
    yield from catching_up(bench, "prose", prose_line, size=30 * MB, target=10)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runmedic")
    parser.add_argument("--rounds", type=int, default=31)
    options = parser.parse_args()
    missed = False
    job = subprocess.Popen(["sleep", "3600"])
    try:
        with tempfile.TemporaryDirectory() as folder:
            for figure in figures(Bench(Path(folder), job.pid), options.runmedic, options.rounds):
                print(figure)
                missed |= not figure.is_met
    finally:
        job.kill()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
