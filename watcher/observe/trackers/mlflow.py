"""What MLflow's two stores have in common."""

from contextlib import suppress

from watcher.model.tracker import RecordedEnd
from watcher.observe.trackers.streams import as_number, as_time

SOURCE_TAG = "mlflow.source.name"  # the script's path


def end_of(status: str) -> RecordedEnd | None:
    """Outside a `with` block, MLflow ends a run as finished at any exit of Python, even after an exception."""
    if status == "FINISHED":
        return RecordedEnd("MLflow recorded the run as finished", hint=True)
    if status in ("FAILED", "KILLED"):
        return RecordedEnd(f"MLflow recorded the run as {status.lower()}", failed=True)
    return None


def time_of(milliseconds: object) -> float | None:
    return as_time((as_number(milliseconds) or 0) / 1000)


def settings_in(parameters: dict[str, str]) -> dict[str, float]:
    settings = {}
    for name, text in parameters.items():
        with suppress(ValueError):
            settings[name] = float(text)
    return settings
