"""Keeps the lines that only a program would print.

A terminal echoes what is typed while a job runs, and nothing marks it. So a line is dropped unless it is a measurement,
a logger's, part of an error or a farewell. Typing that stands on such a line is cut off it.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from watcher.jobfile.schema import Job
from watcher.model.causes.cues import CUES
from watcher.observe.logs.reading.text import LONGEST, unglue
from watcher.support.redact import whole_words

TRACEBACK = "Traceback (most recent call last)"

_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?(?:e[-+]?\d+)?|\b(?i:nan|inf)\b)"
_TOKEN = rf"{_NUMBER}|\S"
_METRIC = r"(?:loss|step|epoch|iter|batch|acc|reward|ppl|perplexity|score|norm|alpha|α|\blr|\bit|trial|fold)"
_MEASUREMENT = re.compile(
    rf"(?i){_METRIC}\w{{0,20}}(?:\W{{1,5}}|\W(?:is|was|became)\W)(?:\d|nan\b|inf\b|tensor\()"  # step 31, Loss is nan
    r"|\b(?:nan|inf|non-finite) (?:in |detected|loss|grad)"  # NaN loss
    r"""|[\w)]['"]? ?[=:] *['"]?-?\d+(?:\.\d+(?![.\d])|e-\d)"""  # f1: 0.93
    r"|(?<![\w/.])\d+/\d+(?![\w/])|\d%\||\dit \["  # 30/100, and bars
    rf"|(?<![\w.])(?:{_NUMBER}[ ,|│]+){{2}}{_NUMBER}"  # a table's row
    rf"|{_METRIC}\w{{0,20}}(?:  +\S+  +\S|[ ,|]{{1,40}}[\w/,|]{{0,80}}{_METRIC})"  # its head: Epoch  GPU_mem  box
    r"|\b(?:sav(?:ed|ing)|resum(?:ed|ing)|checkpoint)\b.{0,80}(?:\w/\w|\.(?:pt|ckpt|safetensors))"  # Saved out/last.pt
)
_LOGGED = re.compile(
    r"\[(?:rank|default)\d+\]|\[\d+\]:|\W?\d{2,4}[-/:]\d\d[-/:]\d\d|[IWEF]\d{4} "  # [rank0]:, 2025-03-04, E0304
    r"|\W?(?:INFO|WARN(?:ING)?|ERROR|CRITICAL|FATAL)\b|\[[IWE] \d|\[HYDRA\]|wandb: |\{['\"]\w"
    r"|[=*#-]{3}|[│╭╰┃┏└]|\|.*\|$|\S+ FAILED$|\S+: error: "
    r"|During handling of the above|The above exception was|Original $"
)
_COMMAND = re.compile(
    r"\s*(?:[A-Z][A-Z_\d]+=\S*(?:$| [a-z./][^\s=:]*(?:$| ))|[./~]+\w\S*(?:$| )|# "  # LR=0.1 python, ./run.sh
    r"|(?:echo|printf|export|cd|ls|cat|less|tail|head|e?grep|rg|sed|awk|vim?|nano|rm|mv|cp|mkdir|git|ssh|scp|rsync|curl"
    r"|wget|sudo|kill|pip3?|conda|uv|i?python[\d.]*|torchrun|accelerate|bash|sh|source|make|docker|mysql|psql|watcher"
    r"|sbatch|srun|nvidia-smi|hf|huggingface-cli|wandb)(?:$| )|[a-z][\w.-]*(?: [\w./-]+){0,2} --?[a-z])"
)
_QUALIFIERS = "e?val[a-z]*|test|train[a-z]*|final|best|avg|average|mean|total|new|ema"
# As in `why is the loss nan`, or `ask ann about step 40`. A program begins with a capital, or with what it measures.
_PROSE = re.compile(
    rf"(?!\S*{_METRIC}|{_QUALIFIERS}|sav|resum|checkpoint|nan|inf|non-finite)[a-z][\w']*[:,]? +(?=[A-Za-z])"
    r"(?!.*(?:\d\.\d|=|%\||\dit \[|NaN|  ))"
)
_QUALIFIER = rf"(?i)\W*(?:(?:{_QUALIFIERS})[\W_]+)*"  # val loss
_MORE_OF_A_MESSAGE = r"\s\s|[A-Z]\S*(?: \S+){5}|[A-Z][\w ()]+:$"  # indented, a long sentence, or `Last error:`
_MOST_MESSAGE_LINES = 40
_MOST_ROUTINES = 6
_LONGEST_ROUTINE = 400
_DIGITS = re.compile(r"\d+")


def sift(lines: Sequence[str], earlier: Sequence[str], job: Job) -> list[str]:
    """`earlier` are lines that have been kept."""
    parts = [part for line in lines for part in unglue(whole_words(line, LONGEST)) if part.strip()]
    return list(_Sieve([*earlier, *parts], job).kept(parts))


def shape(line: str) -> str:
    """What stays the same when a line is printed again with other numbers."""
    return _DIGITS.sub("0", line)


class _Sieve:
    def __init__(self, lines: Sequence[str], job: Job) -> None:
        self._names = [*job.wanted_series[3:], *filter(None, (job.names.loss, job.names.alpha))]
        self._patterns = list(filter(None, (job.patterns.finished, job.patterns.failed)))
        counts = Counter(map(shape, lines))
        samples = {shape(line): line for line in lines if len(line) < _LONGEST_ROUTINE}
        frequent = [samples[form] for form, count in counts.most_common() if count > 1 and form in samples]
        routines = list(islice(filter(_is_measurement, frequent), _MOST_ROUTINES))
        self._routines = sorted(map(_skeleton, routines), key=len, reverse=True)
        self._routine_shapes = set(map(shape, routines))

    def kept(self, lines: Sequence[str]) -> Iterator[str]:
        in_frames, message_lines = False, 0
        for line in lines:
            if line.rstrip(" :─╮").endswith(TRACEBACK):
                before, header, after = line.partition(TRACEBACK)
                in_frames = True
                yield (before if _LOGGED.match(before) else "") + header + after
            elif in_frames:  # a traceback is printed all at once, down to its exception
                in_frames, message_lines = _is_frame(line), _MOST_MESSAGE_LINES
                yield line
            elif message_lines and re.match(_MORE_OF_A_MESSAGE, line) and not _COMMAND.match(line):
                message_lines -= 1
                yield line
            elif printed := self._printed(line):
                message_lines = 0 if _is_measurement(printed) else message_lines
                yield printed

    def _printed(self, line: str) -> str | None:
        if shape(line) in self._routine_shapes:
            return line
        line = self._without_typing(line)
        return line if self._is_output(line) else None

    def _without_typing(self, line: str) -> str:
        """`hunter2step 31 loss=0.5` holds a line that the job prints again and again."""
        skeleton = _skeleton(line)
        if not (routine := next((routine for routine in self._routines if routine in skeleton), None)):
            return line
        tokens = list(re.finditer(_TOKEN, line))[skeleton.index(routine) :]
        start, end = tokens[0].start(), tokens[len(routine) - 1].end()
        return self._if_printed(line[:start]) + line[start:end] + self._if_printed(line[end:])

    def _if_printed(self, part: str) -> str:
        return part if re.fullmatch(_QUALIFIER, part) or self._is_output(part) else ""

    def _is_output(self, line: str) -> bool:
        if _COMMAND.match(line):
            return False
        is_asked_for = any(name in line for name in self._names) or any(re.search(p, line) for p in self._patterns)
        measures = _MEASUREMENT.search(line) and not _PROSE.match(line)
        return bool(is_asked_for or _LOGGED.match(line) or measures or _tells_an_end(line))


def _is_measurement(line: str) -> bool:
    return bool(_MEASUREMENT.search(line)) and not _COMMAND.match(line)


def _is_frame(line: str) -> bool:
    """`  File "train.py", line 9`, also behind `[rank0]: ` or in rich's box."""
    return bool(re.match(r"(?:\[\w+\]: ?)?(?:\s\s|[│╭╰]|$)", line))


def _skeleton(line: str) -> str:
    """One character for each token. Unlike a shape, it is the same for NaN and for a number of any width."""
    return "".join(re.sub(_NUMBER, "0", line).split())


def _tells_an_end(line: str) -> bool:
    from watcher.observe.logs.farewells import read_farewell

    if read_farewell(line):
        return True
    lowered = f"\n{line.lower()}\n".encode()
    if not any(cue in lowered for cue in CUES):
        return False
    from watcher.observe.logs.errors.matching import identify  # a healthy check does not load it

    return bool(identify([line], alone=True)[1])
