import io
import json
import math
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import msgspec
import pytest
from helpers.judging import job_with, look
from helpers.user import NAN, steps
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from watcher.judge.results import leading_evaluation, results_of
from watcher.model.run import JobStatus
from watcher.model.series import Numbers, Point, Series
from watcher.model.sweep import Run
from watcher.model.verdict import Verdict
from watcher.present import chart as charts
from watcher.present import picture
from watcher.present.chart import Chart, Curve
from watcher.present.chart.stored import COLOURS


def configuration(url):
    assert len(url) < 2000
    return json.loads(parse_qs(urlsplit(url).query)["c"][0])


def drawn(text, keys=""):
    return configuration(look(text, keys=keys).chart_url)


def dots(chart):
    return {each["label"]: {dot["x"]: dot["y"] for dot in each["data"]} for each in chart["data"]["datasets"]}


def x_axis(chart):
    [axis] = chart["options"]["scales"]["xAxes"]
    return axis["type"], axis["scaleLabel"]["labelString"]


def marks(chart):
    return [line["value"] for line in chart["options"]["annotation"]["annotations"]]


def series(name, values):
    return Series(name, [Point(value, position=step, step=step) for step, value in values.items()])


def numbers_of(loss=None, **evaluations):
    losses = {"loss": series("loss", loss)} if loss else {}
    return Numbers(losses, evaluations={name: series(name, values) for name, values in evaluations.items()})


def run_of(label, loss=None, is_own=True, **evaluations):
    numbers = numbers_of(loss, **evaluations)
    found = {"results": results_of(numbers), "evaluation": leading_evaluation(numbers)}
    return Run(label=label, state="finished", loss=numbers.series.get("loss"), is_own=is_own, **found)


def chart_of(numbers=None, runs=(), keys=""):
    numbers = numbers or Numbers()
    verdict = Verdict(JobStatus("finished"), runs=list(runs), results=results_of(numbers))
    return charts.build(job_with(f"name: job\n{keys}"), numbers, verdict)


def built(numbers=None, runs=(), keys=""):
    return configuration(charts.url(chart_of(numbers, runs, keys), "http://localhost:3400"))


FALLING = {step: round(3 - step / 500, 2) for step in range(10, 1001, 10)}


def test_it_spans_the_run_and_marks_the_threshold_and_the_nan():
    text = steps(last=99_000, total=10**6, more=" α=1.2345") + "step 99001/1000000 loss=nan α=1.2\n"
    chart = drawn(text, "name: '\"});alert(1)//" + "é" * 99 + "'")
    loss, alpha = dots(chart).values()
    assert (x_axis(chart), loss[1], loss[99_001], alpha[1]) == (("linear", "step"), 2.5, None, 1.2345)
    assert marks(chart) == [2.0, 99_001]
    assert chart["options"]["title"]["text"].startswith('"});alert(1)//é')


def test_each_point_is_one_that_was_logged():
    loss = dots(drawn(steps(last=5000, total=5000)))["loss"]
    assert len(loss) > 25
    assert loss == {step: pytest.approx(0.5 + 2 / step, rel=0.01) for step in loss}


def test_the_job_chooses_the_curves():
    text = steps(more=" reward=0.5 kl=0.01")
    assert list(dots(drawn(text, "chart: [reward, kl]")))[:2] == ["reward", "kl"]
    assert look(text, keys="chart: off").chart_url is None


@pytest.mark.parametrize("text", ["starting\n", steps(last=1), NAN * 3, steps(last=1) + NAN])
def test_it_is_left_out_without_two_points(text):
    assert look(text).chart_url is None


def test_the_zeros_that_hide_a_nan_are_not_drawn():
    hidden = "".join(f"step {step}/1000 loss=0.0 grad_norm=nan\n" for step in range(31, 36))
    chart = drawn(steps(more=" grad_norm=1.0") + hidden)
    assert (0 in dots(chart)["loss"].values(), marks(chart)) == (False, [31])


def test_steps_that_restart_are_drawn_as_epochs():
    places = [(epoch, step) for epoch in (1, 2, 3) for step in (5, 10)]
    text = "".join(f"epoch {epoch}/3 step {step}/10 loss={9 - epoch - step / 10}\n" for epoch, step in places)
    chart = drawn(text)
    assert x_axis(chart) == ("linear", "epoch")
    assert dots(chart)["loss"] == {0.5: 7.5, 1: 7, 1.5: 6.5, 2: 6, 2.5: 5.5, 3: 5}


def test_steps_serve_until_the_first_epoch_ends():
    chart = drawn("".join(f"epoch 1/3 step {step}/9000 loss={9 - step}\n" for step in (1, 2, 3)))
    assert (x_axis(chart)[1], dots(chart)["loss"]) == ("step", {1: 8, 2: 7, 3: 6})


def test_a_bar_that_is_set_back_repeats_no_value():
    logged = [(0, 5, 3.0), (0, 10, 2.0), (0, 0, 2.0), (1, 0, 2.0), (1, 5, 1.0)]
    loss = Series("loss", [Point(value, at, step, epoch) for at, (epoch, step, value) in enumerate(logged)])
    assert dots(built(Numbers({"loss": loss})))["loss"] == {0.5: 3, 1: 2, 1.5: 1}


def test_a_log_that_counts_nothing_says_so():
    chart = drawn("loss=3.0\nloss=2.0\nloss=1.5\n")
    assert (x_axis(chart)[1], dots(chart)["loss"]) == ("% of the log", {0: 3, 50: 2, 100: 1.5})


def test_rounding_keeps_a_narrow_curve():
    loss = dots(built(numbers_of({step: 2.3026 - step * 1e-6 for step in range(20)})))["loss"]
    assert len(set(loss.values())) == 20


@pytest.mark.parametrize(("odd", "scale"), [(900, "logarithmic"), (4, None), (-900, None)])
def test_a_spike_is_kept_and_flattens_nothing(odd, scale):
    chart = built(numbers_of(FALLING | {370: odd}))
    assert (dots(chart)["loss"][370], chart["options"]["scales"]["yAxes"][0].get("type")) == (odd, scale)


def test_evaluations_stand_where_they_were_measured_with_the_best_marked():
    losses, scores = {200: 2.9, 400: 2.4, 600: 2.6, 800: 2.8}, {200: 0.5, 800: 0.7}
    chart = built(numbers_of(FALLING, eval_accuracy=scores, eval_loss=losses, eval_entropy=scores))
    assert dots(chart) | {"loss": {}} == {"loss": {}, "eval_loss": losses, "best 2.4": {400: 2.4}}
    assert len(chart["options"]["scales"]["yAxes"]) == 1


def test_a_score_has_an_axis_of_its_own():
    chart = built(numbers_of(FALLING, eval_accuracy={200: 0.5, 800: 0.7}))
    axes = {each["label"]: each.get("yAxisID") for each in chart["data"]["datasets"]}
    assert axes == {"loss": None, "eval_accuracy": "b", "best 0.7": "b"}


def test_a_nan_on_a_logarithmic_axis_has_no_place_where_it_could_be_drawn():
    chart = built(numbers_of({1: 1, 2: 2, 3: 900, 4: math.nan}))
    assert dots(chart)["loss"] == {1: 1, 2: 2, 3: 900, None: None}


def test_no_best_is_marked_where_it_is_not_known_which_way_is_better():
    assert list(dots(built(numbers_of(FALLING, eval_entropy={200: 1, 400: 2})))) == ["loss", "eval_entropy"]


def test_reinforcement_learning_shows_the_reward():
    reward = {10: -1, 20: 0.5, 30: 0.25}
    assert dots(built(numbers_of(FALLING, reward=reward))) == {"reward": reward, "best 0.5": {20: 0.5}}


def test_a_sweep_has_a_line_for_each_of_its_own_runs():
    runs = [run_of(f"lr={rate}", FALLING, is_own=rate > 1, val_acc={500: 0.1, 1000: 1 / rate}) for rate in (1, 2, 4)]
    chart = built(runs=runs)
    assert dots(chart) == {"lr=2": {500: 0.1, 1000: 0.5}, "lr=4": {500: 0.1, 1000: 0.25}, "best 0.5": {1000: 0.5}}
    assert chart["options"]["title"]["text"] == "job: val_acc"


@pytest.mark.parametrize(("labels", "lines"), [(["a", "b"], ["a", "b"]), ([None, None], ["loss"])])
def test_runs_of_unknown_origin_are_drawn_only_if_their_labels_show_a_sweep(labels, lines):
    runs = [run_of(labels[0], FALLING, is_own=False), run_of(labels[1], FALLING)]
    assert list(dots(built(numbers_of(FALLING), runs))) == lines


def test_a_sweep_shows_the_loss_if_a_run_died_before_its_evaluation():
    runs = [run_of("a", FALLING, val_loss={500: 2, 1000: 1}), run_of(None, {10: 3, 20: 4, 30: math.nan})]
    assert list(dots(built(runs=runs))) == ["a", "(NaN) run 2"]


@pytest.mark.parametrize("label", ["trial", "🙂" * 12])
def test_of_many_trials_the_best_and_the_latest_are_drawn(label):
    runs = [run_of(f"{n} {label}", val_loss={1: 300, 2: 100 + abs(n - 77)}) for n in range(200)]
    chart = built(runs=runs)
    assert {f"77 {label}", f"199 {label}", "best 100"} <= set(dots(chart))
    assert chart["options"]["title"]["text"] == f"job: val_loss, {len(dots(chart)) - 1} of 200 runs"


def test_trials_with_one_score_each_are_drawn_in_their_order():
    chart = built(runs=[run_of(None, val_acc={9: score}) for score in (0.5, 0.7, 0.6)])
    assert (x_axis(chart)[1], dots(chart)) == ("run", {"val_acc": {1: 0.5, 2: 0.7, 3: 0.6}, "best 0.7": {2: 0.7}})


def test_labels_that_are_cut_still_differ():
    runs = [run_of(f"learning_rate=0.001 batch_size={size}", FALLING) for size in (32, 64)]
    assert list(dots(built(runs=runs))) == ["1: learning_rate=0.001…", "2: learning_rate=0.001…"]


def test_a_secret_in_a_label_is_masked():
    runs = [run_of(label, FALLING) for label in ("key=hf_" + "a1" * 15, "b")]
    assert list(dots(built(runs=runs))) == ["1: key=hf_***", "b"]


def test_the_local_picture_has_each_line_in_the_colour_that_quickchart_gives_it():
    runs = [run_of(label, {1: 1, 2: height}) for height, label in enumerate(("$\\α$", "_b", "日本"), start=2)]
    stored = msgspec.json.decode(msgspec.json.encode(chart_of(runs=runs)), type=Chart)
    pixels = imread(io.BytesIO(picture.draw(stored)))[..., :3]
    shown = [bool((abs(pixels - to_rgb(colour)).max(axis=2) < 0.002).any()) for colour in COLOURS[:4]]
    assert shown == [True, True, True, False]


@pytest.mark.parametrize("values", [[1.0], [2.0, 2.0], [None, None], [1e-9, None, 1e200]])
def test_any_series_that_an_earlier_release_stored_can_be_drawn(values):
    curves = [Curve("loss", values), Curve("$\\α$", values, limit=2.0)]
    png = picture.draw(Chart("a $x^$", "step", [str(at) for at in range(len(values))], curves, nan_at=0))
    assert imread(io.BytesIO(png)).shape[:2] == (900, 1200)


@pytest.mark.parametrize(
    ("labels", "unit", "places"), [(["1", "9", "10"], "epoch", [1, 9, 10]), (["1", "", "1"], "sample", [1, 2, 3])]
)
def test_the_labels_of_an_earlier_release_become_a_linear_axis(labels, unit, places):
    stored = {"title": "", "unit": "epoch", "labels": labels, "curves": [{"name": "loss", "values": [3, 2, None]}]}
    chart = configuration(charts.url(msgspec.convert(stored | {"nan_at": 2}, Chart), "http://localhost"))
    assert (x_axis(chart)[1], list(dots(chart)["loss"]), marks(chart)) == (unit, places, places[-1:])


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
