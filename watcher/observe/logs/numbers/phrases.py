"""What a line's wording shows it to be: a setting, a generated sample, an evaluation, or news of a NaN.

A pattern is tried only where the line holds one of its cues, so most logs never pay for compiling it.
"""

import re
from collections.abc import Iterable

from watcher.observe.logs.numbers.labels import PROSE, has_cue, word_set

_CODE_OR_RESUME = (
    r"(?:namespace|config|arguments|args|mixup|options)\(|loss\(\w+="  # Namespace(alpha=3), or FocalLoss(gamma=2)
    r"|^\s*(?:def|return|print\(|import|if) |^\s*self\."  # self.alpha = 3
    r"|\b(?:starting|resuming|resumed|loaded|restored) (?:from|at|checkpoint)"  # Resuming from step 500, loss 0.4
)
_CODE_OR_RESUME_CUES = ("(", "def ", "return ", "self.", "import ", "if ", "start", "resum", "load", "restor")
_SETTINGS = (
    r"\b(?:config|configuration|cfg|args|arguments|options|settings|(?:hyper|h)-?param\w*)\W{0,2}[:={]"  # config: {
    r"|\s--[a-z]\w+[ =]"  # python train.py --alpha 3
    r"|^# "  # a comment
)
_SETTINGS_CUES = ("config", "cfg", "arg", "option", "setting", "param", " --", "# ")
_SETTING_NAMES = word_set("batch_size epochs num_epochs seed weight_decay max_steps r rank dropout")
_SETTING_WITHIN = 200  # characters from the start of the line

_GENERATED = (
    r"(?i)\b(?:samples?|prompts?|completions?|generat\w+|responses?|answer|question|text|output|predictions?|"
    r"""content|assistant|user)(?: #?\d+| text)?['"\]]?(?:\s?[:=>]\s*|(?<=\])\s)"""
    r"""(?:(["'])(?=[^\d.-]).*?(?:(?<!\\)\1(?=\s*(?:[,}|]|$))|$)"""  # "completion": "the loss is 9", up to its quote
    r"|(?<=\s)(?=[^\W\d]|<).*)"  # Sample 3: the loss is 9, up to the end of the line
)
_GENERATED_CUES = word_set(
    "sample prompt complet generat respon answer question text output predict content assistant user"
)

_NAN_ANNOUNCEMENT = (
    r"(?:nan|non-finite|invalid|infinite) (?:or inf\w* )?loss(?: value)?"  # NaN loss detected
    r"(?: (?:was |is )?(?:detect|encounter|found|at |during)|!"
    r"|, (?:terminat|ending|stop|skip))"  # Invalid loss, terminating training
    r"|(?<!best.)loss (?:is|is is|became|becomes|has become|went) (?:nan|inf|not finite|non-finite)"  # Loss is nan
    r"|(?:detected|encountered) (?:a )?(?:nan|non-finite) (?:in )?loss|found nan in local forward loss"
    r"|nan (?:detected|encountered|found) in (?:the )?loss|number of nan iterations: +[1-9]"
)
_NAN_ANNOUNCEMENT_CUES = ("nan", "fini", "invalid", "is inf")
_HEDGES = word_set("if when whether no check checking will may might can could avoid")  # will stop if loss is nan
_MOST_PROSE_IN_ANNOUNCEMENT = 2  # words

_EVALUATION_SPLIT = r"""\b(?:split|mode|phase|stage|set)['"]? ?[:=] ?['"]?(?:val|eval|test|dev)"""  # "split": "val"
_EVALUATION_SPLIT_CUES = ("split", "mode", "phase", "stage", "set")
_IMAGENET_SUMMARY = ("* acc", "* prec")  # * Acc@1 76.1 Acc@5 92.9 loss 0.96

# Training loss (for one batch) at step 5: 0.5
_COUNTER_BEFORE_VALUE = (
    r"(?i)(?P<name>(?:(?<![a-z])[a-z]+ )?(?:loss|cost))(?: \([\w ]{1,20}\))?"
    r"(?: (?:at|after|for|in|on|of|per|over)(?P<about>(?: \w{1,12}){0,4}?))? "
    r"(?P<counter>(?:step|epoch|iteration|iter|(?:mini-?)?batch)(?:e?s)?(?: {1,2}#?[\d,/]{1,20})?)"
    r" {0,2}(?::|=| is| was)"
    r"(?(about)|(?<![a-z]:)(?<![a-z]=))"  # with no `at` or the like, it takes a count: loss epoch 5: 0.5
)
_COUNTER_CUES = ("step", "epoch", "iter", "batch")
# One name for two values: `train/val loss: 0.5/0.7`, `loss (train/val): 0.5 / 0.7` and `Loss: train 0.5, val 0.7`.
_SPLIT = r"(?P<split>val\w{0,7}|test|dev)"
_FIRST = r"(?P<first>[\w.+-]{1,30})"
_TWO_VALUES = rf"[:= ]{{1,3}}{_FIRST} ?/ ?(?=[\dn])"
_SHARED_NAMES = (
    rf"(?i)train ?/ ?{_SPLIT} (?P<name>\w{{1,12}}){_TWO_VALUES}",
    rf"(?i)\b(?P<name>\w{{1,12}}) ?[(\[]train ?/ ?{_SPLIT}[)\]]{_TWO_VALUES}",
    rf"(?i)\b(?P<name>loss|acc|accuracy):? train[:= ]{{1,3}}{_FIRST}[,;| ]{{1,3}}{_SPLIT}[:= ]{{1,3}}",
)
_SHARED_NAME_CUES = ("train/", "train /", ": train", "loss train")
# As in `Train loss 120 0.5`, `loss per token: 0.5` and `loss on train set 0.5`
_BETWEEN_LOSS_AND_VALUE = (
    r"(?i)(?<=loss) (?:\d{1,9}|per (?:sample|example|token|word)|on (?:the )?train\w* (?:set|data))"
    r"(?: ?[:=]| is)?(?= +(?:-?\d+\.\d|nan))"
)
_FIRST_WORDS_BETWEEN = ("per", "on")
# step 5: 0.5 loss, 0.9 val loss
_VALUE_BEFORE_LOSS = r"(?i)(?<=[:,|] )(-?\d+\.\d+|nan) ((?:(?:train|val|test|avg)\w{0,7}[ _])?loss)(?=,| \||$)"
_DARKNET = r"^ *(\d+): (\S+), (\S+) avg(?: loss)?, "  # 25: 1.00, 1.04 avg loss, 0.001 rate
_ESPNET = r"(\d+)epoch:train:\d+-(\d+)batch:"  # 2epoch:train:101-200batch: loss=9.1
_INDEXED_LOSS = r"(?i)(?<=loss)\[\d{1,9}\](?= ?[:=])"  # Loss[120] = 0.5
_BRACKETED_NAME = r"(?i)\[(loss)\](?= +(?:nan|inf|-?\d+\.\d))"  # [Loss] 0.5
_DICT_OF_LOSSES = r"""(?i)loss(?:es|_dict)?['"]?[:=] ?\{[^{}]{1,2000}\}"""  # losses: {'recon': 0.5, 'kl': 0.1}
# All that stands before the value in TensorFlow's and Paddle's tensors: <tf.Tensor: shape=(), dtype=float32, numpy=0.5>
_TENSOR_DETAILS = r"(?:<tf\.Tensor: |Tensor\()shape=.{0,120}?(?:numpy=|stop_gradient=\w+, *)"
_END_OF_KEY = r"""(?<!loss)(?=['"]:)"""  # just after the kl of 'kl': 0.1


def plain(text: str) -> str:
    """The line without generated text, and with each name next to its value."""
    lowered = text.lower()
    if has_cue(lowered, _GENERATED_CUES):
        text = re.sub(_GENERATED, "", text)
    if has_cue(lowered, _SHARED_NAME_CUES):
        text = _with_shared_names_spelt_out(text)
    text = _without_dialects(text, lowered)
    text = _with_value_next_to_loss(text, lowered)
    if "{" in text[1:] and "loss" in lowered:
        text = re.sub(_DICT_OF_LOSSES, _with_loss_in_keys, text).replace("={", "= {")
    return text


def _with_value_next_to_loss(text: str, lowered: str) -> str:
    after_name = lowered.partition("loss ")[2] or lowered.partition("cost ")[2]
    if after_name:
        text = text.replace(" so far", "")
    if has_cue(after_name, _COUNTER_CUES):
        text = re.sub(_COUNTER_BEFORE_VALUE, r"\g<about> | \g<counter> | \g<name>:", text)
    first_word = after_name.partition(" ")[0].rstrip(":")
    if first_word.isdecimal() or first_word in _FIRST_WORDS_BETWEEN:
        text = re.sub(_BETWEEN_LOSS_AND_VALUE, ":", text)
    if lowered.endswith("loss") or has_cue(lowered, ("loss,", " loss | ")):
        text = re.sub(_VALUE_BEFORE_LOSS, r"\2: \1", text)
    return text


def _without_dialects(text: str, lowered: str) -> str:
    if "shape=" in lowered:
        text = re.sub(_TENSOR_DETAILS, "", text)
    if has_cue(lowered, (" avg, ", " avg loss, ")):
        text = re.sub(_DARKNET, r"iteration \1 | loss: \2 | avg loss: \3 | ", text)
    if "epoch:train:" in lowered:
        text = re.sub(_ESPNET, r"| epoch \1 | batch \2 |", text)
    if "[loss] " in lowered:
        text = re.sub(_BRACKETED_NAME, r"\1:", text)
    if "loss[" in lowered:
        text = re.sub(_INDEXED_LOSS, "", text)
    if "np.nan" in text and " = " not in text:  # which would be source code
        text = text.replace("np.nan", "nan")
    if "'s " in lowered:  # LightGBM: training's l2: 0.5
        text = text.replace("training's ", "train_").replace("train's ", "train_")
    return text


def _with_shared_names_spelt_out(text: str) -> str:
    for pattern in _SHARED_NAMES:
        text = re.sub(pattern, r"train \g<name>: \g<first> | \g<split> \g<name>: ", text)
    return text


def _with_loss_in_keys(losses: re.Match[str]) -> str:
    return re.sub(_END_OF_KEY, "_loss", losses[0])


def is_setting(lowered: str, names: list[str], has_counted_loss: bool) -> bool:
    """Does the line show settings or code? Settings never have a loss beside a step or an epoch."""
    start = lowered[:_SETTING_WITHIN]
    if _matches(start, _CODE_OR_RESUME_CUES, _CODE_OR_RESUME):
        return True
    if has_counted_loss:
        return False
    if _names_settings(names):
        return "step" not in names
    return _matches(start, _SETTINGS_CUES, _SETTINGS)


def _names_settings(names: list[str]) -> bool:
    """It takes two usual settings, or one beside an alpha: `r=16, alpha=32`."""
    settings = [name for name in names if name in _SETTING_NAMES]
    if "alpha" in names:
        return bool(settings)
    return len(settings) > 1


def announces_nan(lowered: str) -> bool:
    """`Loss is nan, stopping training` says the same as `loss=nan`."""
    if not _matches(lowered, _NAN_ANNOUNCEMENT_CUES, _NAN_ANNOUNCEMENT):
        return False
    words = set(lowered.split())
    return _HEDGES.isdisjoint(words) and len(words & PROSE) <= _MOST_PROSE_IN_ANNOUNCEMENT


def names_evaluation(lowered: str) -> bool:
    """Does the line say that all of its numbers are from an evaluation?"""
    if lowered.lstrip().startswith(_IMAGENET_SUMMARY):
        return True
    return _matches(lowered, _EVALUATION_SPLIT_CUES, _EVALUATION_SPLIT)


def _matches(text: str, cues: Iterable[str], pattern: str) -> bool:
    return has_cue(text, cues) and bool(re.search(pattern, text))
