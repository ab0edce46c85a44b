"""Measures what `check --auto` costs on a busy machine with no training, in the same way as `run.py`.

    python benchmarks/auto.py [--rounds 31]

It starts 500 processes, and exits 1 if a figure misses its target. Run it where you have no training job.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from run import FLOOR, MOST_MIB, WATCHER, Bench, Figure

MOST_TIMES_THE_FLOOR = 2
PROCESSES, IN_PYTHON = 500, 50
OPEN_FILES = 8


def start_crowd(folder: Path) -> Iterator[subprocess.Popen]:
    """All are the user's own and hold files, which is what costs time."""
    files = [(folder / f"{index}.txt").open("w") for index in range(OPEN_FILES)]
    for index in range(PROCESSES):
        in_python = [sys.executable, "-S", "-c", "import time; time.sleep(3600)"]
        command = in_python if index < IN_PYTHON else ["sleep", "3600"]
        yield subprocess.Popen(command, cwd=folder, pass_fds=[file.fileno() for file in files])


def figures(folder: Path, desktop: int, rounds: int) -> Iterator[Figure]:
    bench = Bench(folder, desktop)
    (folder / "gpu.txt").write_text(f"gpu\nmemory 81559 400\nproc {desktop} 400 graphics\n")
    check = [WATCHER, "check", "--auto"]
    from_cron = [*check, "--state", str(folder / "state"), "--quiet"]
    cost = bench.compare({"check": check, "cron": from_cron, "floor": FLOOR}, rounds)
    floor = cost["floor"].seconds
    yield Figure(
        f"--auto among {PROCESSES} processes, against the floor (×)",
        cost["check"].seconds / floor,
        MOST_TIMES_THE_FLOOR,
    )
    yield Figure("  with --state --quiet, as from cron (×)", cost["cron"].seconds / floor, MOST_TIMES_THE_FLOOR)
    yield Figure("  its peak memory (MiB)", cost["cron"].mib, MOST_MIB)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=31)
    rounds = parser.parse_args().rounds
    crowd: list[subprocess.Popen] = []
    with tempfile.TemporaryDirectory() as folder:
        try:
            crowd.extend(start_crowd(Path(folder)))
            measured = list(figures(Path(folder), crowd[-1].pid, rounds))
        finally:
            for process in crowd:
                process.kill()
    print(*measured, sep="\n")
    return int(not all(figure.is_met for figure in measured))


if __name__ == "__main__":
    sys.exit(main())
