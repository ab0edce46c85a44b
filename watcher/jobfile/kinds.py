"""Tells a log from a job file that is broken. In doubt it is a job file, so that its error is reported."""

import re
from pathlib import Path

from watcher.jobfile import document
from watcher.jobfile.schema import Job
from watcher.support.files import open_regular

_SETTINGS_SUFFIXES = {".yaml", ".yml", ".conf", ".config", ".cfg", ".ini", ".toml", ".job"}
SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".ipynb", ".sbatch", ".slurm")
_LOG_NAME = r"\.(log|out|err|stdout|stderr|[oe]\d+)(\.|$)"  # train.log, train.log.1 or PBS's train.o4821
_LOG_WORDS = r"loss|epoch|step|iter|it/s|s/it|traceback|error|warn|\d\d:\d\d:\d\d"
_FIRST_KEY = r"""[\s{-]*["']?(\w+)["']?\s*[:=]"""  # `pid: 4242`, `pid = 4242` or `{"pid": 4242`
_SHEBANG = b"#!/"
_SNIFFED = 64 * 1024  # bytes
_LINES_FOR_EACH_KEY = 4  # a log may print its settings, and some may share a name with ours


def is_named_as_job_file(path: str | Path) -> bool:
    """`job.yaml.bak` is, and `sft.yaml.log` is not."""
    name = Path(path).name.lower()
    return bool(_SETTINGS_SUFFIXES.intersection(Path(name).suffixes)) and not re.search(_LOG_NAME, name)


def _is_a_script(path: Path) -> bool:
    """Its source would read as a log that is full of errors."""
    with open_regular(path) as file:
        return path.suffix in SCRIPT_SUFFIXES or file.read(len(_SHEBANG)) == _SHEBANG


def is_a_log(path: Path) -> bool:
    if is_named_as_job_file(path) or _is_a_script(path):
        return False
    with open_regular(path) as file:
        text = document.decode(file.read(_SNIFFED)).lower()
    if _has_a_job_files_keys(text):
        return False
    is_too_long = path.stat().st_size > document.MAX_BYTES
    return is_too_long or bool(re.search(_LOG_NAME, path.name.lower()) or re.search(_LOG_WORDS, text))


def _has_a_job_files_keys(text: str) -> bool:
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    outer = [line for line in lines if not line.startswith((" ", "\t", "-"))]
    keys = {match[1] for line in lines if (match := re.match(_FIRST_KEY, line))}.intersection(Job.__struct_fields__)
    return bool(keys) and len(keys) * _LINES_FOR_EACH_KEY >= len(outer)
