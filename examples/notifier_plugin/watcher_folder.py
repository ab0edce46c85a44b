"""A third-party notifier. With it installed, `notify: {type: folder, path: alerts}` saves each message."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from watcher.notifiers import Message


class Folder:
    def __init__(self, options: Mapping[str, Any]) -> None:
        if "path" not in options:
            raise ValueError("give a `path`")
        self.path = Path(options["path"])

    def send(self, message: Message) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        stem = self.path / str(time.time_ns())
        stem.with_suffix(".txt").write_text(f"{message.title}\n\n{message.body}\n", encoding="utf-8")
        if message.png:
            stem.with_suffix(".png").write_bytes(message.png)
