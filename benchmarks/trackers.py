"""Measures what a check of a TensorBoard event file costs, in the same way as `run.py`.

    python benchmarks/trackers.py [--rounds 31]

It writes 1 GB to a temporary folder, and exits 1 if a figure misses its target.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from run import FLOOR, MB, MOST_MIB, Bench, Figure

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from helpers.trackers import first_event, scalars

MOST_TIMES_THE_FLOOR = 1.8
STEPS_IN_A_BLOCK = 500
DISTINCT_BLOCKS = 50
STEP_SECONDS = 0.05


def block(index: int, began: float) -> bytes:
    """What Trainer logs in some steps, with one evaluation."""
    records = []
    for step in range(index * STEPS_IN_A_BLOCK + 1, (index + 1) * STEPS_IN_A_BLOCK + 1):
        loss = 0.5 + 2 * math.exp(-step / 5000) + step * 7919 % 100 / 1000
        values = {"train/loss": loss, "train/grad_norm": 1.5, "train/learning_rate": 2e-5, "train/epoch": step / 1e5}
        if step % STEPS_IN_A_BLOCK == 0:
            values |= {"eval/loss": loss + 0.1, "eval/accuracy": 1 / (1 + loss), "eval/runtime": 3}
        records.append(scalars(began + step * STEP_SECONDS, step, values))
    return b"".join(records)


def write_events(path: Path, size: int) -> int:
    """Returns the last step. Blocks are repeated, since checksums for 1 GB would take Python ten minutes."""
    began = time.time() - DISTINCT_BLOCKS * STEPS_IN_A_BLOCK * STEP_SECONDS
    count = size // len(block(0, began))
    distinct = min(count, DISTINCT_BLOCKS)
    path.parent.mkdir()
    with path.open("wb") as file:
        file.write(first_event(began))
        for index in range(distinct):
            data = block(index, began)
            is_an_end = index in (0, distinct - 1)
            for _ in range(1 if is_an_end else count // (distinct - 2)):
                file.write(data)
    return distinct * STEPS_IN_A_BLOCK


def figures(bench: Bench, rounds: int) -> Iterator[Figure]:
    write_events(bench.folder / "small/events.out.tfevents.1.box", MB)
    last_step = write_events(bench.folder / "large/events.out.tfevents.1.box", 1000 * MB)
    small, large = (bench.check(name, f"{name}/events.out.tfevents.1.box") for name in ("small", "large"))
    if json.loads(subprocess.check_output([*large, "--json"], env=bench.env))["progress"]["step"] != last_step:
        sys.exit("the check did not read the last step")

    from_cron = ["--state", str(bench.folder / "state"), "--quiet"]
    commands = {"small": small, "large": large, "small cron": small + from_cron, "large cron": large + from_cron}
    cost = bench.compare({**commands, "floor": FLOOR}, rounds)
    floor = cost["floor"].seconds
    print(f"floor {floor * 1000:.0f} ms, a check on 1 GB {cost['large'].seconds * 1000:.0f} ms\n")
    for how, words in (("", "1 GB event file"), (" cron", "with --state --quiet")):
        seconds, mib = cost[f"large{how}"]
        yield Figure(f"{words}, against the floor (×)", seconds / floor, MOST_TIMES_THE_FLOOR)
        yield Figure("  against a 1 MB file (×)", seconds / cost[f"small{how}"].seconds, target=1.2)
        yield Figure("  peak memory (MiB)", mib, MOST_MIB)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=31)
    options = parser.parse_args()
    job = subprocess.Popen(["sleep", "3600"])
    try:
        with tempfile.TemporaryDirectory() as folder:
            measured = list(figures(Bench(Path(folder), job.pid), options.rounds))
    finally:
        job.kill()
    print(*measured, sep="\n")
    return int(not all(figure.is_met for figure in measured))


if __name__ == "__main__":
    sys.exit(main())
