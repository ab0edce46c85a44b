"""Measures what a tick costs, as ratios within one run: whole-process CPU time, children included.

    python benchmarks/run.py [--runmedic PATH] [--rounds 31]

It writes about 1.3 GB to a temporary folder, and exits 1 if a figure misses its target.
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
from pathlib import Path

WATCHER = str(Path(sys.executable).with_name("watcher"))
FLOOR = [sys.executable, "-c", "import yaml, psutil, jinja2, pynvml"]
TOTAL = 10_000_000
MB = 10**6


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


def prose_line(_step: int) -> str:
    words = [
        "the",
        "of",
        "a",
        "model",
        "said",
        "that",
        "river",
        "when",
        "green",
        "information",
        "finance",
        "under",
        "between",
        "quickly",
        "was",
        "it",
    ]
    return " ".join(random.choices(words, k=14)) + ".\n"


def append(path: Path, line, first: int, size: float = math.inf, steps: float = math.inf) -> int:
    """Returns the next step."""
    with path.open("a") as log:
        start, step = log.tell(), first
        while log.tell() - start < size and step - first < steps:
            log.write("".join(map(line, range(step, step + 1000))))
            step += 1000
    return step


def measure(command: list[str], env: dict[str, str]) -> tuple[float, float]:
    """CPU seconds, and the peak memory of the largest process in MiB."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=env)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode and command[0] == WATCHER:
        sys.exit(f"the job should be healthy, but {command[:3]} exited with {process.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


class Bench:
    def __init__(self, folder: Path, pid: int) -> None:
        self.folder, self.pid = folder, pid
        self.env = {**os.environ, "XDG_CONFIG_HOME": str(folder), "LD_LIBRARY_PATH": str(folder)}
        self.env["FAKE_NVML_SCENARIO"] = str(folder / "gpu.txt")
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        (folder / "gpu.txt").write_text(f"gpu\nmemory 81559 40000\nproc {pid} 40000\n")
        driver = Path(__file__).parent.parent / "tests/helpers/fake_nvml.c"
        subprocess.run(["gcc", "-shared", "-fPIC", "-O1", "-o", folder / "libnvidia-ml.so.1", driver], check=True)

    def check(self, name: str, log: str) -> list[str]:
        job = self.folder / f"{name}.yaml"
        job.parent.mkdir(exist_ok=True)
        job.write_text(f"pid: {self.pid}\nlog: {self.folder / log}\nthresholds: {{stall: off, startup: off}}\n")
        return [WATCHER, "check", str(job)]

    def compare(self, commands: dict[str, list[str]], rounds: int) -> dict[str, tuple[float, float]]:
        """Medians, with the commands taking turns so that noise falls on all alike."""
        runs = [{name: measure(command, self.env) for name, command in commands.items()} for _ in range(rounds + 1)]
        return {name: (statistics.median(run[name][0] for run in runs[1:]), runs[-1][name][1]) for name in commands}

    def catch_up(self, name: str, line, size: float) -> tuple[float, float]:
        """MB for each CPU second of the whole tick, and its peak memory."""
        log = self.folder / f"{name}.log"
        step = append(log, trainer_line, 1, MB)
        command = [*self.check(name, log.name), "--state", str(self.folder / "state")]
        measure(command, self.env)
        append(log, trainer_line, append(log, line, step, size), steps=1)
        seconds, memory = measure(command, self.env)
        [kept] = (self.folder / "state").glob(f"{name}-*.json")
        if json.loads(kept.read_text())["past"]["cursors"][0]["offset"] != log.stat().st_size:
            sys.exit("the tick did not catch up")
        return size / MB / seconds, memory


def figures(bench: Bench, runmedic: str | None, rounds: int):
    """Yields what was measured, its value, its target, and whether that is an upper bound."""
    append(bench.folder / "small.log", trainer_line, 1, MB)
    append(bench.folder / "steps.log", trainer_line, 1, steps=50_000)
    last = append(bench.folder / "large.log", trainer_line, 1, 1000 * MB) - 1
    for index in range(100):
        bench.check(f"fleet/{index}", "large.log")
    commands = {name: bench.check(name, f"{name}.log") for name in ("small", "large", "steps")}
    report = json.loads(subprocess.check_output([*commands["large"], "--json"], env=bench.env))
    if "labels%22:%5B1," not in report["chart_url"] or f",{last}%5D" not in report["chart_url"]:
        sys.exit("the chart does not cover the whole run")

    cost = bench.compare({**commands, "floor": FLOOR}, rounds)
    print(f"floor {cost['floor'][0] * 1000:.0f} ms, a tick on 1 GB {cost['large'][0] * 1000:.0f} ms\n")
    yield "1 GB log, against the floor (×)", cost["large"][0] / cost["floor"][0], 1.6, True
    yield "1 GB log, against a 1 MB log (×)", cost["large"][0] / cost["small"][0], 1.15, True
    yield "peak memory (MiB)", cost["large"][1], 40, True
    fleet = bench.compare({"one": commands["large"], "all": [WATCHER, "check", str(bench.folder / "fleet")]}, 5)
    yield "100 jobs, against one (×)", fleet["all"][0] / fleet["one"][0], 15, True
    if runmedic:
        pair = bench.compare(
            {"we": commands["steps"], "peer": [runmedic, "diagnose", str(bench.folder / "steps.log")]}, 3
        )
        yield "cheaper than runmedic on 50,000 steps (×)", pair["peer"][0] / pair["we"][0], 10, False
    for name, line, size, target in (("Trainer", trainer_line, 200 * MB, 150), ("prose", prose_line, 30 * MB, 10)):
        speed, memory = bench.catch_up(name, line, size)
        yield f"catching up on {name} (MB/s)", speed, target, False
        yield "  its peak memory (MiB)", memory, 40, True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runmedic")
    parser.add_argument("--rounds", type=int, default=31)
    options = parser.parse_args()
    missed = False
    job = subprocess.Popen(["sleep", "3600"])
    try:
        with tempfile.TemporaryDirectory() as folder:
            for what, value, target, is_most in figures(Bench(Path(folder), job.pid), options.runmedic, options.rounds):
                met = value <= target if is_most else value >= target
                missed |= not met
                bound = f"at {'most' if is_most else 'least'} {target}"
                print(f"{what:45} {value:8.2f}   {bound}{'' if met else '  MISSED'}")
    finally:
        job.kill()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
