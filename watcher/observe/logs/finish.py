"""Finds the line that says that the run ended well."""

import re

from watcher.model.log import Finish
from watcher.model.series import Progress
from watcher.observe.logs.numbers.labels import PROSE
from watcher.observe.logs.numbers.timeline import ProgressLine, advanced_after
from watcher.observe.logs.reading import text
from watcher.observe.logs.sampler import LineSampler

_OVER = r"(?:finished|completed?|done|ended|over|ends|concluded|succeeded|successful)"
_FILLER = r"(?: (?:is|has|was|process|loop|run|successfully|been|all|of|the|with|model))*"
_TRAINING = r"(?:train(?:ing)?|fine-?tuning|pre-?training|optimi[sz]ation|trainer)"

# The trainer itself says so.
_PLAIN = "|".join(
    (
        r"train_runtime|trainer\.fit` stopped|signaling trainer to stop|(?<!\d)\d+ epochs completed",
        r"early[ -_]?stop(?:ping|ped)?(?: triggered| at| after| in| on|[.!,]|:? *$|: no)"
        r"(?!.{0,300}\d(?:/| out of )\d+ epochs)",
        r"stop(?:ping|ped)? (?:training )?early|stopping training due to",
        r"reached (?:the )?max(?:imum)?[ _](?:number of )?(?:step|epoch|iter|update)",
        rf"\b{_TRAINING}{_FILLER} {_OVER}\b",
        rf"\b(?:{_OVER}|finish|end){_FILLER} {_TRAINING}\b(?! (?:step|data|set|batch|iter))",
        r"训练(?:完成|结束|完毕)|entrenamiento (?:completado|finalizado|terminado)",
        r"entraînement terminé|training abgeschlossen",
    )
)
# Said at the end of good runs, but also by wrappers and by handlers that run whatever happened.
_HINTS = "|".join(
    (
        rf"^\W*(?:all |all stages |everything )?{_OVER}\W*(?:$|in |at |after )",
        rf"\b(?:job|run|experiment|evaluation|testing){_FILLER} {_OVER}\b",
        r"\b(?:all done|successfully completed|completed successfully|finished successfully)",
        r"training (?:time|took)|total (?:time|runtime|elapsed)|peak memory allocated|process group destroyed",
        r"final (?:model|checkpoint|test|results?|eval|accuracy|score)|model_final|final_model|model_last|final\.p",
    )
)
# Written by a tracker, a scheduler or a launcher, and so worth something even where no step could be read.
_FOOTERS = r"run summary:|\(success\)|state: completed|exits successfully|^successfully completed\.$"
_NOT_THE_END = "|".join(
    (
        r"\b(?:epoch|fold|stage|phase|round|trial) ?\W?\d+(?:\W+\d+)?\W*(?:train|finish|complet|done)",
        r"(?:training|finished|completed?|done) (?:for |of )?epoch",
        r"\b(?:not|until|once|when|before|will|load\w*|resum\w+|dry|warm-?up|tokenizer|upload)\b",
        r"unexpected|premature|abnormal|with (?:an )?error|fail",
    )
)
_SETTING_OR_CODE = r"^\s*(?:print|logger|logging|#|self\.)|[:=] ?(?:false|true|none)\b|patience[:=]"
_REACH = 256 * 1024


def find_finish(
    excerpt: LineSampler, start: int, marks: list[ProgressLine], progress: Progress, pattern: str | None
) -> Finish | None:
    """`start` is where this run begins. The line is looked for after the last steps, and at the very end."""
    recent, size = marks[-6].offset if len(marks) > 5 else start, excerpt.source.size
    lines = excerpt.block(recent - 1, recent + _REACH).lines()
    lines += excerpt.block(max(recent + _REACH, size - _REACH), size).lines()
    lines = [line for line in lines if not advanced_after(marks[-7:], line[0])]
    last_step = marks[-1].offset if marks else start
    during = text.shape(excerpt.source.read(max(start, last_step - _REACH), last_step))
    near_end = (progress.fraction is None or progress.fraction >= 0.9) and (progress.eta_seconds or 0) <= 3600
    hint = None
    for index, (offset, raw) in enumerate(lines):
        line = text.unglue(text.clean(raw))[-1].strip()
        if pattern and re.search(pattern, line):
            return Finish(line, offset)
        lowered = line[-300:].lower() if "train_runtime" not in line else "train_runtime"
        plain = re.search(_PLAIN, lowered)
        closes = marks and offset > last_step and len(lines) - index < 80
        hinted = near_end and (re.search(_FOOTERS, lowered) or (closes and re.search(_HINTS, _message(lowered))))
        if not (plain or hinted) or _is_incidental(lowered, plain.start() if plain else 0):
            continue
        if offset > last_step and text.shape(raw) in during:
            continue  # it was printed in the middle of the run too
        if plain:
            return Finish(line, offset)
        hint = hint or Finish(line, offset, hint=True)
    return hint


def _message(line: str) -> str:
    """Without a logger's time stamp and level."""
    return re.sub(r"^.{0,80}(?:\binfo\b\W*|\d\d:\d\d:\d\d[\d,.]*\W+(?=\w+\W*$))", "", line)


def _is_incidental(line: str, at: int) -> bool:
    """A setting, source code, a sentence, or the end of only a part. `at` is where the telling words are."""
    is_sentence = len(PROSE.intersection(line.split())) > 3
    return is_sentence or bool(re.search(_SETTING_OR_CODE, line) or re.search(_NOT_THE_END, line[max(0, at - 25) :]))
