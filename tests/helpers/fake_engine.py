"""Replays the recorded answers of Docker 20.10 and Podman 4.3 on a Unix socket."""

import json
import socketserver
import struct
import threading
import time
from contextlib import suppress
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

from helpers.user import DATA

RECORDED = DATA / "containers"
STDOUT, STDERR = 1, 2
NO_SUCH_PID = 2**22 + 1


def stamp(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")


class Container:
    def __init__(self, engine, name, recording, age):
        self.engine, self.name, self.id = engine, name, f"{len(engine.made) + 1:064x}"
        self.pieces, self.raw_log, self.log_fault = [], None, None
        self.started = time.time() - age
        self.become(recording)

    def become(self, recording, **state):
        """Takes on a recorded state. The recorded PID was another machine's."""
        self.json = json.loads((RECORDED / self.engine.kind / f"{recording}.json").read_text())
        self.json |= {"Id": self.id, "Name": f"/{self.name}"}
        times = self.json["State"]
        if not times["StartedAt"].startswith("0001"):
            times["StartedAt"] = stamp(self.started)
        if not times["FinishedAt"].startswith("0001"):
            times["FinishedAt"] = stamp(self.started - 1 if times["Pid"] else time.time())
        times |= {"Pid": NO_SUCH_PID if times["Pid"] else 0, **state}

    def restart(self, count, age=0, exit_code=1, lasted=30):
        """The last attempt's lines must have been printed before."""
        self.started = time.time() - age
        self.engine.events.clear()
        self.event("start", self.started - 1 - lasted)
        self.event("die", self.started - 1, exitCode=str(exit_code))
        self.event("start", self.started)
        self.become("restarted-running", OOMKilled=False)
        self.json["RestartCount"] = count

    def prints(self, text, ago=0, over=0, stream=STDOUT):
        """Whole lines, spread over some seconds that ended some seconds ago."""
        lines = text.encode().split(b"\n")[:-1]
        for number, line in enumerate(lines, 1):
            self.piece(line + b"\n", time.time() - ago - over * (1 - number / len(lines)), stream)

    def draws(self, frames, at):
        """A bar, as Docker passes it on: only whole pieces of 16 KiB, and each with the first one's stamp."""
        text = "".join(f"\r{frame}" for frame in frames).encode()
        for start in range(0, len(text) - 16384, 16384):
            self.piece(text[start : start + 16384], at, STDERR)

    def piece(self, text, at, stream=STDOUT):
        self.pieces.append((stream, f"{stamp(at)} ".encode() + text))

    def event(self, action, at=None, **attributes):
        actor = {"ID": self.id, "Attributes": {"name": self.name, **attributes}}
        self.engine.events.append({"Action": action, "Actor": actor, "timeNano": int((at or time.time()) * 1e9)})

    def remove(self):
        self.engine.containers.remove(self)

    def log(self, count):
        if self.raw_log is not None:
            return self.raw_log
        if self.json["Config"]["Tty"]:
            return b"".join(text for _, text in self.pieces[-count:])
        return b"".join(struct.pack(">BxxxI", stream, len(text)) + text for stream, text in self.pieces[-count:])


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def parse_request(self):
        is_valid = super().parse_request()
        self.server.requests.append((self.command, self.path))
        return is_valid

    def do_GET(self):
        engine, url = self.server, urlsplit(self.path)
        _, first, *rest = url.path.split("/")
        if engine.fault:
            return self.fail(engine.fault)
        if first == "events":
            events = [] if engine.kind == "podman" and "until" in parse_qs(url.query) else engine.events
            return self.answer("".join(json.dumps(event) + "\n" for event in events).encode())
        container = next((each for each in engine.containers if rest[0] in (each.name, each.id)), None)
        if not container:
            return self.answer((RECORDED / engine.kind / "not-found.txt").read_bytes().splitlines()[0], 404)
        if rest[1] == "json":
            return self.answer(json.dumps(container.json).encode())
        if container.log_fault:
            return self.fail(container.log_fault)
        return self.answer(container.log(int(parse_qs(url.query)["tail"][0])))

    def fail(self, fault):
        if fault == "hang":
            self.server.stopping.wait()
        elif fault == "cut":
            self.answer(b'{"Id": "', length=500)
        elif isinstance(fault, bytes):
            self.answer(fault)
        else:
            self.answer(b'{"message": "a planned fault"}', fault)

    def answer(self, body, status=200, length=None):
        self.send_response(status)
        self.send_header("Content-Length", str(length or len(body)))
        if self.server.kind == "podman":
            self.send_header("Libpod-Api-Version", "4.3.1")
        self.end_headers()
        self.wfile.write(body)


class Engine(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, path, kind="docker"):
        path.parent.mkdir(parents=True, exist_ok=True)
        super().__init__(str(path), Handler)
        self.address, self.kind, self.fault = f"unix://{path}", kind, None
        self.containers, self.made, self.events, self.requests = [], [], [], []
        self.stopping = threading.Event()

    def add(self, recording="running", name="sft", age=600):
        container = Container(self, name, recording, age)
        self.made.append(container)
        self.containers.append(container)
        return container

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        self.server_close()
        assert {method for method, _ in self.requests} <= {"GET"}
