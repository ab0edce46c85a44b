"""Lists the log reader's regular expressions whose time grows faster than the length of a hostile line.

python benchmarks/patterns.py
"""

import ast
import importlib
import re
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
LOGS = ROOT / "watcher/observe/logs"
PATTERN_SYNTAX = ("(?", "\\d", "\\s", "\\w", "\\b")
RUNS = [
    *"aA1 .,-_/[](){}|'\"=:%#\\\t━█",
    *("1,", "1.", "1:", "1/", "1_", "111,", "a ", "a.", "aA", "a=", "a_", " 1", "[]", "()", '" '),
    *("1%|", "1% ", "[1", "(1"),
    *("loss ", "step 1 ", "epoch ", "text: '", "text: 'a' ", "File \"", "Warning: ", "early stop ", "\x1b[", "\x1b]"),
    *("training is ", " is", "/s, ", "│ a", "(a ", "(a pid=1", "100%|", "losses: {", "=a", "info "),
]  # fmt: skip
OPENINGS = ["", "step 1", "loss ", "epoch 1", "text: 'a", "1%", "alpha=1", "(a pid=1", "│ ", "epochs", "eta", "\x1b["]
SHORT, LONG = 512, 4096
WORTH_A_LOOK = 0.0002  # seconds, on the long line
SLOWER_THAN_LINEAR = 3 * LONG / SHORT
SLOWEST_LINES = 3  # so many are timed again at the greater length


def patterns_in(path):
    """Each pattern of a module: its place, its text, and whether it is only tried at the start of a line."""
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    tree = ast.parse(path.read_text())
    given = list(given_to_re(tree, vars(module)))
    yield from given
    yield from passed_to_functions(tree, vars(module), known=[pattern for _, pattern, _ in given])


def given_to_re(tree, names):
    for call in filter(is_call_of_re, ast.walk(tree)):
        try:
            pattern = eval(ast.unparse(call.args[0]), dict(names))
        except NameError:
            print(f"{names['__name__']}:{call.lineno} gets its pattern as it runs, so only constants were timed")
            continue
        yield call.lineno, pattern, call.func.attr.endswith("match")


def is_call_of_re(node):
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return False
    return ast.unparse(node.func.value) == "re" and node.func.attr != "escape"


def passed_to_functions(tree, names, known):
    """Constants that look like patterns, and reach `re` through some other function."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    arguments = {argument.id for call in calls for argument in call.args if isinstance(argument, ast.Name)}
    for name in sorted(arguments):
        if looks_like_pattern(names.get(name)) and names[name] not in known:
            yield name, names[name], False


def looks_like_pattern(value):
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    return isinstance(value, str) and any(syntax in value for syntax in PATTERN_SYNTAX)


def seconds(pattern, anchored, opening, run, length):
    line = opening + run * (length // len(run)) + "!x"
    if isinstance(pattern.pattern, bytes):
        line = line.encode()
    apply = pattern.fullmatch if anchored else pattern.findall
    began = time.process_time()
    apply(line)
    return time.process_time() - began


def report_if_slow(place, pattern, anchored):
    short = {(opening, run): seconds(pattern, anchored, opening, run, SHORT) for opening in OPENINGS for run in RUNS}
    for line in sorted(short, key=short.get)[-SLOWEST_LINES:]:
        long = seconds(pattern, anchored, *line, LONG)
        if long > WORTH_A_LOOK and long > SLOWER_THAN_LINEAR * short[line]:
            print(f"{place} takes {long * 1000:.1f} ms on {line}")


def main():
    timed = 0
    for path in sorted(LOGS.rglob("*.py")):
        for place, pattern, anchored in patterns_in(path):
            report_if_slow(f"{path.relative_to(LOGS)}:{place}", re.compile(pattern), anchored)
            timed += 1
    print(f"{timed} patterns were timed")


if __name__ == "__main__":
    main()
