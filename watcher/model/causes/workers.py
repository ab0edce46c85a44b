"""The data loader's workers, and what they run out of."""

from watcher.model.causes import Cause, Depth, Tip
from watcher.model.causes.common import RESUME

CAUSES = (
    Cause(
        "dataloader",
        "the data loader ran out of shared memory",
        fragments=(
            "bus error encountered in worker",
            "insufficient shared memory",
            "unable to allocate shared memory",
            "out of shared memory",
            "unable to write to file </torch_",
        ),
        advice=("enlarge /dev/shm (docker run --shm-size=8g)", Tip("or use fewer {workers}", unless="no_workers")),
        examples=("RuntimeError: unable to write to file </torch_18_9>: No space left on device (28)",),
        look_alikes=("shared memory per block: 49152",),
        alone="hint",
        misleads=True,
    ),
    Cause(
        "dataloader",
        "a process that prepared the data died",
        fragments=("abruptly died during map",),
        advice=(
            "it most often lacks RAM: use fewer processes (num_proc) and a smaller batch for that step",
            "with a single process, its own error shows",
        ),
        examples=("RuntimeError: One of the subprocesses has abruptly died during map operation.",),
        look_alikes=("Map (num_proc=8): 100%",),
        depth=Depth.SIGNAL,
        misleads=True,
    ),
    Cause(
        "dataloader",
        "a data-loader worker died",
        fragments=(
            "dataloader worker (pid",
            "dataloader process (pid",
            "dataloader timed out",
            "pin memory thread exited",
        ),
        advice=(
            "a killed worker usually means too little RAM or /dev/shm: use fewer {workers}",
            "with none (num_workers=0), a worker's own error shows",
            *RESUME,
        ),
        examples=("RuntimeError: DataLoader worker (pid 15609) is killed by signal: Killed.",),
        look_alikes=("KeyError: Caught KeyError in DataLoader worker process 0.",),
        depth=Depth.SIGNAL,
        general=True,
        misleads=True,
    ),
    Cause(
        "dataloader",
        "a data-loader worker used CUDA",
        fragments=("re-initialize cuda in forked subprocess",),
        advice=(
            "move tensors to the GPU in the training loop, not in the dataset",
            "or use no workers (num_workers=0)",
        ),
        examples=("RuntimeError: Cannot re-initialize CUDA in forked subprocess.",),
        look_alikes=("huggingface/tokenizers: The current process just got forked",),
    ),
    Cause(
        "dataloader",
        "too many open files",
        fragments=("too many open files", "received 0 items of ancdata"),
        advice=("raise `ulimit -n`", Tip("or use fewer {workers}", unless="no_workers")),
        examples=("RuntimeError: received 0 items of ancdata",),
        look_alikes=("open files (-n) 1024",),
    ),
    Cause(
        "dataloader",
        "a worker started the script again",
        fragments=(
            "before the current process has finished its bootstrapping",
            "attempt has been made to start a new process before",
        ),
        advice=('put the training under `if __name__ == "__main__":`', "or use no workers (num_workers=0)"),
        examples=("An attempt has been made to start a new process before the",),
        look_alikes=("Starting a new process",),
        misleads=True,
    ),
)
