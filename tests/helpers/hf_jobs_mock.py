"""A loopback stand-in for the reading half of the Hub's API for Jobs. It also has the repositories of `hub_mock`.

    with JobsHub() as hub:
        job = hub.add("RUNNING", lines=["step 1 loss=2.0"], timeoutSeconds=7200)
        job.log("step 2 loss=nan")
        job.end("ERROR", "Job failed with exit code: 1.")
        job.faults["logs"] = 429

Its answers have the shapes that the official clients read. No real server was seen, so these are guesses: the bodies
of errors, the status for another's namespace, whether a log's stream closes with its job, and what a retry looks like.
"""

import json
import secrets
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import yaml

from helpers import hub_mock

TOKEN, USER, ORG = "sesame-opens-it", "alice", "acme"
ENDED = ("COMPLETED", "ERROR", "CANCELED", "DELETED")
HANG = "hang"
GIB = 2**30

_POLL_SECONDS = 0.1


@dataclass
class Raw:
    """A fault: these bytes are the whole body."""

    body: bytes
    status: int = 200
    headers: dict = field(default_factory=dict)
    stays_open: bool = False


@dataclass
class Cut:
    """A fault: the connection breaks in the middle of an event, after so many whole ones."""

    after: int = 0


def stamp(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def as_event(value):
    return f"data: {json.dumps(value, ensure_ascii=False)}\n\n".encode()


class HubJob:
    def __init__(self, owner, age, fields):
        self.id, self.owner, self.fields = secrets.token_hex(12), owner, fields
        self.stage, self.message, self.failures = "SCHEDULING", None, 0
        self.created, self.started, self.finished = time.time() - age, None, None
        self.events = []
        self.faults = {}  # for "state", "logs" or "metrics": a status, HANG, a Cut or a Raw
        self.ram = {"memory_used_bytes": 4 * GIB, "memory_total_bytes": 14 * GIB}
        self.gpu = {"utilization": 97, "memory_used_bytes": 18_000_000_000, "memory_total_bytes": 22_836_000_000}

    @property
    def address(self):
        return f"{self.owner}/{self.id}"

    def start(self, at=None):
        at = at or time.time()
        self.stage, self.started = "RUNNING", self.started or at
        self.log(f"===== Job started at {stamp(at)[:19].replace('T', ' ')} =====", at)

    def log(self, text, at=None):
        at = stamp(at or time.time())
        self.events += [{"data": line, "timestamp": at} for line in text.removesuffix("\n").split("\n")]

    def end(self, stage, message=None):
        self.stage, self.message, self.finished = stage, message, time.time()

    def sample(self):
        gpus = {"0a1b2c3d": self.gpu} if self.gpu else {}
        return {"cpu_usage_pct": 25, "cpu_millicores": 3500, "rx_bps": 0, "tx_bps": 0, **self.ram, "gpus": gpus}

    def describe(self):
        until = self.finished or time.time()
        times = {"createdAt": self.created, "startedAt": self.started, "finishedAt": self.finished}
        durations = {"totalSecs": int(until - self.created)}
        if self.started:
            durations |= {"schedulingSecs": int(self.started - self.created), "runningSecs": int(until - self.started)}
        return {
            "type": "job",
            "id": self.id,
            "owner": {"id": "0" * 24, "name": self.owner, "type": "user" if self.owner == USER else "org"},
            "status": {"stage": self.stage, "message": self.message, "failureCount": self.failures},
            **{key: stamp(value) for key, value in times.items() if value},
            "durations": durations,
            "dockerImage": "python:3.12",
            "command": ["python", "train.py"],
            "arguments": [],
            "environment": {},
            "secrets": ["HF_TOKEN"],
            "flavor": "a10g-small",
            "labels": {},
            **self.fields,
        }


class JobsHandler(hub_mock.Hub):
    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # a reader ends a stream by hanging up
            super().handle()

    def parse_request(self):
        is_good = super().parse_request()
        self.server.requests.append((self.command, self.path))
        return is_good

    def do_GET(self):
        url = urlsplit(self.path)
        route = url.path.strip("/").split("/")[1:]
        if route[0] in ("models", "datasets", "buckets"):
            super().do_GET()
        elif route[0] not in ("jobs", "whoami-v2"):
            self.answer(404, {"error": "Not found"})
        elif self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.answer(401, {"error": "Invalid credentials in Authorization header"})
        elif route == ["whoami-v2"]:
            self.answer(200, {"type": "user", "name": USER, "orgs": [{"name": ORG}]})
        else:
            self.about_job(parse_qs(url.query), *route[1:])

    def about_job(self, query, owner, id, part="state"):
        owner = USER if owner == "me" else owner
        job = next((job for job in self.server.jobs if (job.owner, job.id) == (owner, id)), None)
        fault = job and job.faults.get(part)
        if fault and not isinstance(fault, Cut):
            self.misbehave(fault)
        elif owner not in (USER, ORG):
            self.answer(403, {"error": "No access to this namespace"})
        elif not job:
            self.answer(404, {"error": "Not found"})
        elif part == "logs":
            self.logs(job, int(query.get("tail", [len(job.events)])[0]), fault)
        elif part == "metrics":
            self.metrics(job, fault)
        elif fault:
            self.cut([])
        else:
            self.answer(200, job.describe())

    def misbehave(self, fault):
        if fault == HANG:
            self.server.stopping.wait()
        elif isinstance(fault, Raw):
            self.open_stream(fault.status, fault.headers)
            self.chunk(fault.body)
            self.server.stopping.wait() if fault.stays_open else self.close_stream()
        else:
            self.answer(fault, {"error": "A planned fault"}, {"RateLimit": '"api";r=0;t=55'})

    def open_stream(self, status=200, headers=None):
        self.protocol_version = "HTTP/1.1"
        self.send_response(status)  # it adds the Date header, which tells a reader where the past ends
        usual = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked", "Connection": "close"}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()

    def chunk(self, data):
        if data:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def close_stream(self):
        self.wfile.write(b"0\r\n\r\n")

    def cut(self, events):
        self.open_stream()
        self.chunk(b"".join(map(as_event, events)) + b'data: {"data": "step 1/2 loss=na')

    def logs(self, job, tail, cut):
        hub, sent = self.server, max(0, len(job.events) - tail)
        if cut:
            self.cut(job.events[sent:][: cut.after])
            return
        self.open_stream()
        while not hub.stopping.is_set():
            has_ended = job.stage in ENDED and job.started  # the stream of a job that never started has no end
            fresh = job.events[sent:]
            self.chunk(b"".join(map(as_event, fresh)) or hub.padding)
            sent += len(fresh)
            if hub.closes == "at once" or (hub.closes == "with the job" and has_ended):
                self.close_stream()
                return
            hub.stopping.wait(_POLL_SECONDS)

    def metrics(self, job, cut):
        if job.stage in ENDED:
            self.answer(406, {"error": "The job has ended"})
        elif cut:
            self.cut([])
        else:
            self.open_stream()
            while not self.server.stopping.is_set():
                self.chunk(b"event: metric\n" + as_event(job.sample()) if job.stage == "RUNNING" else b"")
                self.server.stopping.wait(1)


class JobsHub(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, closes="with the job"):
        """A log's stream `closes` "at once" after the past, "with the job", or "never"."""
        super().__init__(("127.0.0.1", 0), JobsHandler)
        self.url, self.closes = f"http://127.0.0.1:{self.server_port}", closes
        self.jobs, self.requests = [], []  # each request's method and path
        self.padding = b""  # sent ten times a second while a log is silent
        self.asked, self.forced = [], None  # as in `hub_mock`
        self.stopping = threading.Event()

    def add(self, stage="RUNNING", message=None, lines=(), owner=USER, age=600, quiet=0, **fields):
        """A job made `age` seconds ago, whose lines are spread until `quiet` seconds ago. `fields` go into its JSON."""
        job = HubJob(owner, age, fields)
        if stage != "SCHEDULING":
            job.start(job.created)
        for number, line in enumerate(lines, 1):
            job.log(line, job.created + (age - quiet) * number / len(lines))
        job.stage, job.message = stage, message
        if stage in ENDED:
            job.end(stage, message)
        self.jobs.append(job)
        return job

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        self.server_close()


def watch(user, job, **keys):
    """Writes the job file."""
    user.write("job.yaml", yaml.safe_dump({"hf_job": job.address, **keys}))
    return job


def reports(user, jobs, *flags):
    """One check of all the jobs. The reports are in their order."""
    files = [user.write(f"job{number}.yaml", f"hf_job: {job.address}\n") for number, job in enumerate(jobs)]
    found = map(json.loads, user.run("check", *files, "--json", *flags).stdout.splitlines())
    by_file = {report["file"]: report for report in found}
    return [by_file[str(file)] for file in files]


@contextmanager
def serving(user):
    """A Hub that the user's commands ask, and are logged in to. Its streams keep no test waiting."""
    with JobsHub(closes="at once") as hub:
        user.monkeypatch.setenv("HF_ENDPOINT", hub.url)
        user.write(user.home / ".cache/huggingface/token", TOKEN)
        yield hub
