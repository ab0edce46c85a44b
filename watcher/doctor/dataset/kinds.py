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
_ARRAY_OF_ROWS = r"\s*\[\s*[{\[\]]"  # [{"english": …, or []
_SETTING = re.compile(  # "learning_rate": 2e-5
    r'"(?:eval(?:uation)?_strategy|max_seq_length|push_to_hub|learning_rate|lr|output_dir|\w*epochs|\w*batch_size)"\s*:'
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
    has_settings = bool(_SETTING.search(sample.head))
    if not sample.loading.is_array:
        return not has_settings and _is_one_row(sample)
    has_columns = any(map(formats.are_telling, sample.rows))
    if "field" in sample.loading.arguments:
        return has_columns and not has_settings
    return has_columns or (not has_settings and bool(re.match(_ARRAY_OF_ROWS, sample.head)))


def _is_one_row(sample: FirstRows) -> bool:
    """A config may have a `prompt` too, among its other keys."""
    names = layout.columns_of(sample.rows)
    if not names:
        return not sample.head.strip() or _has_broken_rows(sample.head)
    return formats.are_telling(names) and all(formats.is_known(name) or name in _BESIDE_A_ROW for name in names)


def _has_broken_rows(head: str) -> bool:
    """Nothing could be parsed, but it begins as a row does, or repeats a column."""
    return bool(re.match(r"\s*\{" + _COLUMN, head)) or len(re.findall(_COLUMN, head)) > 1
