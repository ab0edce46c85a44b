"""A cluster of recorded answers, behind a stand-in for kubectl."""

import json
import re
import sys
import time
import uuid
from datetime import datetime, timezone
from pathlib import Path

import yaml

from helpers.user import DATA, steps

LEAST_RIGHTS = ("list pods", "list events", "get pods/log", "get jobs")
STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?=Z|\.\d+Z)"
RECORDINGS_END = ("2026-12-25T11:45:00", "2026-12-25T19:30:00")
START = 300  # seconds ago, at which the pods below are created
NOW = int(time.time())


def ago(seconds):
    return f"{datetime.fromtimestamp(NOW - seconds, timezone.utc):%Y-%m-%dT%H:%M:%S}Z"


def begin():
    """Fixes the present for one test, so that a pod can be described twice with the same times."""
    global NOW
    NOW = int(time.time())


def recorded(name):
    """As if its recording had just ended."""

    def moved(match):
        end = next(end for end in RECORDINGS_END if end >= match[0])
        age = (datetime.fromisoformat(end) - datetime.fromisoformat(match[0])).total_seconds()
        return match[0] if match[0].startswith("1970") else ago(age)[:-1]

    return json.loads(re.sub(STAMP, moved, (DATA / f"kubernetes/{name}.json").read_text()))


def running(since=START):
    return {"running": {"startedAt": ago(since)}}


def exited(code, at=10, since=START, reason=None):
    reason = reason or ("Error" if code else "Completed")
    return {"terminated": {"exitCode": code, "reason": reason, "startedAt": ago(since), "finishedAt": ago(at)}}


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


def condition(kind, reason="", at=10, status="True", message=""):
    return {"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": ago(at)}


def pod(name, state=None, owner=None, created=START, labels=None, spec=None, status=None, **container):
    """The recorded running pod, in another state."""
    made, state = recorded("pod-running"), state or running(created)
    made["metadata"] |= {"name": name, "uid": str(uuid.uuid5(uuid.NAMESPACE_DNS, f"{name}.{created}"))}
    made["metadata"] |= {"creationTimestamp": ago(created), "labels": labels or {}}
    if owner:
        own = owner["metadata"]
        made["metadata"]["labels"] = own["labels"] | (labels or {})
        reference = {"kind": owner["kind"], "name": own["name"], "uid": own["uid"], "controller": True}
        made["metadata"]["ownerReferences"] = [reference]
    made["spec"] |= spec or {}
    phase = "Pending" if "waiting" in state else "Running"
    if "terminated" in state and made["spec"]["restartPolicy"] == "Never":
        phase = "Failed" if state["terminated"]["exitCode"] else "Succeeded"
    made["status"]["containerStatuses"][0] |= {"state": state, **container}
    made["status"] |= {"phase": phase, "startTime": ago(created), **(status or {})}
    return made


def with_sidecar(made, name, state, image="localhost/box:1"):
    """It comes first, as an injected one may."""
    made["spec"]["containers"].insert(0, {"name": name, "image": image})
    made["status"]["containerStatuses"].insert(0, {"name": name, "state": state})
    if "running" in state:
        made["status"]["phase"] = "Running"
    return made


def deleting(made, at=12, because=None):
    made["metadata"] |= {"deletionTimestamp": ago(at - 30), "deletionGracePeriodSeconds": 30}
    if because:
        made["status"]["conditions"].append(condition("DisruptionTarget", because, at))
    return made


def job(name, *conditions, created=START, spec=None, labels=None, **status):
    made, uid = recorded("job-complete"), str(uuid.uuid5(uuid.NAMESPACE_URL, f"{name}.{created}"))
    labels = {"batch.kubernetes.io/job-name": name, "job-name": name, **(labels or {})}
    made["metadata"] |= {"name": name, "uid": uid, "labels": labels, "creationTimestamp": ago(created)}
    made["spec"] |= {"selector": {"matchLabels": {"batch.kubernetes.io/controller-uid": uid}}, **(spec or {})}
    made["status"] = {"startTime": ago(created), "conditions": list(conditions), **status}
    return made


def pytorchjob(name, uid="1"):
    labels = {"training.kubeflow.org/job-name": name}
    return {"kind": "PyTorchJob", "metadata": {"name": name, "uid": f"{name}-{uid}", "labels": labels}}


def replica(owner, role, state=None, **keys):
    labels = {"training.kubeflow.org/replica-type": role, "training.kubeflow.org/replica-index": "0"}
    return pod(f"{owner['metadata']['name']}-{role}-0", state, owner, labels=labels, **keys)


def indexed(owner, index, state=None, **keys):
    labels = {"batch.kubernetes.io/job-completion-index": str(index)}
    return pod(f"{owner['metadata']['name']}-{index}-x", state, owner, labels=labels, **keys)


def event(about, reason, message="", at=10, count=1):
    own = about["metadata"]
    involved = {"kind": about["kind"], "name": own["name"], "uid": own["uid"]}
    fields = {"involvedObject": involved, "reason": reason, "message": message, "lastTimestamp": ago(at)}
    return {"kind": "Event", "metadata": {}, "count": count, **fields}


def context(name, cluster="here", namespace=None):
    return {"name": name, "context": {"cluster": cluster, "user": "me", "namespace": namespace}}


class FakeCluster:
    def __init__(self, user):
        begin()
        self.user, self.folder = user, user.home
        self.logs, self.rights, self.hangs, self.objects = {}, LEAST_RIGHTS, "", []
        self.config = {
            "current-context": "test",
            "contexts": [context("test"), context("other", "there")],
            "clusters": [{"name": name, "cluster": {"server": f"https://{name}.test"}} for name in ("here", "there")],
            "users": [{"name": "me", "user": {"token": "REDACTED"}}],
        }
        user.configure(notify=user.inbox_target, chart="off")
        script = Path(__file__).with_name("fake_kube.py")
        user.program("kubectl", f'exec {sys.executable} -IS {script} {self.folder} "$@"')

    def has(self, *objects):
        self.objects = objects
        self.save()

    def save(self):
        self.user.write(self.folder / "cluster.json", json.dumps(self.state))

    @property
    def state(self):
        kinds = {f"{kind.lower()}s": kind for kind in ("Pod", "Job", "Event")}
        state = {name: [each for each in self.objects if each["kind"] == kind] for name, kind in kinds.items()}
        return state | {"logs": self.logs, "rights": self.rights, "hangs": self.hangs, "config": self.config}

    def prints(self, pod, text=None, at=20, container="train"):
        """Adds lines to a log, a millisecond apart."""
        entries = self.logs.setdefault(f"{pod}/{container}", [])
        for line in re.findall(r"[^\n]*\n|[^\n]+", steps() if text is None else text):
            entries.append((f"{ago(at)[:-1]}.{len(entries):06}000Z", line))

    def watch(self, address, file="job.yaml", **keys):
        self.user.write(file, yaml.safe_dump({"kubernetes": address, **keys}))

    def check(self, *addresses, flags=("--notify", "never")):
        """One check of several jobs. The reports are by address."""
        files = [f"jobs/{number}.yaml" for number in range(len(addresses))]
        for file, address in zip(files, addresses, strict=True):
            where, _, namespace = address.partition(" -n ")
            self.watch(where, file, **({"namespace": namespace} if namespace else {}))
        lines = self.user.run("check", *files, "--json", *flags).stdout.splitlines()
        return dict(zip(addresses, map(json.loads, lines), strict=True))

    def tick(self, *objects):
        """A check of job.yaml with state, once the cluster has these. Returns the new messages."""
        self.has(*objects)
        return self.user.tick()

    @property
    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]


def verdict(report):
    """The state, and the severity and cause of each alert."""
    return report["state"], *((alert["severity"], alert["cause"]) for alert in report["alerts"])
