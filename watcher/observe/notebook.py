"""Reads a saved Jupyter notebook."""

from pathlib import Path

import msgspec
from msgspec import Struct, field

from watcher.jobfile.document import decode
from watcher.support.errors import WatcherError
from watcher.support.files import read_small

_MOST_BYTES = 64 * 2**20  # pictures are stored inside it


class CellOutput(Struct):
    output_type: str = ""
    ename: str = ""
    evalue: str = ""
    traceback: list[str] = []


class _CellMetadata(Struct):
    execution: dict[str, object] | None = None  # {"iopub.execute_input": "2025-03-04T10:21:07.113Z"}, if it is timed


class Cell(Struct):
    cell_type: str
    source: str | list[str] = ""
    execution_count: int | None = None
    outputs: list[CellOutput] = []
    metadata: _CellMetadata = field(default_factory=_CellMetadata)

    @property
    def error(self) -> CellOutput | None:
        return next((output for output in self.outputs if output.output_type == "error"), None)

    @property
    def lines(self) -> list[str]:
        return "".join(self.source).replace("\r\n", "\n").split("\n")


class _KernelSpec(Struct):
    language: str = "python"


class _Metadata(Struct):
    kernelspec: _KernelSpec | None = None


class Notebook(Struct):
    cells: list[Cell]
    metadata: _Metadata = field(default_factory=_Metadata)

    @property
    def is_python(self) -> bool:
        return not self.metadata.kernelspec or self.metadata.kernelspec.language.lower().startswith("python")


def read_notebook(path: Path) -> Notebook:
    try:
        return msgspec.json.decode(decode(read_small(path, _MOST_BYTES)), type=Notebook)
    except (msgspec.DecodeError, RecursionError) as error:
        raise WatcherError(f"{path} is not a notebook of format 4: {error}") from None
