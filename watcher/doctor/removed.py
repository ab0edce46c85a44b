"""Arguments that Transformers and TRL have removed."""

from msgspec import Struct

from watcher.doctor.environment import Environment, Version
from watcher.doctor.traps import Trap

_NAMES = {"transformers": "Transformers", "trl": "TRL"}


class Removed(Struct, frozen=True):
    library: str
    argument: str
    gone_in: Version  # this release and all later ones lack it
    fix: str
    # Its replacement works in old releases too, so it is worth changing even if the library is not installed here.
    safe_to_change: bool = False

    def traps(self, environment: Environment) -> list[Trap]:
        installed = environment.versions.get(self.library)
        is_gone = installed >= self.gone_in if installed else self.safe_to_change
        if not is_gone:
            return []
        return [Trap("critical", f"{_NAMES[self.library]} no longer takes {self.argument}", self.fix)]


EVALUATION_STRATEGY = Removed("transformers", "evaluation_strategy", (4, 51), "write eval_strategy", True)
TRAINER_TOKENIZER = Removed("transformers", "tokenizer=", (5, 0), "write processing_class=", True)
TRL_TOKENIZER = Removed("trl", "tokenizer=", (0, 16), "write processing_class=", True)
MAX_SEQ_LENGTH = Removed("trl", "max_seq_length", (0, 20), "write max_length, in the trainer's config", True)

TRAINING_ARGUMENTS = (
    EVALUATION_STRATEGY,
    Removed("transformers", "overwrite_output_dir", (5, 0), "leave it out"),
    Removed("transformers", "save_safetensors", (5, 0), "leave it out"),
    Removed("transformers", "no_cuda", (5, 0), "write use_cpu"),
    Removed("transformers", "group_by_length", (5, 2), 'write train_sampling_strategy="group_by_length"'),
    Removed("transformers", "logging_dir", (5, 20), "leave it out"),
    Removed("transformers", "warmup_ratio", (5, 20), "give the same fraction as warmup_steps"),
)
