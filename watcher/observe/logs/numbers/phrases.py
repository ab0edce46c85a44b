"""What a line's words show it to be, whatever its numbers: a setting, a generated sample, or news of a NaN.

Each pattern is tried, and so compiled, only where the line holds one of its cues.
"""

import re

from watcher.observe.logs.numbers.labels import PROSE, word_set

_CODE = (
    r"(?:namespace|config|arguments|args|mixup|options)\(|loss\(\w+=|^\s*(?:def|return|print\(|import|if) |^\s*self\."
    r"|\b(?:starting|resuming|resumed|loaded|restored) (?:from|at|checkpoint)"
)
_CODE_CUES = ("(", "def ", "return ", "self.", "import ", "if ", "start", "resum", "load", "restor")
_DUMP = (
    r"\b(?:config|configuration|cfg|args|arguments|options|settings|(?:hyper|h)-?param\w*)\W{0,2}[:={]"
    r"|\s--[a-z]\w+[ =]|^# "
)
_DUMP_CUES = ("config", "cfg", "arg", "option", "setting", "param", " --", "# ")
_SETTING_NAMES = word_set("batch_size epochs num_epochs seed weight_decay max_steps r rank dropout")

_GENERATED = (
    r"(?i)\b(?:samples?|prompts?|completions?|generat\w+|responses?|answer|question|text|output|predictions?|"
    r"""content|assistant|user)(?: #?\d+| text)?['"\]]?(?:\s?[:=>]\s*|(?<=\])\s)"""
    r"""(?:(["'])(?=[^\d.-]).*?(?:(?<!\\)\1(?=\s*(?:[,}|]|$))|$)|(?<=\s)(?=[^\W\d]|<).*)"""
)
_GENERATED_CUES = word_set(
    "sample prompt complet generat respon answer question text output predict content assistant user"
)

_ANNOUNCED = (
    r"(?:nan|non-finite|invalid|infinite) (?:or inf\w* )?loss(?: value)?"
    r"(?: (?:was |is )?(?:detect|encounter|found|at |during)|, terminat|!)"
    r"|loss (?:is|became|becomes|has become|went) (?:nan|inf|not finite|non-finite)"
    r"|(?:detected|encountered) (?:a )?(?:nan|non-finite) (?:in )?loss|found nan in local forward loss"
    r"|nan (?:detected|encountered|found) in (?:the )?loss|number of nan iterations: +[1-9]"
)
_HEDGES = word_set("if when whether no check checking will may might can could avoid")

_COUNTER_INSIDE = (
    r"(?i)((?:(?<![a-z])[a-z]+ )?(?:loss|cost))(?: \([\w ]{1,20}\))? (?:at|after|for|in|on|of) (?:this |the )?"
    r"((?:step|epoch|iteration|iter|batch)(?: #?[\d,/]{1,20})?) ?(?::|=| is| was)"
)
_DICT_OF_LOSSES = r"""(?i)loss(?:es|_dict)?['"]?[:=] ?\{[^{}]{1,2000}\}"""


def plain(text: str) -> str:
    """Without generated text, and with each name next to its value."""
    lowered = text.lower()
    if any(cue in lowered for cue in _GENERATED_CUES):
        text = re.sub(_GENERATED, "", text)
    if "loss " in lowered or "cost " in lowered:
        text = re.sub(_COUNTER_INSIDE, r"\2 | \1:", text)
    if "{" in text[1:] and "loss" in lowered:
        text = re.sub(_DICT_OF_LOSSES, lambda found: re.sub(r"""(?<!loss)(?=['"]:)""", "_loss", found[0]), text)
    return text


def is_setting(lowered: str, names: list[str], counted_loss: bool) -> bool:
    """`counted_loss`: the line has a loss beside a step or an epoch, which no dump of settings has."""
    start = lowered[:200]
    if any(cue in start for cue in _CODE_CUES) and re.search(_CODE, start):
        return True
    if counted_loss:
        return False
    if sum(name in _SETTING_NAMES for name in names) > ("alpha" not in names):
        return "step" not in names
    return any(cue in start for cue in _DUMP_CUES) and bool(re.search(_DUMP, start))


def announces_nan(lowered: str) -> bool:
    """`Loss is nan, stopping training` says the same as `loss=nan`."""
    if not any(cue in lowered for cue in ("nan", "fini", "invalid", "is inf")) or not re.search(_ANNOUNCED, lowered):
        return False
    words = set(lowered.split())
    return _HEDGES.isdisjoint(words) and len(words & PROSE) < 3


def names_evaluation(lowered: str) -> bool:
    """`"split": "val"`, wherever on the line it stands."""
    if lowered.lstrip().startswith(("* acc", "* prec")):  # how ImageNet scripts sum one up
        return True
    pattern = r"""\b(?:split|mode|phase|stage|set)['"]? ?[:=] ?['"]?(?:val|eval|test|dev)"""
    return any(cue in lowered for cue in ("split", "mode", "phase", "stage", "set")) and bool(
        re.search(pattern, lowered)
    )
