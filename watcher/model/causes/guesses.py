"""The likely cause of a library's error that no entry knows, from its words or from where it was raised."""

import re

from msgspec import Struct
from msgspec.structs import replace

from watcher.model.causes import EXCEPTION, NAMED_BY_THE_ERROR, Cause, Tips
from watcher.model.causes.common import AGAINST_NAN, OTHER_RELEASES

_LONGEST_TEXT = 1000
_FRAME = r"\.py in \S+$"  # torch/serialization.py in load


class Guess(Struct, frozen=True):
    id: str
    words: str  # a pattern for the error's line, in lower case
    place: str  # a pattern for its last frame
    advice: Tips


_NOWHERE = "(?!)"
_IF_THAT_IS_RIGHT = "if that is right, try another release of the library: the one that the script pins, or the newest"

_GUESSES = (
    Guess(
        "exception",
        # TypeError: log() takes 1 positional argument but 2 were given
        r"^nameerror|positional argument but|object is not callable|can't instantiate abstract class",
        _NOWHERE,
        (*OTHER_RELEASES, "if they fit, check the settings and the objects that it was given"),
    ),
    Guess(
        "numerical",
        # ValueError: cost matrix contains NaN
        r"^floatingpointerror|\b(?:is|are|contains?|found|got|has|became) (?:a |an )?(?:nans?|non-?finite)\b"
        r"|\bnans? (?:values?|detected|found|encountered|in)\b|\bloss (?:is not finite|= nan)",
        r"/loss_scaler\.py| in \w*_nan(?:_|$)",
        AGAINST_NAN,
    ),
    Guess(
        "import_error",
        # ValueError: this optimizer requires torchao>=0.4
        r"\b(?:requires?|needs?) `?[a-z][\w-]+`? ?[>=]= ?\d+\.\d|\b(?:is not|isn't|must be|to be) installed"
        r"|pip install|\b(?:incompatible|unsupported) (?:\w+ )?version|\bversion (?:mismatch|is too old)",
        r"/(?:import_utils|versions|cpp_extension)\.py in (?!__getattr__)|/op_builder/|triton/backends/",
        ("install the release that the error asks for, in the environment that the job runs in", *OTHER_RELEASES),
    ),
    Guess(
        "gpu_error",
        # RuntimeError: cuSOLVER error: internal
        r"\b(?:cuda|cudnn|cublas|cusolver|cusparse|cufft|nvml|xpu)[ _](?:error|failure|status|driver)",
        r"torch/(?:cuda|xpu)/__init__\.py|/xla_bridge\.py|torch_npu/npu/",
        ("see that the job can use the device, and that the driver fits this build of the framework",),
    ),
    Guess(
        "distributed",
        # RuntimeError: the process group is not ready
        r"^torch\.distributed\.dist|process ?group|\brendezvous|\b(?:nccl|gloo|mpi)[ _](?:error|failure|abort)",
        r"/(?:distributed_c10d|rendezvous|_src/distributed)\.py|/rendezvous/",
        (
            "see that every rank starts with the same settings, and that their number fits the launcher's",
            "try it on one GPU, which often shows a plainer error",
        ),
    ),
    Guess(
        "hub",
        _NOWHERE,
        r"huggingface_hub/(?:hf_api|file_download|_snapshot_download|utils/_http)\.py",
        ("check the repository's name, the token, and that this machine reaches the Hub",),
    ),
    Guess(
        "checkpoint",
        # RuntimeError: missing key in checkpoint
        r"\b(?:load(?:ing)?|read(?:ing)?|restor(?:e|ing)|resum(?:e|ing)|key|valid)\b.{0,30}\b(?:checkpoint|state.dict)\b",
        r"(?:/serialization\.py|safetensors/\w+\.py|(?:distributed/checkpoint|dist_checkpointing)/\S+) in _?load"
        r"|/state_dict\w*\.py",
        (
            "see that the checkpoint is whole, and that it was saved from this model with these settings and releases",
            "try the checkpoint before it, or load only its weights",
        ),
    ),
    Guess(
        "bad_argument",
        # ValueError: 'adamw8' is not a valid OptimizerNames
        r"must be one of|invalid choice|is not a valid \w+(?:names|type|strategy)\b"
        r"|\b(?:unknown|unrecognized|invalid|unsupported) (?:argument|option|optimizer|scheduler|config)",
        r"(?:_args|/arguments|argparser?|/hparams/\w+)\.py| in _?(?:validate|verify|check)_\w*(?:args|config)$"
        r"|config\w*\.py in __post_init__",
        (
            *NAMED_BY_THE_ERROR,
            "a setting was refused: correct it, or turn off the one that it conflicts with",
            _IF_THAT_IS_RIGHT,
        ),
    ),
    Guess(
        "dataset",
        # ValueError: the dataset has no column 'text'
        r"\b(?:dataset|annotations?|samples?)\b.{0,40}\b(?:empty|missing|invalid|corrupt\w*|columns?|format)\b",
        r"(?:^|/)(?:datasets|pyarrow|pil|pycocotools|soundfile|decord)/|(?:collat\w+|data(?:set)?_utils|datasets?)\.py"
        r"|(?:llamafactory|ultralytics|fairseq|detectron2)/data/",
        (
            *NAMED_BY_THE_ERROR,
            "print a few rows of the data, and compare their columns and types with the format that is expected",
            _IF_THAT_IS_RIGHT,
        ),
    ),
)


def guess_cause(line: str, frames: list[str]) -> Cause:
    """What the error says counts for more than where it arose."""
    words, place = line[:_LONGEST_TEXT].lower(), _last_frame(frames)
    fitting = [guess for guess in _GUESSES if re.search(guess.words, words)]
    fitting += [guess for guess in _GUESSES if re.search(guess.place, place)]
    if not fitting:
        return EXCEPTION
    return replace(EXCEPTION, id=fitting[0].id, advice=fitting[0].advice)


def _last_frame(frames: list[str]) -> str:
    """Quoted code stands between the frames."""
    plain = (frame[-_LONGEST_TEXT:].lower().replace("\\", "/") for frame in reversed(frames))
    return next((frame for frame in plain if re.search(_FRAME, frame)), "")
