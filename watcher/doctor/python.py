"""Traps in Python. Only what is certain from the text is a finding."""

import ast
import re
import warnings
from collections.abc import Iterator

from watcher.doctor import traps
from watcher.doctor.traps import Found

_TRL = re.compile(r"(?:SFT|DPO|GRPO|KTO|ORPO|CPO|Reward|GKD|RLOO)(?:Config|Trainer)")


def find(text: str, has_token: bool) -> Iterator[Found]:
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
    for node in nodes:
        if _uses_cuda_amp(node):
            yield getattr(node, "lineno", 1), traps.CUDA_AMP
    for call in calls:
        given = _keywords(call)
        if _TRL.fullmatch(_name(call)) and "max_seq_length" in given and "unsloth" not in text:
            yield given["max_seq_length"].lineno, traps.MAX_SEQ_LENGTH
        if _name(call).endswith("Trainer") and (line := _evaluates_without_data(call, nodes)):
            yield line, traps.NO_EVAL_DATASET
        if (
            _name(call).endswith(("Config", "Arguments"))
            and _constant(given.get("push_to_hub")) is True
            and None not in given
        ):
            if "hub_model_id" not in given and _is_local_name(
                given.get("output_dir", call.args[0] if call.args else None)
            ):
                yield given["push_to_hub"].lineno, traps.NO_MODEL_ID
            if not (has_token or logs_in or "hub_token" in given):
                yield given["push_to_hub"].lineno, traps.NO_TOKEN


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
    settings = given.get("args", trainer.args[1] if len(trainer.args) > 1 else None)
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
