"""Traps in a notebook. Its cells are read as one Python script, and its shell commands as one shell script."""

import re
from collections.abc import Iterator

from msgspec import Struct

from watcher.doctor import python, shell
from watcher.doctor.environment import Environment
from watcher.doctor.traps import Trap
from watcher.observe.notebook import Cell, Notebook

_PYTHON_CELLS = r"%%(?:time|timeit|capture|prun|python3?|(?:writefile|file) .*\.py)\b"  # %%writefile train.py
_SHELL_CELLS = r"%%(?:bash|sh|shell|script (?:ba)?sh)\b"
# !python train.py, %cd out, or files = !ls. But not the `% 2` or `!= 0` of a line that continues another.
_ESCAPE = r"(?P<indent>\s*)(?:[\w, ]+=\s*)?(?:!(?!=)(?P<command>.*)|%[A-Za-z].*)"
_HELP_OR_AUTOMAGIC = r"(?P<indent>\s*)(?:\?.*|[\w.]+\?+|(?:pip|conda|uv|cd|ls|cat|env|mkdir|rm|cp|mv) +[^\s=(,].*)"
_TIMED = r"^(\s*)%time +"  # %time trainer.train()


class _Line(Struct):
    """Each line has a place in both scripts, so that their line numbers agree."""

    python: str = ""
    shell: str = ""


def find(notebook: Notebook, environment: Environment) -> Iterator[tuple[str, Trap]]:
    """Each trap with its place, in order. Cells are counted from the top, those of text included."""
    places, lines = [], []
    for number, cell in enumerate(notebook.cells, 1):
        own = _lines_of(cell) if cell.cell_type == "code" else []
        code = "\n".join(line.python for line in own)
        if fault := python.syntax_error(code):  # it costs only this cell
            yield f"cell {number}, line {fault[0]}", fault[1]
            own = [_Line(shell=line.shell) for line in own]
        places += [f"cell {number}, line {index}" for index in range(1, len(own) + 1)]
        lines += own
    found = [
        *python.find("\n".join(line.python for line in lines), environment),
        *shell.find("\n".join(line.shell for line in lines), environment),
    ]
    for line, trap in sorted(found, key=lambda each: each[0]):
        yield places[min(line, len(places)) - 1], trap


def _lines_of(cell: Cell) -> list[_Line]:
    lines = cell.lines
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if not lines[first].lstrip().startswith("%%"):
        return _split(lines)
    heading, body = [_Line()] * (first + 1), lines[first + 1 :]
    if re.match(_SHELL_CELLS, lines[first].strip()):
        return heading + [_Line(shell=line) for line in body]
    return heading + _split(body) if re.match(_PYTHON_CELLS, lines[first].strip()) else []


def _split(lines: list[str]) -> list[_Line]:
    """Takes IPython's own syntax out of the Python."""
    if not python.syntax_error("\n".join(lines)):
        return [_Line(python=line) for line in lines]
    split: list[_Line] = []
    continues = False
    for line in (re.sub(_TIMED, r"\1", line) for line in lines):
        special = _Line(shell=split[-1].shell and line) if continues else _as_special(line)
        split.append(special or _Line(python=line))
        continues = bool(special) and line.endswith("\\")
    return split


def _as_special(line: str) -> _Line | None:
    special = re.fullmatch(_ESCAPE, line) or re.fullmatch(_HELP_OR_AUTOMAGIC, line)
    if not special:
        return None
    return _Line(f"{special['indent']}pass", special.groupdict().get("command") or "")
