"""Finds the line that says that the run ended well."""

import re
from collections.abc import Iterator

from watcher.model.log import Finish
from watcher.model.series import Progress
from watcher.observe.logs.numbers.labels import PROSE
from watcher.observe.logs.numbers.timeline import advanced_after
from watcher.observe.logs.reading import text
from watcher.observe.logs.runs import LatestRun
from watcher.observe.logs.sampler import LineSampler

# All patterns here read a line in lower case.
_OVER = r"(?:finished|completed?|done|ended|over|ends|concluded|succeeded|successful)"
_FILLER = r"(?: (?:is|has|was|process|loop|run|successfully|been|all|of|the|with|model))*"
_TRAINING = r"(?:train(?:ing)?|fine-?tuning|pre-?training|optimi[sz]ation|trainer)"

# The trainer itself says so.
_PLAIN = "|".join(
    (
        r"train_runtime",  # {'train_runtime': 812.4, 'train_loss': 0.9}
        r"trainer\.fit` stopped|signaling trainer to stop",  # `Trainer.fit` stopped: `max_epochs=3` reached.
        r"(?<!\d)\d+ epochs completed",  # 100 epochs completed in 1.2 hours.
        # Early stopping triggered, but not: early stopping in 2/5 epochs
        r"early[ -_]?stop(?:ping|ped)?(?: triggered| at| after| in| on|[.!,]|:? *$|: no)"
        r"(?!.{0,300}\d(?:/| out of )\d+ epochs)",
        r"stop(?:ping|ped)? (?:training )?early|stopping training due to",  # Stopping training early
        r"reached (?:the )?max(?:imum)?[ _](?:number of )?(?:step|epoch|iter|update)",  # Reached max steps
        rf"\b{_TRAINING}{_FILLER} {_OVER}\b",  # Training has been completed
        rf"\b(?:{_OVER}|finish|end){_FILLER} {_TRAINING}\b(?! (?:step|data|set|batch|iter))",  # End of training
        r"训练(?:完成|结束|完毕)|entrenamiento (?:completado|finalizado|terminado)",
        r"entraînement terminé|training abgeschlossen",
    )
)
# Said at the end of good runs, but also by wrappers and by handlers that run whatever happened.
_HINTS = "|".join(
    (
        rf"^\W*(?:all |all stages |everything )?{_OVER}\W*(?:$|in |at |after )",  # === Done in 3h ===
        rf"\b(?:job|run|experiment|evaluation|testing){_FILLER} {_OVER}\b",  # Job finished
        r"\b(?:all done|successfully completed|completed successfully|finished successfully)",
        r"training (?:time|took)|total (?:time|runtime|elapsed)",  # Training time 1:02:11
        r"peak memory allocated|process group destroyed",  # peak memory allocated: 31220 MiB
        r"final (?:model|checkpoint|test|results?|eval|accuracy|score)",  # Final test accuracy: 0.91
        r"model_final|final_model|model_last|final\.p",  # Saving checkpoint to out/model_final.pth
    )
)
# Written by a tracker, a scheduler or a launcher, and so worth something even where no step could be read.
_FOOTERS = "|".join(
    (
        r"run summary:|\(success\)",  # wandb: Waiting for W&B process to finish... (success).
        r"state: completed|^successfully completed\.$",  # State: COMPLETED (exit code 0)
        r"exits successfully",  # [launch.py:347:main] Process 811 exits successfully.
    )
)
_NOT_THE_END = "|".join(
    (
        # Fold 2/5: training finished
        r"\b(?:epoch|fold|stage|phase|round|trial) ?\W?\d+(?:\W+\d+)?\W*(?:train|finish|complet|done)",
        r"(?:training|finished|completed?|done) (?:for |of )?epoch",  # Finished training epoch 3
        # Will upload once training is done
        r"\b(?:not|until|once|when|before|will|load\w*|resum\w+|dry|warm-?up|tokenizer|upload)\b",
        r"unexpected|premature|abnormal|with (?:an )?error|fail",  # Training ended unexpectedly
    )
)
# print("Training finished"), or early_stopping: false
_SETTING_OR_CODE = r"^\s*(?:print|logger|logging|#|self\.)|[:=] ?(?:false|true|none)\b|patience[:=]"
# The start of `2026-01-01 12:00:00,123 INFO - Done`, or of `[12:00:00] Done`
_LOGGER_PREFIX = r"^.{0,80}(?:\binfo\b\W*|\d\d:\d\d:\d\d[\d,.]*\W+(?=\w+\W*$))"

_REACH = 256 * 1024
_LAST_STEPS = 6  # a bar may be redrawn so often after the line
_CLOSING_LINES = 80  # a hint counts only so near to the end of the log
_NEARLY_DONE = 0.9
_NEARLY_DONE_SECONDS = 3600
_LINE_END = 300  # characters that are matched
_CONTEXT = 25  # characters before the match that may take its meaning away
_MOST_PROSE_WORDS = 3


def find_finish(sampler: LineSampler, run: LatestRun, progress: Progress, pattern: str | None) -> Finish | None:
    """The first line that says so plainly, or else the first hint. `pattern` is the user's own."""
    hint = None
    for finish in _finishes(sampler, run, progress, pattern):
        if not finish.hint:
            return finish
        hint = hint or finish
    return hint


def _finishes(sampler: LineSampler, run: LatestRun, progress: Progress, pattern: str | None) -> Iterator[Finish]:
    lines = _lines_after_training(sampler, run)
    last_step = run.progress_lines[-1].offset if run.progress_lines else run.begins
    in_mid_run = text.shape(sampler.source.read(max(run.begins, last_step - _REACH), last_step))
    for index, (offset, raw) in enumerate(lines):
        line = text.unglue(text.clean(raw))[-1].strip()
        if pattern and re.search(pattern, line):
            yield Finish(line, offset)
            continue
        is_closing = bool(run.progress_lines) and offset > last_step and len(lines) - index < _CLOSING_LINES
        finish = _as_finish(line, offset, progress, is_closing)
        if finish and (offset <= last_step or text.shape(raw) not in in_mid_run):
            yield finish


def _lines_after_training(sampler: LineSampler, run: LatestRun) -> list[text.Line]:
    """The lines after the last steps and at the very end, without those after which training moved on."""
    steps, size = run.progress_lines, sampler.source.size
    start = steps[-_LAST_STEPS].offset if len(steps) >= _LAST_STEPS else run.begins
    lines = sampler.block(start - 1, start + _REACH).lines()
    lines += sampler.block(max(start + _REACH, size - _REACH), size).lines()
    last_steps = steps[-(_LAST_STEPS + 1) :]
    return [(offset, raw) for offset, raw in lines if not advanced_after(last_steps, offset)]


def _as_finish(line: str, offset: int, progress: Progress, is_closing: bool) -> Finish | None:
    # Trainer's summary is long, and its other keys may hold any word.
    lowered = "train_runtime" if "train_runtime" in line else line[-_LINE_END:].lower()
    if plain := re.search(_PLAIN, lowered):
        return None if _is_incidental(lowered, plain.start()) else Finish(line, offset)
    if _is_nearly_done(progress) and _is_hint(lowered, is_closing) and not _is_incidental(lowered, 0):
        return Finish(line, offset, hint=True)
    return None


def _is_nearly_done(progress: Progress) -> bool:
    """As far as is known."""
    if progress.fraction is not None and progress.fraction < _NEARLY_DONE:
        return False
    return (progress.eta_seconds or 0) <= _NEARLY_DONE_SECONDS


def _is_hint(line: str, is_closing: bool) -> bool:
    if re.search(_FOOTERS, line):
        return True
    return is_closing and bool(re.search(_HINTS, re.sub(_LOGGER_PREFIX, "", line)))


def _is_incidental(line: str, at: int) -> bool:
    """Is it a setting, source code, a sentence, or the end of only a part? `at` is where the match starts."""
    if len(PROSE.intersection(line.split())) > _MOST_PROSE_WORDS:
        return True
    return bool(re.search(_SETTING_OR_CODE, line) or re.search(_NOT_THE_END, line[max(0, at - _CONTEXT) :]))
