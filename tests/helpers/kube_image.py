"""A stand-in for the official Python image, made of this interpreter, since the tests reach no registry or index.

It holds watcher's dependencies already, so the Dockerfile's `pip install` builds and installs only watcher itself.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tarfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from helpers.user import ROOT

PREFIX, LIBRARY = Path(sys.base_prefix), Path(sysconfig.get_path("stdlib"))
PYTHON = Path(os.path.realpath(sys.executable))
PACKAGES = "usr/local/packages"
UNUSED = re.compile(r"/(tests?|idlelib|site-packages|dist-packages|config-3[^/]*)$|\.opt-\d\.pyc$")
SETTINGS = (
    "ENV PATH=/usr/local/bin:/bin",
    f"ENV PYTHONPATH=/{PACKAGES} LD_LIBRARY_PATH={PREFIX}/lib",
    # pip reads 0 as "on" for an option that begins with `no`.
    "ENV PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0 PIP_PREFIX=/usr/local PIP_BREAK_SYSTEM_PACKAGES=1",
)


def write_base(path, busybox):
    """`busybox` is a folder with a small system in it."""
    files = {
        file.locate(): f"{PACKAGES}/{file}" for each in distributions() for file in each.files if ".." not in file.parts
    }
    with tarfile.open(path, "w") as image:
        image.add(busybox, ".")
        image.add(LIBRARY, filter=lambda entry: None if UNUSED.search(entry.name) else entry)
        for file, name in files.items():
            if file.exists():
                image.add(file, name)
        for file in {PYTHON, *shared_libraries()}:
            image.add(os.path.realpath(file), str(file))
        add_pip(image, path.with_name("pip"))


def add_pip(image, script):
    script.write_text(f'#!/bin/sh\nexec {PYTHON} -m pip "$@"\n')
    script.chmod(0o755)
    image.add(script, "usr/local/bin/pip")
    link = tarfile.TarInfo(f"usr/local/lib/{LIBRARY.name}/site-packages")  # where pip installs
    link.type, link.linkname = tarfile.SYMTYPE, f"/{PACKAGES}"
    image.addfile(link)


def distributions():
    listed = re.search(r"(?ms)^dependencies = \[(.*?)^\]", (ROOT / "pyproject.toml").read_text())[1]
    found, wanted = {}, ["pip", "setuptools", *names(re.findall(r'(?m)^ +"(.*?)",', listed))]
    while wanted:
        each = metadata.distribution(wanted.pop())
        if found.setdefault(each.name, each) is each:
            wanted += names(each.requires or [])
    return found.values()


def names(lines):
    requirements = map(Requirement, lines)
    return [each.name for each in requirements if not each.marker or each.marker.evaluate({"extra": ""})]


def shared_libraries():
    wheels = Path(sysconfig.get_path("platlib"))
    programs = [PYTHON, *LIBRARY.glob("lib-dynload/*.so"), *wheels.glob("matplotlib/*.so"), *wheels.glob("*.libs/*")]
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {Path(path) for path in re.findall(r"(/\S+) \(0x", listed) if not path.startswith(str(wheels))}
