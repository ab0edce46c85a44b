"""The package as users get it: built, and installed outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile

from helpers.user import NAN, ROOT, steps


def wheel_of(source, folder):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(source, folder / "source", symlinks=True, ignore=ignored)
    build = "import setuptools.build_meta as backend; backend.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=folder / "source", check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_has_every_file_and_works_with_a_strangers_plug_in(user):
    wheels = [wheel_of(ROOT, user.home / "own"), wheel_of(ROOT / "examples/notifier_plugin", user.home / "theirs")]
    packed = {name for name in zipfile.ZipFile(wheels[0]).namelist() if ".dist-info" not in name}
    sources = [
        file
        for folder in ("watcher", "notifiers", "templates")
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".py", ".j2", ".typed")
    ]
    assert packed == {"watcher/" + str(file.relative_to(ROOT)).removeprefix("watcher/") for file in sources}

    venv = user.home / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "-q", "--no-index", "--no-deps"]
    subprocess.run([*install, *wheels], check=True)
    # The dependencies are borrowed, so that no server is needed. The checkout does not come with them.
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    user.job(steps() + NAN, notify=[{"type": "folder", "path": "alerts"}, user.inbox_target])
    done = subprocess.run([venv / "bin/watcher", "check", "job.yaml"], capture_output=True, text=True)
    assert (done.returncode, done.stderr, len(user.inbox())) == (2, "", 1)
    picture, text = sorted((user.folder / "alerts").iterdir())
    assert (text.read_text().splitlines()[0], picture.read_bytes()[:4]) == (done.stdout.splitlines()[0], b"\x89PNG")


def test_the_demo(user):
    done = subprocess.run(
        [sys.executable, ROOT / "examples/demo.py", "demo"], capture_output=True, text=True, check=True
    )
    assert "The receiver got: CRITICAL demo: loss is NaN" in done.stdout
    assert (user.folder / "demo/chart.png").read_bytes().startswith(b"\x89PNG")
