"""Was more to come after the log's last run? The end of fold 1 of 5 is the end of a run, but not that of the job."""

import re
from itertools import pairwise

from watcher.model.log import Log
from watcher.observe.logs.latest_run import LatestRun
from watcher.observe.logs.numbers.ranks import rank_of
from watcher.observe.logs.numbers.timeline import ProgressLine
from watcher.observe.logs.reading import text
from watcher.observe.logs.reading.source import Source
from watcher.observe.logs.sampler import HEAD

# All patterns here read bytes in lower case.
_LOOPS = (b"fold", b"trial", b"seed", b"stage", b"phase", b"round", b"task", b"run", b"repeat", b"experiment")
_COUNT_OF_TOTAL = rb"[ :#=\[(]{1,3}(\d{1,4}) ?(?:/|of|out of) ?(\d{1,4})(?![\w/-]|\.\w)"  # after its word: Fold [2/5]
_COUNT_OF = rb"(?<!\d)(\d{1,12}) {0,4}(?:/|of)[ 0]{0,8}%d(?![\d/])"  # with the total filled in: step 10 of 200
_FOLD_HEADING = rb"(?m)^[^\w\n]{0,80}fold #?(\d{1,2})\b"  # === Fold 2 ===
_NUMBER_OF_FOLDS = rb"""(?:folds|[nk]_?fold|n_splits)['"]? ?[:=] ?(\d{1,2})\b|\b(\d{1,2})-fold"""  # n_folds=5 or 5-fold
_HYDRA_BATCH = rb"\[hydra\] launching (\d{1,6}) jobs locally"  # [HYDRA] Launching 5 jobs locally
_HYDRA_JOB = rb"\[hydra\]\s{1,4}#(\d{1,6}) :"  # [HYDRA]  #0 : lr=0.5
_NEW_START = (
    rb"\b(?:start|begin)(?:ing|ning)? (?:the |to )?(?:train|fine-?tun|fold|stage|phase)\w*\b(?! time)"  # Start fold 2
    rb"|(?m:^[^\w\n]{0,80}(?:fold|trial|stage|phase) #?\d{1,4}[^\w\n]{0,80}$)"  # === Fold 2 ===
    # === Stage 2: fine-tuning ===
    rb"|(?m:^[^\w\n]{0,80}(?:stage|phase) #?\d{1,4}\W{1,4}(?:(?:pre-?)?train|fine-?tun)(?:e|ing)?[^\w\n]{0,80}$)"
)
_TRIAL_END = rb"\] trial \d{1,6} (?:finished with value|pruned|failed with)[^\n]*"  # [I 12:00:00] Trial 4 pruned.
_FULL_STUDY_BAR = rb"best value: [^\r\n]{0,40}100%"  # Best trial: 3. Best value: 0.5: 100%|##########| 20/20
_REACH = 1024 * 1024
_NEARLY_FULL = 0.9
_LOSSES_TO_BE_SURE = 10
_FAR_ABOVE = 2  # times


def withdraw_early_end(log: Log, source: Source, origin: int, run: LatestRun, pattern: str | None) -> None:
    """Takes the signs of a good end from a log that shows that the job meant to go on.

    The job's text begins at `origin`, `run` is its last run, and `pattern` is the user's own finish line.
    """
    pacing = log.numbers.pacing
    if log.finish and pattern and re.search(pattern, log.finish.line):
        return
    lowered = _read_outline(source, origin, run.begins)
    if _loop_is_unfinished(lowered, run) or _study_goes_on(lowered) or _starts_again(log, source, run):
        log.finish, pacing.complete = None, False
    elif pacing.complete and not _is_a_run_of_its_own(log, run) and _count_recurs(lowered, run.progress_lines):
        pacing.complete = False


def _is_a_run_of_its_own(log: Log, run: LatestRun) -> bool:
    """No later epoch is announced as a sweep's run is, or learns from scratch."""
    return not run.setback and (bool(log.label) or _learns_from_scratch(log))


def _learns_from_scratch(log: Log) -> bool:
    """Its first loss is far above all those of its second half."""
    loss = log.numbers.series.get("loss")
    if not loss or len(loss.points) < _LOSSES_TO_BE_SURE:
        return False
    values = [point.value for point in loss.points]
    return values[0] > _FAR_ABOVE * max(values[len(values) // 2 :]) > 0


def _read_outline(source: Source, origin: int, run_begins: int) -> bytes:
    """The start of the job's text, the start of its last run, and its end."""
    read_to, parts = origin, []
    ranges = ((origin, origin + HEAD), (run_begins - _REACH, run_begins + HEAD), (source.size - _REACH, source.size))
    for start, end in ranges:
        if end > read_to:
            parts.append(source.read(max(start, read_to), end))
            read_to = end
    return b"".join(parts).lower()


def _count_recurs(lowered: bytes, lines: list[ProgressLine]) -> bool:
    """Has the same count run out before, with no new start since? Then it is that of epochs that nothing counts."""
    last = lines[-1]
    total = last.entry.total
    if not total or _counts_epochs(lines):
        return False
    if rank_of(last.entry.text):  # each rank may write all of its lines at once
        return False
    steps = [line.step or 0 for line in lines]
    return any(_turns_over(*pair, total) for pair in pairwise(steps)) or _turns_over_in_text(lowered, total)


def _counts_epochs(lines: list[ProgressLine]) -> bool:
    first, last = lines[0], lines[-1]
    return last.entry.epoch is not None or last.epoch != first.epoch or bool(last.epochs)


def _turns_over_in_text(lowered: bytes, total: int) -> bool:
    """The earlier counts may have been taken for other runs."""
    counts = list(re.finditer(_COUNT_OF % total, lowered))
    turns = [(full, low) for full, low in pairwise(counts) if _turns_over(int(full[1]), int(low[1]), total)]
    if not turns:
        return False
    full, low = turns[-1]
    return not _opens_again(lowered[: counts[0].start()], lowered[full.end() : low.start()])


def _turns_over(before: int, after: int, total: int) -> bool:
    return before >= _NEARLY_FULL * total and after <= total / 2


def _opens_again(opening: bytes, between: bytes) -> bool:
    """Is the job's first line printed again? Each text ends with the start of a step's line."""
    first = next(filter(None, map(text.shape, opening.splitlines()[:-1])), None)
    return first is not None and first in map(text.shape, between.splitlines()[:-1])


def _loop_is_unfinished(lowered: bytes, run: LatestRun) -> bool:
    """Does the last `Fold 2/5`, or the like, stop short of its total?"""
    last = run.progress_lines[-1] if run.progress_lines else None
    own_count = (last.step, last.entry.total) if last else None  # `Round 37/100` may stop early
    loops = [_counts_of(word, lowered) for word in _LOOPS] + [_folds(lowered), _hydra_jobs(lowered)]
    return any(counts and counts[-1] != own_count and _stops_short(counts) for counts in loops)


def _counts_of(word: bytes, lowered: bytes) -> list[tuple[int, int]]:
    matches = re.finditer(word + _COUNT_OF_TOTAL, lowered)
    whole_words = [found for found in matches if not lowered[found.start() - 1 : found.start()].isalpha()]
    return [(int(found[1]), int(found[2])) for found in whole_words]


def _folds(lowered: bytes) -> list[tuple[int, int]]:
    """Where the headings give no total, the settings may."""
    total = b"fold" in lowered and re.search(_NUMBER_OF_FOLDS, lowered)
    if not total:
        return []
    return [(int(count), int(total[1] or total[2])) for count in re.findall(_FOLD_HEADING, lowered)]


def _hydra_jobs(lowered: bytes) -> list[tuple[int, int]]:
    """Of its latest batch."""
    batches = list(re.finditer(_HYDRA_BATCH, lowered))
    if not batches:
        return []
    numbers = [int(number) for number in re.findall(_HYDRA_JOB, lowered[batches[-1].end() :])]
    return [(number - numbers[0], int(batches[-1][1])) for number in numbers]


def _stops_short(counts: list[tuple[int, int]]) -> bool:
    count, total = counts[-1]
    counts_from_zero = (0, total) in counts
    return count + counts_from_zero < total


def _study_goes_on(lowered: bytes) -> bool:
    """Optuna marks the end of each trial, but not that of the study. So the script must say something new after it."""
    trials = list(re.finditer(_TRIAL_END, lowered))
    if not trials:
        return False
    before, after = lowered[: trials[-1].end()], lowered[trials[-1].end() :]
    new_shapes = set(map(text.shape, after.splitlines())).difference(map(text.shape, before.splitlines()))
    says_more = any(shape.strip() and b"warn" not in shape for shape in new_shapes)
    return not says_more and not re.search(_FULL_STUDY_BAR, after)


def _starts_again(log: Log, source: Source, run: LatestRun) -> bool:
    """Does something begin after the end? What follows a bar may only have waited in a buffer, and so tells nothing."""
    if log.finish:
        end = log.finish.offset
    elif not run.progress_lines[-1].entry.bar:
        end = run.progress_lines[-1].offset
    else:
        return False
    _, _, after = source.read(end, end + _REACH).lower().partition(b"\n")
    return bool(re.search(_NEW_START, after))
