"""The worked examples of CONTRIBUTING.md, applied to a copy of the code and run through the command line."""

import ast
import json
import re
import shutil

import pytest
from helpers.user import NAN, ROOT, kinds, rules, steps

# ```python
# # watcher/judge/rules/__init__.py, in RULES
BLOCK = re.compile(r"(?s)```\w+\n# ([\w/.]+)(?:, in ([\w ]+))?\n(.*?)```")
BLOCKS = BLOCK.findall((ROOT / "CONTRIBUTING.md").read_text())


def definition(module, name):
    for node in module.body:
        if isinstance(node, ast.ClassDef) and node.name == name:
            return node
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            return node.value
    pytest.fail(f"CONTRIBUTING.md names {name}, which is not in that file")


def with_addition(source, place, code):
    module, [addition] = ast.parse(source), ast.parse(code).body
    if place == "the imports":
        module.body.insert(1, addition)  # below the docstring
        return ast.unparse(module)
    match node := definition(module, place):
        case ast.ClassDef():
            node.body.append(addition)
        case ast.Dict():
            node.keys += addition.value.keys
            node.values += addition.value.values
        case _:
            node.elts.append(addition.value)
    return ast.unparse(module)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT / "watcher", folder / "watcher")
    for path, place, code in BLOCKS:
        file = folder / path
        if place:
            file.write_text(with_addition(file.read_text(), place, code))
        elif path.startswith("watcher/"):
            assert not file.exists()
            file.write_text(code)
    return folder


@pytest.fixture(autouse=True)
def use_checkout(user, checkout, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(checkout))


def test_the_cause(user):
    traceback = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    load()\n'
    user.job(steps() + traceback + "ValueError: bad shard magic in 007.tar\n", alive=False)
    [alert] = user.check()["alerts"]
    assert (alert["cause"], alert["advice"]) == ("dataset", ["download the shard again"])


def test_the_rule_fires_recovers_and_can_be_muted(user):
    user.job(steps(more=" grad_norm=0.0"), notify=user.inbox_target)
    assert kinds(user.tick()) == [("alert", {"no_gradient": "warning"})]
    user.append(steps(31, 40, more=" grad_norm=1.5"))
    assert [message["event"]["recovered"] for message in user.tick()] == [["no_gradient"]]
    user.append(steps(41, 50, more=" grad_norm=0.0"))
    user.edit(mute="no_gradient")
    assert rules(user.check()) == {}


def test_the_runner_follows_a_job_to_its_end(user):
    def answer(phase, exit_code=None):
        row = {"phase": phase, "exit_code": exit_code, "log": str(user.log)}
        user.program("batchq", f"echo '{json.dumps({'17': row})}'")

    user.write("job.yaml", json.dumps({"batchq": 17, "notify": user.inbox_target}))
    user.append(steps())
    answer("running")
    assert (user.tick(), user.last["progress"]["step"], user.last["batchq"]["phase"]) == ([], 30, "running")
    user.program("batchq", "exit 1")
    assert (user.tick(), user.last["summary"]) == ([], "cannot read the batch queue")
    answer("ended", 3)
    assert (kinds(user.tick()), user.last["process"]["exit_code"]) == ([("end", {"alive": "critical"})], 3)
    assert user.tick() == []


def test_the_series_source_goes_on_from_its_cursor(user):
    user.job(notify=user.inbox_target, thresholds={"metrics": {"reward": {"below": 0.2}}})
    first = '{"step": 10, "reward": 0.5}\n{"step": 20, "reward": 0.4}\n'
    user.write("metrics.jsonl", first + '{"step": 30, "rew')
    assert (user.tick(), user.last["metrics"]["reward"]) == ([], 0.4)

    unreadable = "?" * len(first)  # so a second reading of those lines would fail
    user.write("metrics.jsonl", unreadable + '{"step": 30, "reward": 0.1}\n')
    assert kinds(user.tick()) == [("alert", {"metric": "warning"})]
    assert (user.tick(), rules(user.last)) == ([], {"metric": "warning"})
    [state_file] = user.state.glob("job-*.json")
    points = json.loads(state_file.read_text())["past"]["series"]["reward"]["points"]
    assert [value for value, *_ in points] == [0.5, 0.4, 0.1]


def test_a_series_source_alone_gives_progress_and_a_stall(user, clock):
    user.job(notify=user.inbox_target, log=None, pid=user.start(log=False).pid)
    user.write("metrics.jsonl", '{"step": 10, "loss": 0.5}\n')
    for minutes, sent in ((0, []), (5, []), (16, [("alert", {"stall": "critical"})])):
        assert (kinds(user.tick(clock(minutes))), user.last["progress"]["step"]) == (sent, 10)


def test_a_series_source_that_fails_costs_the_log_nothing(user):
    user.job(steps() + NAN)
    user.write("metrics.jsonl", "not JSON\n")
    summaries = [alert["summary"] for alert in user.check()["alerts"]]
    assert summaries == ["loss is NaN at step 999 of 1,000", "cannot read the metrics from metrics_file"]


def test_the_notifier_is_quoted_from_the_plug_in_that_the_package_test_installs():
    quoted = {path: code for path, _, code in BLOCKS if path.startswith("examples/")}
    assert [code in (ROOT / path).read_text() for path, code in quoted.items()] == [True, True]
