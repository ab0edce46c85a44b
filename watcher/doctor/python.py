"""Traps in Python. Only what is certain from the text is a finding."""

import ast
import re
import warnings
from collections.abc import Iterator

from watcher.doctor import removed, traps
from watcher.doctor.environment import Environment
from watcher.doctor.traps import Found, Trap

_TRL_CLASS = re.compile(r"(SFT|DPO|GRPO|KTO|ORPO|CPO|Reward|GKD|RLOO)(?:Config|Trainer)")
_GENERATING_METHODS = ("GRPO", "RLOO")
_TRAINERS = ("Trainer", "Seq2SeqTrainer")
_TRAINING_ARGUMENTS = ("TrainingArguments", "Seq2SeqTrainingArguments")
_LIBRARIES = ("transformers", "trl")


def find(text: str, environment: Environment) -> Iterator[Found]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        yield getattr(error, "lineno", None) or 1, traps.unparsable(getattr(error, "msg", "it is not Python"))
        return
    nodes = list(ast.walk(tree))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    logs_in = any(_name(call) in ("login", "notebook_login") for call in calls) or "HF_TOKEN" in text
    origins = _origins(nodes)
    yield from ((getattr(node, "lineno", 1), traps.CUDA_AMP) for node in nodes if _uses_cuda_amp(node))
    for call in calls:
        yield from _refused_arguments(call, _library_class(call, origins), environment, "unsloth" in text)
        yield from _push_traps(call, environment.has_token or logs_in)
        if _name(call).endswith("Trainer") and (line := _evaluates_without_data(call, nodes)):
            yield line, traps.NO_EVAL_DATASET


def _origins(nodes: list[ast.AST]) -> dict[str, str]:
    """What each name that the file imports or defines stands for, such as `transformers.Trainer`."""
    origins: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            origins |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            origins |= {alias.asname or alias.name: f"{module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.ClassDef) and _inherits_constructor(node):
            origins[node.name] = _full_name(node.bases[0], origins)
        elif isinstance(node, ast.ClassDef | ast.FunctionDef):
            origins[node.name] = f"__main__.{node.name}"
    return origins


def _inherits_constructor(node: ast.ClassDef) -> bool:
    has_own = any(isinstance(member, ast.FunctionDef) and member.name == "__init__" for member in node.body)
    return len(node.bases) == 1 and not has_own and not node.decorator_list  # @dataclass writes one


def _full_name(node: ast.expr, origins: dict[str, str]) -> str:
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    first = getattr(node, "id", "")
    return ".".join([origins.get(first, first), *attributes])


def _library_class(call: ast.Call, origins: dict[str, str]) -> str:
    """The name of what is called, unless it is known to be neither Transformers' nor TRL's."""
    *modules, name = _full_name(call.func, origins).split(".")
    if modules and modules[0] not in _LIBRARIES:
        return ""
    return name


def _refused_arguments(call: ast.Call, name: str, environment: Environment, patched: bool) -> Iterator[Found]:
    """`patched`: Unsloth gives the classes their old arguments back."""
    given = _keywords(call)
    for argument, found in _argument_traps(name, environment, patched).items():
        if argument in given:
            yield from ((given[argument].lineno, trap) for trap in found)


def _argument_traps(name: str, environment: Environment, patched: bool) -> dict[str, list[Trap]]:
    trl = None if patched else _TRL_CLASS.fullmatch(name)
    found = {}
    if name in _TRAINING_ARGUMENTS or (trl and name.endswith("Config")):
        found = {gone.argument: gone.traps(environment) for gone in removed.TRAINING_ARGUMENTS}
    if name in _TRAINERS and not patched:
        found["tokenizer"] = removed.TRAINER_TOKENIZER.traps(environment)
    if not trl:
        return found
    if name.endswith("Trainer"):
        found["tokenizer"] = removed.TRL_TOKENIZER.traps(environment)
    if trl[1] in _GENERATING_METHODS:
        return found | {length: [traps.no_such_length(name, length)] for length in ("max_seq_length", "max_length")}
    return found | {"max_seq_length": removed.MAX_SEQ_LENGTH.traps(environment)}


def _push_traps(call: ast.Call, has_token: bool) -> Iterator[Found]:
    given = _keywords(call)
    pushes = _name(call).endswith(("Config", "Arguments")) and _constant(given.get("push_to_hub")) is True
    if not pushes or None in given:
        return
    line = given["push_to_hub"].lineno
    if "hub_model_id" not in given and _is_local_name(given.get("output_dir") or _positional(call, 0)):
        yield line, traps.NO_MODEL_ID
    if not has_token and "hub_token" not in given:
        yield line, traps.NO_TOKEN


def _positional(call: ast.Call, position: int) -> ast.expr | None:
    return call.args[position] if position < len(call.args) else None


def _name(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def _keywords(call: ast.Call) -> dict[str | None, ast.expr]:
    """None is the key of a `**mapping`, which may hold anything."""
    return {keyword.arg: keyword.value for keyword in call.keywords}


def _constant(node: ast.expr | None) -> object:
    return node.value if isinstance(node, ast.Constant) else ...


def _is_local_name(output_dir: ast.expr | None) -> bool:
    """A computed name may be meant for the Hub."""
    return output_dir is None or isinstance(output_dir, ast.Constant)


def _uses_cuda_amp(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr == "amp" and ast.unparse(node) == "torch.cuda.amp"
    if isinstance(node, ast.ImportFrom):
        return any(f"{node.module}.{alias.name}.".startswith("torch.cuda.amp.") for alias in node.names)
    return isinstance(node, ast.Import) and any(alias.name.startswith("torch.cuda.amp") for alias in node.names)


def _evaluates_without_data(trainer: ast.Call, nodes: list[ast.AST]) -> int | None:
    """The line of the strategy, if the trainer's arguments can be traced to one that is on."""
    given = _keywords(trainer)
    if None in given or len(trainer.args) > 2 or _constant(given.get("eval_dataset", ast.Constant(None))) is not None:
        return None
    settings = given.get("args", _positional(trainer, 1))
    if isinstance(settings, ast.Name):
        assigned = [
            node
            for node in nodes
            if isinstance(node, ast.Assign)
            and node.lineno <= trainer.lineno
            and ast.unparse(node.targets[0]) in (settings.id, f"{settings.id}.eval_strategy")
        ]
        settings = max(assigned, key=lambda node: node.lineno).value if assigned else None
    if not isinstance(settings, ast.Call):
        return None
    strategy = _keywords(settings).get("eval_strategy") or _keywords(settings).get("evaluation_strategy")
    return strategy.lineno if strategy and _constant(strategy) in ("steps", "epoch") else None
