"""The compiled built-in templates, which are kept beside the package's bytecode."""

import shutil
import subprocess
import sys

import pytest
from helpers.user import ROOT


class Installation:
    """A copy of the package, whose templates and bytecode a test may change."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(ROOT / "watcher", folder / "watcher", ignore=shutil.ignore_patterns("__pycache__"))
        self.template = folder / "watcher/templates/greeting.j2"
        self.template.write_text("Hello, {{ name }}")
        self.bytecode = folder / "watcher/templates/__pycache__"

    def render(self, setup="pass"):
        script = (
            f"import jinja2; {setup}\n"
            "from watcher.present.engine import ENVIRONMENT\n"
            "print(ENVIRONMENT.get_template('greeting.j2').render(name='Ann'), end='')"
        )
        return subprocess.run([sys.executable, "-B", "-c", script], cwd=self.folder, capture_output=True, text=True)


FORBID_COMPILING = "jinja2.Environment.compile = lambda *_: exit('it compiled')"


@pytest.fixture
def installation(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPYCACHEPREFIX", raising=False)
    return Installation(tmp_path)


def test_a_template_is_compiled_once_for_each_source_and_each_jinja(installation):
    installation.bytecode.mkdir()
    assert installation.render().stdout == "Hello, Ann"
    assert installation.render(FORBID_COMPILING).stdout == "Hello, Ann"
    assert installation.render(f"jinja2.__version__ = '9'; {FORBID_COMPILING}").stderr == "it compiled\n"
    installation.template.write_text("Goodbye, {{ name }}")
    assert installation.render().stdout == "Goodbye, Ann"


def test_a_damaged_compiled_template_is_replaced(installation):
    installation.bytecode.mkdir()
    installation.render()
    [compiled] = installation.bytecode.iterdir()
    whole = compiled.read_bytes()
    for length in (20, len(whole) - 20):
        compiled.write_bytes(whole[:length])
        assert installation.render().stdout == "Hello, Ann"
    assert installation.render(FORBID_COMPILING).stdout == "Hello, Ann"


def test_nothing_is_written_where_the_package_has_no_bytecode(installation):
    assert installation.render().stdout == "Hello, Ann"
    assert not installation.bytecode.exists()


def test_a_template_that_cannot_be_kept_still_renders(installation):
    installation.bytecode.mkdir()
    done = installation.render("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))")
    assert (done.stdout, done.stderr) == ("Hello, Ann", "")
    assert list(installation.bytecode.iterdir()) == []
