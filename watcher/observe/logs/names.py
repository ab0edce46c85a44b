"""What a job's log calls its metrics, and the words by which their lines are found."""

from watcher.jobfile.schema import Job
from watcher.observe.logs.numbers.entries import Vocabulary

_ALWAYS_READ = ("loss", "alpha")


def vocabulary_of(job: Job) -> Vocabulary:
    others = [name for name in (*job.curves, *job.thresholds.metrics) if name not in _ALWAYS_READ]
    return Vocabulary(job.names.loss, job.names.alpha, tuple(dict.fromkeys(others)))


def loss_word(vocabulary: Vocabulary) -> bytes:
    return _longest_word(vocabulary.loss or "loss")


def metric_words(vocabulary: Vocabulary) -> list[bytes]:
    """For all metrics but the loss."""
    names = [vocabulary.alpha] if vocabulary.alpha else ["alpha", "α"]
    return [_longest_word(name) for name in (*names, *vocabulary.others)]


def _longest_word(name: str) -> bytes:
    """The log may join a name's words in another way: `train/mean_reward` or `train mean reward`."""
    words = name.lower().replace("_", " ").replace("/", " ").split()
    return max(words or [name], key=len).encode()
