"""Traps in Python. Only what is certain from the source is reported."""

import ast
import re
import warnings
from collections.abc import Iterator

from watcher.doctor import removed, traps
from watcher.doctor.environment import Environment
from watcher.doctor.traps import Trap, TrapAtLine

_TRL_CLASS = re.compile(r"(?P<method>SFT|DPO|GRPO|KTO|ORPO|CPO|Reward|GKD|RLOO)(?:Config|Trainer)")
_GENERATING_METHODS = ("GRPO", "RLOO")
_TRAINERS = ("Trainer", "Seq2SeqTrainer")
_TRAINING_ARGUMENTS = ("TrainingArguments", "Seq2SeqTrainingArguments")
_LIBRARIES = ("transformers", "trl")
_OUTPUT_DIR_POSITION = 0  # TrainingArguments(output_dir, …)
_ARGS_POSITION = 1  # Trainer(model, args, …)


def find(text: str, environment: Environment) -> Iterator[TrapAtLine]:
    tree = _parse(text)
    if not isinstance(tree, ast.AST):
        yield tree
        return
    nodes = list(ast.walk(tree))
    for node in filter(_uses_cuda_amp, nodes):
        yield getattr(node, "lineno", 1), traps.CUDA_AMP
    yield from _call_traps(nodes, text, environment)


def syntax_error(text: str) -> TrapAtLine | None:
    tree = _parse(text)
    return None if isinstance(tree, ast.AST) else tree


def _parse(text: str) -> ast.AST | TrapAtLine:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return getattr(error, "lineno", None) or 1, traps.unparsable(getattr(error, "msg", "it is not Python"))


def _call_traps(nodes: list[ast.AST], text: str, environment: Environment) -> Iterator[TrapAtLine]:
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    has_token = environment.has_token or _logs_in(calls, text)
    origins = _origins(nodes)
    for call in calls:
        yield from _refused_arguments(call, _library_class(call, origins), environment, patched="unsloth" in text)
        yield from _push_traps(call, has_token)
        yield from _evaluation_traps(call, nodes)


def _logs_in(calls: list[ast.Call], text: str) -> bool:
    return "HF_TOKEN" in text or any(_name(call) in ("login", "notebook_login") for call in calls)


def _origins(nodes: list[ast.AST]) -> dict[str, str]:
    """What each name that the file imports or defines stands for, such as `transformers.Trainer`."""
    origins: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            origins |= _imported_names(node)
        elif isinstance(node, ast.ClassDef) and _inherits_constructor(node):
            origins[node.name] = _full_name(node.bases[0], origins)
        elif isinstance(node, ast.ClassDef | ast.FunctionDef):
            origins[node.name] = f"__main__.{node.name}"
    return origins


def _imported_names(node: ast.Import | ast.ImportFrom) -> dict[str, str]:
    if isinstance(node, ast.Import):
        return {alias.asname: alias.name for alias in node.names if alias.asname}
    module = "." * node.level + (node.module or "")
    return {alias.asname or alias.name: f"{module}.{alias.name}" for alias in node.names}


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


def _refused_arguments(call: ast.Call, name: str, environment: Environment, patched: bool) -> Iterator[TrapAtLine]:
    """`patched`: Unsloth gives the classes their old arguments back."""
    given = _keywords(call)
    for argument, found in _argument_traps(name, environment, patched).items():
        if argument in given:
            yield from ((given[argument].lineno, trap) for trap in found)


def _argument_traps(name: str, environment: Environment, patched: bool) -> dict[str, list[Trap]]:
    """The traps of each argument that the class `name` may not take."""
    if name in _TRAINING_ARGUMENTS:
        return _training_argument_traps(environment)
    if patched:
        return {}
    if name in _TRAINERS:
        return {"tokenizer": removed.TRAINER_TOKENIZER.traps(environment)}
    if trl := _TRL_CLASS.fullmatch(name):
        return _trl_argument_traps(name, trl["method"], environment)
    return {}


def _training_argument_traps(environment: Environment) -> dict[str, list[Trap]]:
    return {gone.argument: gone.traps(environment) for gone in removed.TRAINING_ARGUMENTS}


def _trl_argument_traps(name: str, method: str, environment: Environment) -> dict[str, list[Trap]]:
    if name.endswith("Config"):
        found = _training_argument_traps(environment)
    else:
        found = {"tokenizer": removed.TRL_TOKENIZER.traps(environment)}
    if method in _GENERATING_METHODS:
        return found | {length: [traps.no_such_length(name, length)] for length in ("max_seq_length", "max_length")}
    return found | {"max_seq_length": removed.MAX_SEQ_LENGTH.traps(environment)}


def _push_traps(call: ast.Call, has_token: bool) -> Iterator[TrapAtLine]:
    given = _keywords(call)
    pushes = _name(call).endswith(("Config", "Arguments")) and _constant(given.get("push_to_hub")) is True
    if not pushes or None in given:
        return
    line = given["push_to_hub"].lineno
    if "hub_model_id" not in given and _is_local_name(
        given.get("output_dir") or _positional(call, _OUTPUT_DIR_POSITION)
    ):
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
    """The value of a literal, or `...` for anything else."""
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


def _evaluation_traps(call: ast.Call, nodes: list[ast.AST]) -> Iterator[TrapAtLine]:
    """A trainer without an eval_dataset, whose arguments turn evaluation on."""
    if not _name(call).endswith("Trainer") or _may_have_eval_dataset(call):
        return
    settings = _keywords(call).get("args", _positional(call, _ARGS_POSITION))
    if isinstance(settings, ast.Name):
        settings = _last_assigned(settings.id, call.lineno, nodes)
    if not isinstance(settings, ast.Call):
        return
    given = _keywords(settings)
    strategy = given.get("eval_strategy") or given.get("evaluation_strategy")
    if strategy and _constant(strategy) in ("steps", "epoch"):
        yield strategy.lineno, traps.NO_EVAL_DATASET


def _may_have_eval_dataset(trainer: ast.Call) -> bool:
    given = _keywords(trainer)
    if None in given or len(trainer.args) > _ARGS_POSITION + 1:
        return True
    return "eval_dataset" in given and _constant(given["eval_dataset"]) is not None


def _last_assigned(variable: str, line: int, nodes: list[ast.AST]) -> ast.expr | None:
    """The last value up to this line that was assigned to the variable, or to its `eval_strategy`."""
    targets = (variable, f"{variable}.eval_strategy")
    assignments = [node for node in nodes if isinstance(node, ast.Assign) and node.lineno <= line]
    matching = [node for node in assignments if ast.unparse(node.targets[0]) in targets]
    if not matching:
        return None
    return max(matching, key=lambda node: node.lineno).value
