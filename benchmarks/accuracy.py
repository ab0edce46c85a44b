"""Measures how often `watcher check` is right about labelled logs.

    python benchmarks/accuracy.py LABELS [FOLDER]

LABELS has one JSON object a line, and FOLDER, by default its own, has ID.log for each. A log that is missing is left
out. docs/limits.md explains the labels.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

WATCHER = str(Path(sys.executable).with_name("watcher"))
CUTS = (20, 40, 60, 80)  # percent
STILL_FOR = 90  # seconds
JOBS_IN_A_CHECK = 25
TOLERANCE = 1e-3
FAULTS = {"nan": {"nan"}, "alpha": {"alpha"}, "diverged": {"diverged", "nan"}, "not_learning": {"not_learning", "nan"}}
MACHINE_ASIDE = "gpus: []\nmute: [disk, ram]\ntracker: off\n"

Json = dict[str, Any]
Marks = Iterator[tuple[str, bool]]


class Case(NamedTuple):
    name: str
    text: bytes
    alive: bool
    label: Json  # of a cut, only its outcome


def cases_of(label: Json, text: bytes) -> Iterator[Case]:
    is_over = label["outcome"] in ("finished", "failed", "gone") or label.get("ended", False)
    yield Case(label["id"], text, not is_over, label)
    if label["outcome"] not in ("running", "finished") or "runs" in label:
        return
    for percent in sorted(set(CUTS) - set(label.get("skip_cuts", []))):
        lines = text[: len(text) * percent // 100].splitlines(keepends=True)
        start = b"".join(line for line in lines if line.endswith((b"\n", b"\r")))
        yield Case(f"{label['id']}-{percent}-live", start, True, {"outcome": "running"})
        yield Case(f"{label['id']}-{percent}-dead", start, False, {"outcome": "cut short"})


def stage(case: Case, folder: Path, stack: ExitStack) -> None:
    """Puts the log beside a real process that writes it, or has ended."""
    log = folder / f"{case.name}.log"
    with log.open("wb") as output:
        process = stack.enter_context(subprocess.Popen(["sleep", "3600"], stdout=output, cwd=folder))
        stack.callback(process.kill)
        output.write(case.text)
    if not case.alive:
        process.kill()
        process.wait()
    elif "id" not in case.label:
        os.utime(log, (time.time() - STILL_FOR,) * 2)
    job = f"pid: {process.pid}\nlog: {log.name}\n{MACHINE_ASIDE}"
    if "exit_code" in case.label:
        log.with_suffix(".exit").write_text(str(case.label["exit_code"]))
        job += f"exit_file: {case.name}.exit\n"
    log.with_suffix(".yaml").write_text(job)


def check(cases: list[Case]) -> Iterator[tuple[Case, Json]]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        for case in cases:
            stage(case, Path(folder), stack)
        command = [WATCHER, "check", folder, "--json", "--notify", "never"]
        done = subprocess.run(command, env={**os.environ, "XDG_CONFIG_HOME": folder}, stdout=subprocess.PIPE)
    reports = {report["job"]: report for report in map(json.loads, done.stdout.splitlines())}
    return ((case, reports[case.name]) for case in cases)


def verdict_marks(label: Json, report: Json) -> Marks:
    outcome, state = label["outcome"], report["state"]
    causes = {alert["rule"]: alert["cause"] for alert in report["alerts"]}
    if outcome == "running":
        yield "Quiet when healthy", state == "running" and not causes
    elif outcome == "cut short":
        yield "No false finish", state in ("gone", "failed")
    elif outcome == "finished":
        is_finish = state == "finished" and (not causes or "runs" in label)
        yield "Finish recognised", is_finish or (state == "gone" and label.get("end_unmarked", False))
    elif outcome in FAULTS:
        yield "NaN and wasted runs caught", not FAULTS[outcome].isdisjoint(causes)
    else:
        yield "Death alerted", "alive" in causes
    if outcome == "failed":
        yield "Cause named", causes.get("alive") in label["causes"]


def number_marks(label: Json, report: Json) -> Marks:
    loss, progress = report["metrics"]["loss"], report["progress"]
    if label.get("no_loss"):
        yield "Training loss read", loss is None
    elif label.get("loss"):
        yield "Training loss read", is_one_of(loss, label["loss"])
    for count, in_epochs in (("step", "epoch"), ("total", "epochs")):
        if count in label:
            read = progress[in_epochs] if progress[count] is None else progress[count]
            yield "Step and total read", read in label[count]
    if "eval" in label:
        yield "Evaluation read", any(is_one_of(each["last"], label["eval"].values()) for each in report["results"])
    if "runs" in label:
        yield "Runs told apart", [run["state"] for run in report["runs"]] == label["runs"]


def is_one_of(value: float | str | None, accepted: Any) -> bool:
    """NaN and infinity are text, and stand for each other."""
    if value is None or isinstance(value, str):
        return value is not None and any(isinstance(each, str) for each in accepted)
    numbers = (each for each in accepted if not isinstance(each, str))
    return any(math.isclose(value, each, rel_tol=TOLERANCE, abs_tol=1e-9) for each in numbers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("folder", type=Path, nargs="?")
    arguments = parser.parse_args()
    labels = map(json.loads, arguments.labels.read_text().splitlines())
    logs = [(label, (arguments.folder or arguments.labels.parent) / f"{label['id']}.log") for label in labels]
    cases = [case for label, log in logs if log.exists() for case in cases_of(label, log.read_bytes())]
    tried, right = Counter[str](), Counter[str]()
    for start in range(0, len(cases), JOBS_IN_A_CHECK):
        for case, report in check(cases[start : start + JOBS_IN_A_CHECK]):
            for measure, is_right in (*verdict_marks(case.label, report), *number_marks(case.label, report)):
                tried[measure] += 1
                right[measure] += is_right
                if not is_right:
                    print(f"missed: {case.name}: {measure}", file=sys.stderr)
    for measure, count in sorted(tried.items()):
        print(f"| {measure} | {right[measure]} of {count} | {right[measure] / count:.1%} |")


if __name__ == "__main__":
    main()
