"""Lists the log reader's regular expressions whose time grows faster than the length of a hostile line.

python benchmarks/patterns.py
"""

import ast
import importlib
import re
import time
from pathlib import Path

from watcher.observe.logs.numbers import progress

LOGS = Path(__file__).parents[1] / "watcher/observe/logs"
RUNS = [
    *"aA1 .,-_/[](){}|'\"=:%#\\\t━█",
    *("1,", "1.", "1:", "1/", "1_", "111,", "a ", "a.", "aA", "a=", "a_", " 1", "[]", "()", '" '),
    *("1%|", "1% ", "[1", "(1"),
    *("loss ", "step 1 ", "epoch ", "text: '", "text: 'a' ", "File \"", "Warning: ", "early stop ", "\x1b[", "\x1b]"),
    *("training is ", " is", "/s, ", "│ a", "(a ", "(a pid=1", "100%|", "losses: {", "=a", "info "),
]  # fmt: skip
OPENINGS = ["", "step 1", "loss ", "epoch 1", "text: 'a", "1%", "alpha=1", "(a pid=1", "│ ", "epochs", "eta", "\x1b["]
SHORT, LONG = 512, 4096
WORTH_A_LOOK = 0.0002  # seconds, on the short line
LINEAR = 3 * LONG / SHORT


def patterns():
    """Each pattern that is given to `re`, and whether it is only tried at the start of a text."""
    for name in ("_DECLARED_STEPS", "_DECLARED_EPOCHS"):
        yield name, re.compile(getattr(progress, name)), False
    for path in sorted(LOGS.rglob("*.py")):
        names = vars(importlib.import_module(".".join(path.relative_to(LOGS.parents[2]).with_suffix("").parts)))
        for call in ast.walk(ast.parse(path.read_text())):
            if isinstance(call, ast.Call) and ast.unparse(call.func).startswith("re.") and call.args:
                try:
                    pattern = eval(ast.unparse(call.args[0]), dict(names))
                except NameError:
                    print(f"{path.name}:{call.lineno} is built as it runs, and was not timed")
                    continue
                yield f"{path.name}:{call.lineno}", re.compile(pattern), call.func.attr.endswith("match")


def seconds(pattern, anchored, opening, run, length):
    line = opening + run * (length // len(run)) + "!x"
    line = line.encode() if isinstance(pattern.pattern, bytes) else line
    began = time.process_time()
    pattern.fullmatch(line) if anchored else pattern.findall(line)
    return time.process_time() - began


def main():
    for place, pattern, anchored in patterns():
        times = {
            (opening, run): seconds(pattern, anchored, opening, run, SHORT) for opening in OPENINGS for run in RUNS
        }
        for line in sorted(times, key=times.get)[-3:]:
            long = seconds(pattern, anchored, *line, LONG)
            if long > WORTH_A_LOOK and long > LINEAR * times[line]:
                print(f"{place} takes {long * 1000:.1f} ms on {line}")


if __name__ == "__main__":
    main()
