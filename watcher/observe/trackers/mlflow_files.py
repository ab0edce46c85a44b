"""MLflow's file store: `mlruns/EXPERIMENT/RUN/`, with `meta.yaml` and a file for each metric."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from pathlib import Path

from watcher.model.tracker import TrackerReading
from watcher.observe.tracker_files import mlflow_run_of
from watcher.observe.trackers import mlflow
from watcher.observe.trackers.choice import Choice
from watcher.observe.trackers.numbers import read_streams
from watcher.observe.trackers.progress import SETTINGS, tells_progress
from watcher.observe.trackers.runs import TrackerRun, last_write, latest
from watcher.observe.trackers.streams import Row, TextStream, TrackerQuery, as_step, head_of, last_time_in

TITLE = "MLflow"

_STATUSES = {"3": "FINISHED", "4": "FAILED", "5": "KILLED"}
_META = r"(?m)^(\w+): '?(.*?)'?$"  # run_name: 'sft'
_MOST_METRICS = 1000


class MetricFile(TextStream):
    NOT_FINITE = (b"nan", b"inf")
    RECORD = rb"(?m)^(\d{1,15}) (\S{1,40}) (-?\d{1,19})(?: .*)?\r?\n"  # 1798198674878 0.25 120, and perhaps a data set
    LONGEST = 256

    def __init__(self, path: Path, stack: ExitStack, metric: str = "") -> None:
        super().__init__(path, stack)
        self._metric = metric

    def needle(self, name: str) -> bytes:
        return b"\n"

    def row_of(self, offset: int, end: int, record: re.Match[bytes]) -> Row:
        row = Row(offset, end, mlflow.time_of(int(record[1])), as_step(int(record[3])))
        with suppress(ValueError):
            row.values[self._metric] = float(record[2])
        return row


def runs(files: list[Path]) -> list[TrackerRun]:
    """Without those that have no metric, such as the parent of a sweep's runs."""
    found = [_run(folder) for file in latest(files) if (folder := mlflow_run_of(file))]
    return [run for run in found if run.files]


def read(run: TrackerRun, query: TrackerQuery) -> TrackerReading:
    folder = Path(run.path)
    files = {str(file.relative_to(folder / "metrics")): file for file in run.files}
    names = [*Choice(query.job).watched(files), *filter(tells_progress, files)]
    parameters = {name: head_of(folder / "params" / name).decode(errors="replace") for name in SETTINGS}
    with ExitStack() as stack:
        streams = [MetricFile(files[name], stack, name) for name in dict.fromkeys(names)]
        reading = read_streams(streams, query, mlflow.settings_in(parameters), all_names=list(files))
    reading.end = mlflow.end_of(_STATUSES.get(_meta(folder).get("status", ""), ""))
    return reading


def _run(folder: Path) -> TrackerRun:
    meta, files = _meta(folder), tuple(islice(_metric_files(folder), _MOST_METRICS))
    started = meta.get("start_time", "")
    return TrackerRun(
        "mlflow_files",
        str(folder),
        files,
        modified=max(map(last_write, files), default=0),
        started=mlflow.time_of(int(started)) if re.fullmatch(r"[0-9]{1,15}", started) else None,
        logged=last_time_in(partial(MetricFile, max(files, key=last_write))) if files else None,
        id=folder.name,
        name=meta.get("run_name", ""),
        command=head_of(folder / "tags" / mlflow.SOURCE_TAG).decode(errors="replace"),
    )


def _meta(folder: Path) -> dict[str, str]:
    return dict(re.findall(_META, head_of(folder / "meta.yaml").decode(errors="replace")))


def _metric_files(folder: Path) -> Iterator[Path]:
    """A slash in a metric's name makes a folder."""
    for parent, _, names in os.walk(folder / "metrics"):
        yield from (Path(parent, name) for name in sorted(names))
