"""Trains until the loss is NaN, checks the run, and delivers the report to a receiver of its own.

    python demo.py [FOLDER]

The folder (default: build/demo) keeps the log, the job file and the picture that arrived.
"""

import base64
import json
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo").absolute()
received = []


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_arguments: object) -> None:
        pass


server = HTTPServer(("127.0.0.1", 0), Receiver)
threading.Thread(target=server.serve_forever, daemon=True).start()
folder.mkdir(parents=True, exist_ok=True)
log, job = folder / "train.log", folder / "job.yaml"
loop = [sys.executable, Path(__file__).with_name("plain_loop.py"), "--steps", "2000", "--spoil", "400"]
with log.open("wb") as output:
    trainer = subprocess.Popen(loop, stdout=output, stderr=output, env={**os.environ, "PYTHONUTF8": "1"})
try:
    print("Training, with a learning rate that blows up at step 400 ...\n", flush=True)
    while log.read_bytes().count(b"loss=nan") < 5 and trainer.poll() is None:
        time.sleep(0.05)
    hook = f"json://127.0.0.1:{server.server_port}"
    job.write_text(f"name: demo\npid: {trainer.pid}\nlog: train.log\ngpus: []\nheartbeat: off\nnotify: {hook}\n")
    watcher = [sys.executable, "-m", "watcher", "check", job]
    subprocess.run(watcher, env={**os.environ, "no_proxy": "127.0.0.1"}, check=False)
finally:
    trainer.kill()

if not received:
    sys.exit("Nothing was delivered.")
picture = folder / "chart.png"
picture.write_bytes(base64.b64decode(received[0]["attachments"][0]["base64"]))
print(f"\nThe receiver got: {received[0]['title']}\nwith the picture  {picture}")
