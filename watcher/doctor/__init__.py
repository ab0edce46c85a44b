"""Is this machine, and this script, ready to train?"""

from msgspec import Struct, field

from watcher.model.severity import Severity


class Finding(Struct):
    check: str
    severity: Severity
    summary: str
    fix: str | None = field(default=None, name="mend")  # its name in `doctor --json`
