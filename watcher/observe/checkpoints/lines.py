"""What a log or a command line says about where a job saves."""

import os
import re
from collections.abc import Iterator
from itertools import islice, pairwise

from msgspec import Struct

from watcher.observe.checkpoints import names
from watcher.observe.logs.reading.block import Block
from watcher.observe.logs.reading.text import clean

_MOST_LINES = 24  # for each cue
_FOLLOWING_BYTES = 4096

# The most exact first. Each may have a prefix, as in `trainer.default_root_dir`.
_FOLDER_OPTIONS = (
    *("dirpath", "checkpoint_dir", "ckpt_dir", "save_dir", "save_path", "save_folder", "save", "default_local_dir"),
    *("output_dir", "out_dir", "outdir", "output_path", "work_dir", "default_root_dir", "exp_dir", "run_dir", "out"),
    *("output", "logdir"),
)
_FOLDER_CUES = (b"_dir", b"dirpath", b" save ..", b"logging results to", b"checkpoints will be saved to")
_FOLDER_SENTENCE = r"(?i)(?:logging results|checkpoints will be saved) to (\S+?)\.?$"  # Ultralytics' and MMEngine's
_NO_FOLDER = ("", "none", "null", "true", "false", "yes", "no")

_SAVE_CUES = (b"saved", b"saving", b"best")
_SAVES = frozenset(("saved", "saving"))
_NOT_A_SAVE = frozenset(
    """load loads loaded loading resume resumed resuming restore restored restoring removed removing deleted deleting
    not no cannot failed error skip skipped skipping will would print""".split()  # noqa: SIM905
)
_OF_A_MODEL = frozenset(("model", "checkpoint", "ckpt", "weights", "state", "snapshot", "adapter", "results"))
_BEFORE_A_PLACE = ("to", "in", "at", "into", "under", "as", "checkpoint", "model")
# New best model; best_model_path; val_loss improved from 0.5 to 0.4; 'val_loss' reached 0.4 (best 0.4)
_SAYS_BEST = (
    r"best[ _](?:model|checkpoint|ckpt|weights)|(?:new|saved|saving) best|improved from|reached (\S+) \(best \1\)"
)


class Mention(Struct, frozen=True):
    """A line that names a checkpoint, or the folder that one went to."""

    offset: int
    path: str
    is_saved: bool
    is_best: bool
    went_on: bool  # the job has shown since that it survived the save


def folders_in(text: str) -> list[str]:
    """`--output_dir out`, `trainer.dirpath=out`, `"save_dir": "out",` or Megatron's `save ........ out`."""
    words = _pieces(text.replace("=", "= ").replace(" ..", "= .."))
    words = [word for word in words if not word.startswith("...")]
    given = {_option_name(word): value for word, value in pairwise(words) if _is_an_option(word, value)}
    return [given[option] for option in _FOLDER_OPTIONS if option in given]


def _is_an_option(word: str, value: str) -> bool:
    has_value = value.lower() not in _NO_FOLDER and not value.startswith("-") and not value.endswith("=")
    return (word.startswith("--") or word.endswith(("=", ":"))) and has_value and _is_plain(value)


def _option_name(word: str) -> str:
    return word.strip("-+=:").rpartition(".")[2].replace("-", "_").lower()


def folders_of(block: Block) -> list[str]:
    """From the settings that a job prints as it starts. The latest come first."""
    found = {line for cue in _FOLDER_CUES for line in islice(block.last_lines_with(cue), _MOST_LINES)}
    texts = [clean(raw) for _, raw in sorted(found, reverse=True)]
    return [folder for text in texts for folder in folders_in(text) or re.findall(_FOLDER_SENTENCE, text)]


def mentions(block: Block) -> Iterator[Mention]:
    found = {line for cue in _SAVE_CUES for line in islice(block.last_lines_with(cue), _MOST_LINES)}
    for offset, raw in sorted(found):
        if mention := _mention(clean(raw), offset, block, end=offset - block.start + len(raw)):
            yield mention


def _mention(line: str, offset: int, block: Block, end: int) -> Mention | None:
    pieces = [piece.rstrip(".:;!") for piece in _pieces(line)]
    if not (path := _path_among(pieces)):
        return None
    prose = line.replace(path, " ").lower()
    words = {piece.lower() for piece in pieces}
    says_best = bool(re.search(_SAYS_BEST, prose))
    is_saved = not _SAVES.isdisjoint(words)
    if not _NOT_A_SAVE.isdisjoint(words) or not (is_saved or says_best):
        return None
    checkpoint = names.whole_checkpoint(os.path.normpath(path))
    went_on = "saving" not in words or _goes_on(block.lowered[end : end + _FOLLOWING_BYTES])
    return Mention(offset, checkpoint, is_saved, says_best or names.is_best(checkpoint), went_on)


def _path_among(pieces: list[str]) -> str | None:
    """`Epoch 3: saving model to ckpt/3.keras`, or `saved checkpoint at iteration 100 to /runs/gpt`."""
    words = {piece.lower() for piece in pieces}
    is_of_a_model = not _OF_A_MODEL.isdisjoint(words)
    if not is_of_a_model and not names.NOT_THE_MODEL.isdisjoint(words):
        return None
    file = next(filter(_names_a_checkpoint, reversed(pieces)), None)
    return file or (_folder_among(pieces) if is_of_a_model else None)


def _names_a_checkpoint(piece: str) -> bool:
    return _is_plain(piece) and (names.is_weights(piece) or ("/" in piece and names.is_numbered(piece.rstrip("/"))))


def _folder_among(pieces: list[str]) -> str | None:
    """Not `config.json`, `10/200` or a word of the sentence, unless it ends it: `saving checkpoint to out`."""
    for before, piece in reversed(list(pairwise(pieces))):
        is_path = before.lower() in _BEFORE_A_PLACE and ("/" in piece or pieces[-2:] == ["to", piece])
        has_extension = os.path.splitext(piece)[1][1:].isalpha()
        if is_path and _is_plain(piece) and any(map(str.isalpha, piece)) and not has_extension:
            return piece
    return None


def _is_plain(path: str) -> bool:
    """Not a line of source, a variable, a URL or a masked secret."""
    return bool(path) and not any(mark in path for mark in ("$", "*", "%", "://", "<"))


def _pieces(text: str) -> list[str]:
    text = text.replace("':", ":").replace('":', ":")
    for mark in "'\"`,()[]":
        text = text.replace(mark, " ")
    return [piece.replace("{", "$") if "}" in piece else piece.lstrip("{") for piece in text.split()]


def _goes_on(following: bytes) -> bool:
    before_any_error = following.partition(b"traceback")[0].partition(b"error")[0]
    return any(sign in before_any_error for sign in (b"loss", b"it/s", b"s/it", b"/step", b"saved", b"finished"))
