"""The manual says what the code does."""

import argparse
import json
import re
import subprocess
from typing import get_args

import jsonschema
import pytest
import yaml
from helpers.user import DATA, ROOT, steps

from watcher.cli import main
from watcher.jobfile import loader
from watcher.judge.rules import RULE_IDS, RULES
from watcher.model.causes.catalogue import CAUSES
from watcher.model.run import State
from watcher.present.report import Report

PAGES = {page.name: page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])}
LINK = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")  # [text](state.md#the-file)
JOBS = [block for page in PAGES.values() for block in re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())]
JOBS += [file.read_text() for file in (*sorted(ROOT.glob("examples/jobs/*.yaml")), DATA / "every_key.yaml")]


def listed(page, heading):
    """The names in the first column of the table under a heading."""
    section = PAGES[page].read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return {name for cell in re.findall(r"(?m)^\| (`.*?) \|", section) for name in re.findall("`(.*?)`", cell)}


@pytest.mark.parametrize("text", JOBS, ids=lambda text: text[:24])
def test_each_job_file_runs_and_fits_the_schema(user, monkeypatch, text):
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "json://127.0.0.1" if name.endswith("URL") else "value")
    user.write(".env", "")
    user.write("job.yaml", text.replace(", hf://me/model", ""))
    for program in ("squeue", "kubectl"):
        user.program(program, "exit 1")
    assert "config" not in [alert["rule"] for alert in user.check("--notify", "never")["alerts"]]
    jsonschema.validate(yaml.safe_load(text), loader.json_schema())


def test_the_documented_keys_match_the_schema(user):
    schema = json.loads(user.run("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    assert schema == json.loads((ROOT / "docs/job.schema.json").read_text())
    assert not jsonschema.Draft7Validator(schema).is_valid({"thresholds": {"vrom": 1}})
    keys = {
        f"{key}.{inner}".rstrip(".")
        for key, value in schema["properties"].items()
        for inner in value.get("properties", [""])
    }
    assert listed("job-file.md", "Keys") == keys


def test_the_documented_states_rules_causes_and_fields_match_the_code():
    assert listed("rules.md", "States") == set(get_args(State))
    assert listed("rules.md", "Rules") == set(RULE_IDS) == {rule.id for rule in RULES}
    assert listed("causes.md", "The causes") == {cause.id for cause in CAUSES}
    assert listed("public-surface.md", "The JSON report") == set(Report.__struct_fields__)


def test_the_documented_metrics_are_exported(user):
    user.job()
    exported = user.run("check", "job.yaml", "--format", "prometheus").stdout
    assert listed("clusters.md", "Prometheus") == set(re.findall(r"# TYPE (\w+)", exported))


def test_every_flag_is_documented_and_completed(user):
    [commands] = [action.choices for action in main.build_parser()._actions if action.dest == "command"]
    actions = [
        action for command in commands.values() for action in command._actions if action.help != argparse.SUPPRESS
    ]
    flags = {flag for action in actions for flag in action.option_strings if flag.startswith("--")}
    script = user.run("completion", "bash").stdout
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    manual = PAGES["commands.md"].read_text()
    assert [word for word in (*commands, *flags) if word not in manual or word not in script] == []


def test_the_sample_template(user):
    user.write("mine.j2", re.search(r"(?s)```jinja\n(.*?)```", PAGES["notifications.md"].read_text())[1])
    user.job(steps(more=" alpha=2.5"), template="mine.j2")
    assert user.run("check", "job.yaml").stdout.splitlines()[3:4] == [
        "  alpha: if `alpha` is not the α to watch, set `names: {alpha: NAME}` or `thresholds: {alpha: off}`"
    ]


def test_links_lead_somewhere():
    for page in PAGES.values():
        for path, anchor in LINK.findall(page.read_text()):
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (path or page.name)).read_text())
            anchors = [heading.lower().replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, f"{page.name} links to {path}#{anchor}"


def test_the_readme_lists_every_page():
    linked = {path for path, _ in LINK.findall(PAGES["README.md"].read_text())}
    assert {str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")} <= linked
