"""Is this machine, and this script, ready to train?"""

from msgspec import Struct

from watcher.model.severity import Severity


class Finding(Struct):
    check: str
    severity: Severity
    summary: str
    mend: str | None = None
