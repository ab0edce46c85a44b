"""Finds the line that says that the run ended well."""

import re

from watcher.logs import text
from watcher.logs.excerpt import Block
from watcher.logs.labels import PROSE
from watcher.logs.timeline import Mark, advanced_after
from watcher.snapshot import Finish, Progress

_OVER = r"(?:finished|complete[d]?|done|ended|over|ends|concluded|succeeded|successful)"
_RUN = r"(?:train(?:ing)?|fine-?tuning|pre-?training|optimi[sz]ation|run|job|experiment|trainer)"

# The trainer itself says so.
_PLAIN = (
    rf"train_runtime|trainer\.fit` stopped|early[ -_]?stop(?:ping|ped)?(?: triggered| at| after| in| on|[.!,]|:? *$|: no)"
    rf"|stop(?:ping|ped)? (?:training )?early|\b{_RUN}(?: (?:is|has|was|process|loop|run|successfully|been|all))* {_OVER}\b"
    rf"|\b(?:{_OVER}|finish|end)(?: (?:of|the|with|all|model))* {_RUN}\b(?! (?:epoch|step|data|set|batch|iter))"
    r"|\d+ epochs completed|signaling trainer to stop|stopping training due to|reached max(?:imum)?[ _]"
    r"|训练(?:完成|结束|完毕)|entrenamiento (?:completado|finalizado|terminado)|entraînement terminé|training abgeschlossen"
)
# Said at the end of good runs, but also by wrappers and by handlers that run whatever happened.
_HINTS = (
    rf"^\W*(?:all |all stages |everything )?{_OVER}\W*(?:$|in |at |after )|\b(?:all done|successfully completed|completed successfully|finished successfully)"
    r"|(?:total )?training (?:time|took)|total (?:time|runtime|elapsed)|(?:evaluation|testing) (?:finished|complete)"
    r"|final (?:model|checkpoint|test|results?|eval|accuracy|score)|(?:model_final|final_model|model_last|final\.p)"
    r"|peak memory allocated|process group destroyed"
)
# Written by a tracker, a scheduler or a launcher, and so worth something even where no step could be read.
_FOOTERS = r"run summary:|\(success\)|state: completed|exits successfully|^successfully completed\.$"
_NOT_THE_END = r"\b(?:epoch|fold|stage|phase|round|trial) ?\W?\d+\W*(?:\d+\W*)?(?:train|finish|complet|done)|\b(?:not|until|once|when|before|after which|will|load\w*|resum\w+|dry|warm-?up)\b"


def find_finish(
    tail: Block, start: int, marks: list[Mark], progress: Progress, pattern: str | None
) -> Finish | None:
    """`start` is where this run begins."""
    recent = marks[-6].offset if len(marks) > 5 else start
    lines = tail.lines(max(recent - tail.start, len(tail.data) - 512 * 1024))
    lines = [line for line in lines if line[0] >= start and not advanced_after(marks[-7:], line[0])]
    far_from_end = (progress.fraction or 1) < 0.9 or (progress.eta_seconds or 0) > 3600
    earlier = tail.data[max(0, start - tail.start) : max(0, marks[-1].offset - tail.start)] if marks else b""
    earlier = text.shape(earlier)
    hint = None
    for index, (offset, raw) in enumerate(lines):
        line = text.unglue(text.clean(raw))[-1].strip()
        if pattern and re.search(pattern, line):
            return Finish(line, offset)
        lowered = line[-300:].lower() if "train_runtime" not in line else "train_runtime"
        plain = re.search(_PLAIN, lowered)
        hinted = re.search(_FOOTERS, lowered) or (
            marks
            and offset > marks[-1].offset
            and len(lines) - index < 80
            and re.search(_HINTS, _message(lowered))
        )
        if not (plain or (hinted and not far_from_end)) or _is_incidental(
            lowered, plain.start() if plain else 0
        ):
            continue
        if marks and offset > marks[-1].offset and earlier.count(text.shape(raw)):
            continue  # it was printed in the middle of the run too
        if plain:
            return Finish(line, offset)
        hint = hint or Finish(line, offset)
    return hint


def _message(line: str) -> str:
    """Without a logger's time stamp and level."""
    return re.sub(r"^.{0,80}(?:\binfo\b\W*|\d\d:\d\d:\d\d[\d,.]*\W*)", "", line)


def _is_incidental(line: str, at: int) -> bool:
    """A setting, source code, a sentence, or the end of only a part. `at` is where the telling words are."""
    setting = re.search(
        r"^\s*(?:print|logger|logging|#|self\.)|[:=] ?(?:false|true|none)\b|patience[:=]", line
    )
    return (
        bool(setting or re.search(_NOT_THE_END, line[max(0, at - 25) :]))
        or len(PROSE.intersection(line.split())) > 3
    )
