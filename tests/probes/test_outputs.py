import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.user import rules, steps


def repository(files, when="2999-01-01T00:00:00.000Z"):
    return {"lastModified": when, "siblings": [{"rfilename": name} for name in files]}


@pytest.mark.parametrize(
    ("status", "answer", "alerts"),
    [
        (200, repository([".gitattributes", "model.safetensors"]), {}),
        (200, repository([".gitattributes", "model.safetensors"], "2020-01-01T00:00:00.000Z"), {"expect": "critical"}),
        (200, repository([".gitattributes"]), {"expect": "critical"}),
        (404, {}, {"expect": "critical"}),
        (401, {}, {"blind": "unknown"}),
        (503, {}, {"blind": "unknown"}),
    ],
)
def test_the_hub_is_asked_whether_the_model_arrived(user, monkeypatch, status, answer, alerts):
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Authorization"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        user.write(user.home / ".cache/huggingface/token", "sesame\n")
        process = user.job(steps(last=1000), expect="hf://me/model")
        assert (rules(user.check()), asked) == ({}, [])
        user.end(process)
        assert rules(user.check()) == alerts
        server.shutdown()
    assert asked == [("/api/models/me/model", "Bearer sesame")]


def test_files_folders_and_globs(user):
    user.job(steps(last=1000), alive=False, expect=["out", "out/*/model.bin", "out/empty", "out/none"])
    user.write("out/7/model.bin", "weights")
    (user.folder / "out/empty").mkdir()
    assert [alert["summary"] for alert in user.check()["alerts"]] == [
        "it finished, but out/empty is missing",
        "it finished, but out/none is missing",
    ]
