"""Measures one check of fifty healthy containers, against a check of one.

    python benchmarks/containers.py [--rounds 5]

The engine is the tests' stand-in, and its own time is not counted. It exits 1 if a figure misses its target.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from run import WATCHER, Figure, measure

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from helpers.fake_engine import Engine
from helpers.user import steps

CONTAINERS = 50
LOG_STEPS = 20_000  # more than a check reads
MOST_TIMES_ONE = 10


def add_containers(engine: Engine, jobs: Path) -> None:
    jobs.mkdir()
    for number in range(CONTAINERS):
        engine.add(name=f"sft-{number}").prints(steps(last=LOG_STEPS, total=2 * LOG_STEPS), over=500)
        (jobs / f"sft-{number}.yaml").write_text(f"container: sft-{number}\n")


def figures(folder: Path, env: dict[str, str], rounds: int) -> Iterator[Figure]:
    """With state, the first check has read the tails, and the others only go on from there."""
    one, many = [WATCHER, "check", str(folder / "jobs/sft-0.yaml")], [WATCHER, "check", str(folder / "jobs")]
    for what, flags in (("", []), (", with state", ["--quiet", "--state", str(folder / "state")])):
        measure([*many, *flags], env)
        pairs = [(measure([*one, *flags], env), measure([*many, *flags], env)) for _ in range(rounds)]
        print(f"one container{what}: {statistics.median(single.seconds for single, _ in pairs):.2f} s of CPU")
        ratio = statistics.median(fifty.seconds / single.seconds for single, fifty in pairs)
        yield Figure(f"{CONTAINERS} containers{what}, against one (×)", ratio, MOST_TIMES_ONE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Engine(Path(name, "docker.sock")) as engine:
        add_containers(engine, Path(name, "jobs"))
        env = {**os.environ, "XDG_CONFIG_HOME": name, "DOCKER_HOST": engine.address}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        found = list(figures(Path(name), env, options.rounds))
    print(*found, sep="\n")
    return int(not all(figure.is_met for figure in found))


if __name__ == "__main__":
    sys.exit(main())
