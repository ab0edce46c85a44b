"""How much the silence of a container's log says. Pure.

An engine passes on only whole lines, and a progress bar is none. So a healthy job may be silent for hundreds of steps,
and only its GPUs can tell that from a hang.
"""

from watcher.judge.context import RuleContext
from watcher.model.runner import Output

SHOW_IT = "to see each step, set PYTHONUNBUFFERED=1 and TQDM_POSITION=-1 in the job"

_LINES_IN_A_BUFFER = 400  # 20 KiB of short frames
_SAMPLES = 3
_PATIENCE_WHILE_BUSY = 4  # ranks that wait for each other keep their GPUs busy too, so it has an end


def output_of(context: RuleContext) -> Output | None:
    """If that is all there is to go by. A tracker's files are not held back."""
    output, tracker = context.snapshot.fetched, context.snapshot.tracker
    return output if output and output.is_held_back and not (tracker and tracker.modified) else None


def is_idle(context: RuleContext) -> bool:
    """Have the job's GPUs done nothing at the last checks since it moved?"""
    loads = _loads(context)
    return bool(loads) and not any(loads)


def patience(context: RuleContext, output: Output, limit: float, line_gap: float) -> float:
    """For how long it may be silent. `limit` is for a log that is not held back."""
    if is_idle(context) and len(_loads(context)) == _SAMPLES:
        return limit
    if any(_loads(context)):
        limit *= _PATIENCE_WHILE_BUSY
    comes_in_bursts = output.transcript and output.transcript.comes_in_bursts
    return max(limit, _LINES_IN_A_BUFFER * line_gap) if comes_in_bursts else limit


def _loads(context: RuleContext) -> list[int]:
    """A card that holds nothing is not in use."""
    since = context.history.moved_at or 0
    samples = [sample for sample in context.history.samples[-_SAMPLES:] if sample.at > since and sample.vram]
    return [sample.gpu_load for sample in samples if sample.gpu_load is not None]
