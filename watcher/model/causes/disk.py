"""No room to write."""

from watcher.model.causes import Cause, Tip
from watcher.model.causes.common import RETRIED

_DISTRUST = Tip("distrust the newest checkpoint, which may be half written", when="trained")
_KEEP_FEWER = Tip("keep fewer checkpoints (save_total_limit in Trainer)", when="trained")

CAUSES = (
    Cause(
        "disk_full",
        "the disk is full",
        fragments=("no space left on device", "disk quota exceeded", "not enough disk space"),
        advice=(
            "free space on the volume that it wrote to, and check inodes and quota too",
            _KEEP_FEWER,
            _DISTRUST,
            Tip("downloads and caches go to HF_HOME and TMPDIR: point those at a larger volume", unless="trained"),
        ),
        examples=("OSError: [Errno 28] No space left on device",),
        look_alikes=("UserWarning: Not enough free disk space to download the file.",),
        unless=RETRIED,
        alone="hint",
        general=True,
    ),
    Cause(
        "disk_full",
        "a checkpoint could not be written",
        fragments=("pytorchstreamwriter failed", "unexpected pos ", "error while serializing"),
        advice=(
            "the disk is probably full: check space, inodes and quota on the output volume",
            _KEEP_FEWER,
            _DISTRUST,
        ),
        examples=("RuntimeError: [enforce fail at inline_container.cc:672] . unexpected pos 1280 vs 1172",),
        look_alikes=("TypeError: got an unexpected positional argument",),
    ),
)
