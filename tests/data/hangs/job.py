"""Hangs. Each argument says what one rank does. With only one, there are no ranks."""

import os
import subprocess
import sys
import threading
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "site-packages"))
from torch.distributed.distributed_c10d import all_reduce
from torch.utils.data.dataloader import DataLoader


def arrive():
    Path(f"arrived-{os.getpid()}").touch()


def load_shard():
    lock = threading.Lock()
    lock.acquire()
    arrive()
    lock.acquire()


def save():
    arrive()
    threading.Event().wait()


def reduce():
    arrive()
    all_reduce()


class Data:
    def __getitem__(self, index):
        load_shard()


def load():
    next(DataLoader(Data()))


parts = sys.argv[1:]
if len(parts) == 1:
    globals()[parts[0]]()
for rank, part in enumerate(parts):
    last = subprocess.Popen([sys.executable, "-B", __file__, part], env={**os.environ, "RANK": str(rank)})
last.wait()
