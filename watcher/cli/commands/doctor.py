"""`watcher doctor`"""

import json
import os
from argparse import Namespace

import msgspec

from watcher.doctor import files, gpus, machine, scheduling, targets, torch_build
from watcher.jobfile import loader
from watcher.model.severity import EXIT_CODE, worst
from watcher.observe.gpu.driver import read_driver
from watcher.present import render
from watcher.support.redact import redact


def run(arguments: Namespace) -> int:
    defaults, driver = loader.load_defaults(arguments.config), read_driver()
    devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = gpus.visible(driver, devices).cards
    torch = torch_build.find()
    findings = [
        *gpus.examine(driver, devices, arguments.need, torch_build.sees_other_gpu(torch)),
        torch_build.examine(torch, driver, cards),
        *machine.disks(),
        *scheduling.examine(),
        *targets.examine(defaults, arguments.config or loader.default_config(), arguments.send),
        *files.examine(arguments.files, cards, devices),
    ]
    for finding in findings:
        finding.summary = redact(finding.summary, defaults.secrets)
        finding.fix = finding.fix and redact(finding.fix, defaults.secrets)
    status = worst(finding.severity for finding in findings)
    fields = msgspec.to_builtins(findings)
    if arguments.json:
        ready = status in ("ok", "warning")
        print(json.dumps({"schema": 1, "status": status, "ready": ready, "findings": fields}))
    else:
        print(render.template("doctor.j2", status=status, findings=fields), end="")
    return EXIT_CODE[status]
