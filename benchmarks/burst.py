"""Measures one check that finds fifty jobs dead, and tells a chat.

    python benchmarks/burst.py [--rounds 3] [--show]

The chat is the tests' stand-in for Telegram. It exits 1 if a figure misses its target.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from run import FLOOR, WATCHER, Cost, Figure, trainer_line

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from helpers.chat_mock import ChatMock
from helpers.user import OOM, TELEGRAM, steps

JOBS = 50
SHORT_LOG_STEPS = 200
LONG_LOG_STEPS = 5000
MOST_SECONDS = 5
MOST_MIB = 150
SAMPLE_SECONDS = 0.02
TRACEBACK = 'Traceback (most recent call last):\n  File "/work/train.py", line 61, in save\n    file.write(data)\n'
ENDINGS = (
    OOM,
    OOM,
    OOM,
    TRACEBACK + "OSError: [Errno 28] No space left on device\n",
    TRACEBACK + "KeyError: 'label'\n",
)


def write_jobs(folder: Path, progress: str, chat: ChatMock) -> None:
    """Each has a folder of its own, with a log, a checkpoint and an exit status."""
    gone = subprocess.Popen(["true"])
    gone.wait()
    (folder / "jobs").mkdir(parents=True)
    (folder / "watcher").mkdir()
    (folder / "watcher/config.yaml").write_text(f"notify: {TELEGRAM}\nquickchart: http://127.0.0.1:{chat.port}\n")
    for task in range(JOBS):
        own = folder / f"task-{task}"
        checkpoint = own / "out/checkpoint-4000"
        checkpoint.mkdir(parents=True)
        (checkpoint / "model.safetensors").write_bytes(b"weights")
        ending = ENDINGS[task % len(ENDINGS)]
        (own / "train.log").write_text(f"{progress}Saving model checkpoint to {checkpoint}\n{ending}")
        (own / "exit").write_text("1\n")
        keys = f"pid: {gone.pid}\nlog: {own}/train.log\nexit_file: {own}/exit\n"
        (folder / f"jobs/task-{task}.yaml").write_text(keys)


def memory_of_tree(root: psutil.Process) -> float:
    """In MiB. A page that the processes share counts once."""
    total = 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 2**20


def cost_of(command: list[str], env: dict[str, str], watch_memory: bool = False) -> Cost:
    """Watching the memory of all its processes slows them. Otherwise it is that of the largest."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=env)
    root, peak = psutil.Process(process.pid), 0.0
    while watch_memory and root.status() != psutil.STATUS_ZOMBIE:
        peak = max(peak, memory_of_tree(root))
        time.sleep(SAMPLE_SECONDS)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return Cost(usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss / 1024))


def one_round(folder: Path, chat: ChatMock, watch_memory: bool = False) -> Cost:
    env = {**os.environ, **chat.env(), "XDG_CONFIG_HOME": str(folder)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    chat.reset()
    with tempfile.TemporaryDirectory() as state:
        cost = cost_of([WATCHER, "check", str(folder / "jobs"), "--state", state, "--quiet"], env, watch_memory)
    if [request.text.partition(":")[0] for request in chat.delivered()] != [f"CRITICAL {JOBS} jobs"]:
        sys.exit(f"the chat should get one digest, but got {len(chat.delivered())} messages")
    return cost


def median_seconds(folder: Path, chat: ChatMock, rounds: int) -> float:
    return statistics.median(one_round(folder, chat).seconds for _ in range(rounds))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--show", action="store_true", help="print the digest")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ChatMock() as chat:
        short, long = Path(folder, "short"), Path(folder, "long")
        write_jobs(short, steps(last=SHORT_LOG_STEPS), chat)
        write_jobs(long, "".join(map(trainer_line, range(1, LONG_LOG_STEPS + 1))), chat)
        mib = one_round(long, chat, watch_memory=True).mib
        seconds = median_seconds(short, chat, options.rounds)
        long_seconds = median_seconds(long, chat, options.rounds)
        if options.show:
            print(chat.delivered()[0].text, end="\n\n")
    floor = cost_of(FLOOR, dict(os.environ)).seconds
    print(f"floor {floor * 1000:.0f} ms\n")
    figures = [
        Figure(f"{JOBS} deaths in one check (s of CPU)", seconds, MOST_SECONDS),
        Figure(f"  with {LONG_LOG_STEPS:,} Trainer steps each (s of CPU)", long_seconds, MOST_SECONDS),
        Figure("  peak memory, children included (MiB)", mib, MOST_MIB),
    ]
    print(*figures, sep="\n")
    return int(not all(figure.is_met for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
