"""The words with which a log says that its run is over. All patterns here read a line in lower case."""

import re
from typing import Literal

from watcher.observe.logs.numbers.labels import PROSE

# A statement is the trainer's own word. A hint is said at the end of good runs, but also by wrappers and by handlers
# that run whatever happened. A footer is such a hint from a tracker, a scheduler or a launcher.
Farewell = Literal["statement", "hint", "footer"]

_OVER = r"(?:finished|completed?|done|ended|over(?! \w)|ends|concluded|succeeded|successful|success!?$)"
_FILLER = r"(?: (?:is|has|was|process|procedure|pipeline|session|loop|run|successfully|been|all|of|the|with|model))*"
_TRAINING = r"(?:train(?:ing)?|fine-?tuning|pre-?training|optimi[sz]ation|trainer)"
_TRIGGERED = r"(?:(?:is |was )?trigger(?:ed)?\b|activated|(?:criteri\w+|condition) (?:met|reached))"
_NO_PROGRESS = r"(?:no improvement|n't improve|no optimization|patience|consecutive epochs)"
_IN_OTHER_LANGUAGES = (
    r"[训訓][练練]已?(?:完成|结束|完毕)|学習(?:完了|終了)|(?:학습|훈련) (?:완료|종료)|обучение завершено"
    r"|entrenamiento (?:complet|finaliz|termin)(?:ad)?o|treinamento (?:concluído|finalizado)|addestramento completato"
    r"|entraînement terminé|training (?:abgeschlossen|beendet|selesai)"
)

_STATEMENTS = "|".join(
    (
        r"trainer\.fit` stopped|signaling trainer to stop",  # `Trainer.fit` stopped: `max_epochs=3` reached.
        r"(?<![\d/])\d+ epochs completed",  # 100 epochs completed in 1.2 hours.
        # Early stopping triggered, but not: early stopping in 2/5 epochs
        rf"\bearly[ -_]?stop(?:ping|ped)?(?: {_TRIGGERED}| at| after| in| on| due to| because|[.!,]|:? *$|: no)"
        r"(?!.{0,300}\d(?:/| out of )\d+ epochs)",
        r"(?:halted|stopped|ended|terminated) (?:by|due to) early[ -_]?stop",  # Training halted by early stopping
        r"stop(?:ping|ped)? (?:training )?early|stopping training due to",  # Stopping training early
        # No improvement for 10 epochs, stopping training
        rf"{_NO_PROGRESS}.{{0,60}}[.,;!] (?:auto-|training )?stop(?:s|ped|ping)(?: training)?\W*$",
        r"stopping\. best iteration|stopped by overfitting detector",  # boosting: Stopping. Best iteration:
        r"reached (?:the )?max(?:imum)?[ _](?:number of )?(?:step|epoch|iter|update)",  # Reached max steps
        rf"\b{_TRAINING}{_FILLER} {_OVER}\b",  # Training has been completed
        rf"\b(?:{_OVER}|finish|end){_FILLER} {_TRAINING}\b(?! (?:step|data|set|batch|iter))",  # End of training
        # An event's name: phase=train_done, or "event": "training_end". But not the setting `train_end: 2020`.
        rf"""(?:^|[=\[]|[:\]-] ['"]?){_TRAINING}[_-](?:{_OVER}|end)\b(?!['"]? ?[:=(])""",
        _IN_OTHER_LANGUAGES,
    )
)
_HINTS = "|".join(
    (
        rf"^\W*(?:all |all stages |everything )?{_OVER}\W*(?:$|in |at |after )",  # === Done in 3h ===
        r"^\W*(?:finish|the end)\W*$",
        rf"^\W*{_OVER}[\]!.,] ",  # [done] weights=out/model.pt, or Done! Best accuracy 0.9
        rf"""\b(?:event|phase|status)['"]? ?[:=] ?['"]?{_OVER}\b""",  # {"event": "done"}
        rf"\b(?:job|run|experiment|script|program|pipeline|testing){_FILLER} {_OVER}\b",  # Job finished
        rf"\b(?:learning|fitting|distillation|sft){_FILLER} {_OVER}\b",  # Learning finished
        rf"\ball (?:\d+ )?(?:epoch|fold|experiment|trial|run)s{_FILLER} {_OVER}\b",  # All 5 folds completed
        r"environment solved|^\W*solved!|\bconverge(?:d|nce) (?:at|after|in) ",  # Converged at iteration 120
        r"\b(?:all done|successfully completed|completed successfully|finished successfully)",
        # Training time 1:02:11
        r"training (?:time|took|duration)|time taken for training|total (?:time|runtime|elapsed)",
        r"peak memory allocated|process group destroyed",  # peak memory allocated: 31220 MiB
        # Final test accuracy: 0.91
        r"final (?:model|checkpoint|weights|test|val|eval|best|results?|metrics|accuracy|score)|loss for final step",
    )
)
# Saving model_final.pth
_SAVES_FINAL_MODEL = r"\b(?:sav|writ|wrote).{0,200}(?:model_final|final_(?:model|ckpt|checkpoint)|final\.(?:p|ckpt))"
_FOOTERS = "|".join(
    (
        r"run summary:|\(success\)",  # wandb: Waiting for W&B process to finish... (success).
        r"state: completed|^successfully completed\.$",  # State: COMPLETED (exit code 0)
        r"^process finished with exit code 0$",
        r"exits successfully",  # [launch.py:347:main] Process 811 exits successfully.
    )
)

_ABOUT_SOMETHING_ELSE = "|".join(
    (
        r"\b(?:epoch|step|iteration|batch|episode) ?\W?\d+(?:\W+\d+)?\W*(?:train|finish|complet|done)",  # Epoch 2: done
        r"\b(?:fold|stage|phase|round|trial) ?\W?\d+\W*(?:train|finish|complet|done)",  # Fold 2: training finished
        # Finished training epoch 3, or Training done for fold 2
        r"(?:training|finished|completed?|done|time) (?:(?:for|of|on|in|per) )?(?:this |one |the )?"
        r"(?:epoch|fold|round|layer|client)\b",
        r"(?:epoch|fold|에폭|эпоха) ?\d[\d/]*\W*[^\W\x00-\x7f]|\d ?轮",  # Epoch 2 训练完成
        r"\bkl\b|_kl\b",  # PPO ends one update: Early stopping at step 2 due to reaching max kl
        r"\b(?:tokenizer|dry|warm-?up|sanity)\b",  # Done training the tokenizer
        r"unexpected|premature|abnormal|with (?:an )?error|fail",  # Training ended unexpectedly
    )
)
# Will upload once training is done, or Download completed successfully
_HEDGE = (
    r"\b(?:not|until|once|when|before|will|using|enabled?|dataset|set-?up"
    r"|(?:up|down)?load\w*|resum\w+|tokeniz\w+|preprocess\w*|compil\w+|initiali[sz]\w+)\b"
)
_SETTING_OR_CODE = "|".join(
    (
        r"[:=] ?(?:false|true|none)\b|patience[:=]",  # early_stopping: false
        r"""^\s*(?:print|logger\.|logging\.|self\.|def |return |raise |assert |"{3}|\+ echo )""",
        r"^\s*# (?!.*#$)|\S  # [a-z]",  # a comment, but not the banner `# Done #`
        r"""\w\(f?['"]|\{[a-z_][\w.]*[:}]|^\s*f['"]""",  # log("Training finished"), or Done in {seconds:.1f}
        r"^\s*[a-z_][\w.]* = |^\s*(?:if|elif|for|while) .*:$",  # stop = early_stop
    )
)
# out/gru_without_early_stopping.csv or /runs/train_done, but neither 3/10 nor `Trainer.fit`
_FILE_NAME = r"(?<!\S)(?:[^\s/]{0,99}/\S{0,200}[a-z]\S*|[\w.-]{1,200}\.(?!fit)[a-z][a-z0-9]{1,10}\b)"
# The start of `2026-01-01 12:00:00,123 INFO - Done`, or of `[12:00:00] Done`
_LOGGER_PREFIX = r"^.{0,80}(?:\binfo\b\W*|\d\d:\d\d:\d\d[\d,.]*\W+(?=\w+\W*$|done|finished))"
_TRAINERS_SUMMARY = r"""train_runtime['"]? *[:=] *['"]?\d"""  # {'train_runtime': 812.4, 'train_loss': 0.9}

_LINE_END = 300  # characters that are matched
_CONTEXT = 25  # characters before the match that may take its meaning away
_MOST_PROSE_WORDS = 3


def read_farewell(line: str) -> Farewell | None:
    if "train_runtime" in line and re.search(_TRAINERS_SUMMARY, line):  # its other keys may hold any word
        return "statement"
    lowered = line[-_LINE_END:].lower()
    words = re.sub(_FILE_NAME, "file", lowered)
    if statement := re.search(_STATEMENTS, words):
        return None if _is_incidental(words, *statement.span()) else "statement"
    farewell = _as_hint(words, lowered)
    if farewell and _is_incidental(words, 0, len(words)):
        return None
    return farewell


def _as_hint(words: str, with_file_names: str) -> Farewell | None:
    if re.search(_FOOTERS, words):
        return "footer"
    if re.search(_HINTS, re.sub(_LOGGER_PREFIX, "", words)) or re.search(_SAVES_FINAL_MODEL, with_file_names):
        return "hint"
    return None


def _is_incidental(line: str, start: int, end: int) -> bool:
    """Are the words in this span part of a setting, of source code or of a sentence, or about another end?"""
    if len(PROSE.intersection(line.split())) > _MOST_PROSE_WORDS or re.search(_SETTING_OR_CODE, line):
        return True
    start = max(0, start - _CONTEXT)
    return bool(re.search(_HEDGE, line[start:end]) or re.search(_ABOUT_SOMETHING_ELSE, line[start:]))
