"""An alert as a pager knows it."""

from msgspec import Struct

from watcher.model.severity import Severity


class Incident(Struct, frozen=True):
    """One alert of one run. Its key is the same when it starts, is repeated and is resolved."""

    key: str
    rule: str
    subject: str  # such as `GPU 1`, where a rule watches several things; otherwise empty
    severity: Severity
    summary: str
    resolved: bool = False
