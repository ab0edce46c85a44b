"""Whether a file is a dataset. Its name tells, except that a .json file may as well be a config."""

import re
from pathlib import Path

from watcher.doctor.dataset import formats, layout, scan
from watcher.doctor.dataset.scan import FirstRows
from watcher.doctor.dataset.text import Unreadable
from watcher.support.errors import WatcherError

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_CSV = (".csv", ".tsv", ".tab", ".psv")
_ALWAYS_DATA = (*_CSV, ".jsonl", ".ndjson", ".jsonlines", ".parquet", ".arrow", ".xlsx", ".xls")
_BESIDE_A_ROW = {"id", "tools", "system", "source", "image", "images", "chat_template_kwargs"}
_COLUMN = r'"(?:messages|conversations|prompt|text|chosen|instruction)":'  # "text": "The sky
_SETTING = re.compile(  # "learning_rate": 2e-5
    r'"(?:evaluation_strategy|eval_strategy|max_seq_length|push_to_hub|learning_rate|output_dir|num_train_epochs)"\s*:'
)


def is_csv(path: Path) -> bool:
    return _suffix(path) in _CSV


def is_dataset(path: Path) -> bool:
    if _suffix(path) != ".json":
        return _suffix(path) in _ALWAYS_DATA
    if path.suffix.lower() in _COMPRESSED:
        return True
    try:
        return _holds_rows(scan.sample(path, is_csv=False))
    except Unreadable:
        return True
    except (OSError, WatcherError):
        return False


def _suffix(path: Path) -> str:
    if path.suffix.lower() in _COMPRESSED:
        path = path.with_suffix("")
    return path.suffix.lower()


def _holds_rows(sample: FirstRows) -> bool:
    if not sample.loading.is_array and len(sample.rows) > 1:
        return True  # JSON lines
    if _SETTING.search(sample.head):
        return False
    if not sample.loading.is_array:
        return _is_one_row(sample)
    if any(map(formats.are_telling, sample.rows)):
        return True
    return "field" not in sample.loading.arguments and _is_array_of_rows(sample)


def _is_one_row(sample: FirstRows) -> bool:
    """A config may have a `prompt` too, among its other keys."""
    names = layout.columns_of(sample.rows)
    if not names:
        return not sample.head.strip() or _has_broken_rows(sample.head)
    return formats.are_telling(names) and all(formats.is_known(name) or name in _BESIDE_A_ROW for name in names)


def _has_broken_rows(head: str) -> bool:
    """Nothing could be parsed, but it begins as a row does, or repeats a column."""
    return bool(re.match(r"\s*\{" + _COLUMN, head)) or len(re.findall(_COLUMN, head)) > 1


def _is_array_of_rows(sample: FirstRows) -> bool:
    """With unknown columns, sentences tell data from a list of settings."""
    if not sample.rows:
        return bool(re.match(r"\s*\[\s*[{\[\]]", sample.head))  # empty, or broken from its first row
    values = (value for cells in sample.rows for value in cells.values())
    return any(isinstance(value, str) and (" " in value or not value.isascii()) for value in values)
