"""A row under a header, rewritten as keys and values. This covers CSV and YOLO's columns alike."""

import re

from watcher.logs.entries import NUMBER
from watcher.logs.text import unprefixed

_CELL = rf"(?:{NUMBER})(?:/\d+|[a-zA-Z%]{{0,3}})|\d[\d:. TZ+-]+|-*|N/A|None|True|False"
_DELIMITERS = (",", ";", "\t", "|", "│", "┃")


class Table:
    def __init__(self, names: list[str], delimiter: str | None) -> None:
        self.names, self.delimiter = names, delimiter
        if {"obj", "cls"} <= set(names):  # older YOLO versions leave "loss" out of their header
            self.names = [f"{name}_loss" if name in ("box", "obj", "cls", "total") else name for name in names]

    def pairs(self, text: str) -> str | None:
        """The row as `name=value` text, or None if it is no row of this table."""
        row, bar = unprefixed(text), ""
        if self.delimiter is None and (glued := re.search(r":\s+(?=\d+%)", row)):
            row, bar = row[: glued.start()], row[glued.end() :]
        cells = _cells(row, self.delimiter)
        if self.delimiter in (";", "\t"):  # as a spreadsheet with a decimal comma saves it
            cells = [re.sub(r"^(-?\d+),(?=\d+(?:[eE]\S+)?$)", r"\1.", cell) for cell in cells]
        if self.delimiter == "\t":  # empty last cells look like trailing white space
            cells += [""] * (len(self.names) - len(cells) if len(cells) > 1 else 0)
        # A plain table may have more cells than its header names, but a torn row has fewer.
        if len(cells) < len(self.names) or (self.delimiter and any(cells[len(self.names) :])):
            return None
        numeric = [bool(re.fullmatch(_CELL, cell)) for cell in cells]
        if not (all(numeric) or (self.delimiter and sum(numeric) * 2 > len(cells))):
            return None
        named = [f"{name}={cell}" for name, cell in zip(self.names, cells, strict=False) if name and cell]
        return ", ".join([*named, bar] if bar else named) or None


def _cells(text: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return text.split()
    return [cell.strip(" \t\"'") for cell in re.split("[|│┃]" if delimiter in "|│┃" else delimiter, text)]


def header(text: str, cues: tuple[str, ...]) -> Table | None:
    """The table that this line heads, if it is a list of names with one of the cues among them."""
    text = unprefixed(text).removeprefix("# ")
    lowered = text.lower()
    if not any(cue in lowered for cue in cues) or any(mark in text for mark in "=:{"):
        return None
    delimiter = max(_DELIMITERS, key=text.count)
    if delimiter in text:
        names = _cells(text, delimiter)
        while names and not names[-1]:
            names.pop()
        table = Table(names, delimiter)
    else:
        spaced = re.split(r"\s{2,}", text.strip())
        table = Table(spaced if len(spaced) > 1 else text.split(), None)
    short = all(
        len(name.split()) <= 4
        and not re.search(r"^[-+.]?\d|\d\.\d+$|^(?:epoch|step) \d", name.lower().replace("@0.", ""))
        for name in table.names
    )
    return table if short and (len(table.names) > 1 or lowered.strip() in cues) else None
