import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from helpers.judging import look
from helpers.user import NAN, steps
from matplotlib.image import imread

from watcher.present import picture
from watcher.present.chart import Chart, Curve


def drawn(text, keys=""):
    url = look(text, keys=keys).chart_url
    assert len(url) < 2000
    return json.loads(parse_qs(urlsplit(url).query)["c"][0])


def test_it_spans_the_run_and_marks_the_threshold_and_the_nan():
    text = steps(last=99_000, total=10**6, more=" α=1.2345") + "step 99001/1000000 loss=nan α=1.2\n"
    chart = drawn(text, "name: '\"});alert(1)//" + "é" * 99 + "'")
    labels, [loss, alpha] = chart["data"]["labels"], chart["data"]["datasets"]
    assert (labels[0], labels[-1], loss["data"][0], loss["data"][-1], alpha["data"][0]) == (1, 99_001, 2.5, None, 1.23)
    assert [line["value"] for line in chart["options"]["annotation"]["annotations"]] == [2.0, 99_001]


def test_the_job_chooses_the_curves():
    text = steps(more=" reward=0.5 kl=0.01")
    assert [curve["label"] for curve in drawn(text, "chart: [reward, kl]")["data"]["datasets"]] == ["reward", "kl"]
    assert look(text, keys="chart: off").chart_url is None


@pytest.mark.parametrize("values", [[1.0], [2.0, 2.0], [None, None], [1e-9, None, 1e200]])
def test_any_series_can_be_drawn(values):
    curves = [Curve("loss", values), Curve("$\\α$", values, limit=2.0)]
    png = picture.draw(Chart("a $x^$", "step", [str(at) for at in range(len(values))], curves, nan_at=0))
    assert imread(io.BytesIO(png)).shape[:2] == (600, 1200)


@pytest.mark.parametrize("status", [200, 500])
def test_the_servers_picture_is_used_unless_it_shows_an_error(user, chat, status):
    posted = []

    class QuickChart(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"\x89PNG from the server")

    with HTTPServer(("127.0.0.1", 0), QuickChart) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        user.job(
            steps() + NAN, quickchart=f"http://127.0.0.1:{server.server_port}", notify=f"ntfy://127.0.0.1:{chat.port}/t"
        )
        report = user.check()
        server.shutdown()
    assert posted[0]["chart"] == json.loads(parse_qs(urlsplit(report["chart_url"]).query)["c"][0])
    [png] = chat.delivered()[0].files.values()
    assert (png.startswith(b"\x89PNG"), png.endswith(b"from the server")) == (True, status == 200)
