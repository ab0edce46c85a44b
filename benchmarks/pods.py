"""Measures one check of fifty healthy pods, against a check of one, through the real kubectl.

    make bench-pods

Each pod is a Job's. The time of kubectl is counted, and that of the cluster is not.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from run import WATCHER, measure

PODS = 50
NAMESPACE = "bench"
LOG_STEPS = 20_000  # more than a check reads
TRAIN = (
    f"awk 'BEGIN {{ for (n = 1; n <= {LOG_STEPS}; n++) "
    f'printf "step %d/{2 * LOG_STEPS} loss=%.4f\\n", n, 0.5 + 2 / sqrt(n) }}\'; exec sleep 9999'
)
STARTING_SECONDS = 600


def kubectl(*words: str, text: str | None = None) -> str:
    command = ["kubectl", "-n", NAMESPACE, *words]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def start_jobs(folder: Path) -> None:
    folder.mkdir()
    trainer = {"name": "train", "image": "localhost/box:1", "command": ["sh", "-c", TRAIN]}
    template = {"spec": {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": [trainer]}}
    jobs = []
    for name in (f"sft-{number}" for number in range(PODS)):
        jobs.append(
            {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": template}}
        )
        keys = f"kubernetes: job/{name}\nnamespace: {NAMESPACE}\nthresholds: {{stall: off}}\n"
        (folder / f"{name}.yaml").write_text(keys)
    kubectl("create", "-f", "-", text=json.dumps({"apiVersion": "v1", "kind": "List", "items": jobs}))
    end = time.monotonic() + STARTING_SECONDS
    while kubectl("get", "pods").count("Running") < PODS:
        if time.monotonic() > end:
            sys.exit("the pods have not started")
        time.sleep(5)


def compare(folder: Path, rounds: int) -> None:
    """With state, the first check has read the tails, and the others only go on from there."""
    env = {**os.environ, "XDG_CONFIG_HOME": str(folder)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    one, many = [WATCHER, "check", str(folder / "jobs/sft-0.yaml")], [WATCHER, "check", str(folder / "jobs")]
    for what, flags in (("", []), (", with state", ["--quiet", "--state", str(folder / "state")])):
        measure([*many, *flags], env)
        pairs = [(measure([*one, *flags], env), measure([*many, *flags], env)) for _ in range(rounds)]
        single, fifty = (statistics.median(cost.seconds for cost in costs) for costs in zip(*pairs, strict=True))
        print(f"one pod{what}: {single:.2f} s of CPU; {PODS} pods: {fifty:.2f} s, or {fifty / single:.1f}×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if not (Path(os.environ.get("KUBECONFIG", "")).parent / "kubelet.yaml").exists():
        sys.exit("run it through `tests/helpers/kube_up.sh run`, so that it starts no pods in a cluster of yours")
    kubectl("create", "namespace", NAMESPACE)
    try:
        with tempfile.TemporaryDirectory() as name:
            start_jobs(Path(name, "jobs"))
            compare(Path(name), options.rounds)
    finally:
        kubectl("delete", "namespace", NAMESPACE, "--wait=false")


if __name__ == "__main__":
    main()
