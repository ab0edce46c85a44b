import threading
from http.server import HTTPServer

import pytest
from helpers.hub_mock import Hub
from helpers.user import rules, steps


@pytest.fixture
def hub(user, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.forced = [], None
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        user.write(user.home / ".cache/huggingface/token", "sesame\n")
        yield server
        server.shutdown()


def alerts_after_a_finish(user, expect):
    user.job(steps(last=1000), alive=False, expect=expect)
    return user.check()["alerts"]


def test_the_hub_is_asked_only_at_the_end(user, hub):
    process = user.job(steps(last=1000), expect="hf://me/m")
    assert (rules(user.check()), hub.asked) == ({}, [])
    user.end(process)
    assert (rules(user.check()), hub.asked) == ({}, [("/api/models/me/m", "Bearer sesame")])


def test_each_form_of_address_is_found(user, hub):
    saved = ["models/me/m/", "me/m@exp%2Flr", "me/m@refs/pr/3/extra.bin", "me/m/model.bin", "me/m/last"]
    saved += ["me/m/last/a b@1.bin", "me/m/**/*.bin", "datasets/me/d/train.parquet"]
    saved += ["buckets/me/b", "buckets/me/b/run10", "buckets/me/b/run*/model.bin"]
    assert alerts_after_a_finish(user, [f"hf://{name}" for name in saved]) == []


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["me/m@v1", "me/m/README.md", "buckets/me/b/run1"], "is older than the run"),
        (["me/empty", "me/m@v9", "me/m/model", "me/m/*.gguf", "buckets/me/b/run", "me/none"], "is missing"),
    ],
)
def test_what_was_not_saved(user, hub, names, words):
    alerts = alerts_after_a_finish(user, [f"hf://{name}" for name in names])
    assert [(alert["severity"], words in alert["summary"]) for alert in alerts] == [("critical", True)] * len(names)


@pytest.mark.parametrize("name", ["m", "dataset/me/d", "datasets/d", "me/m@", "me/../m", "buckets/me/b@v1"])
def test_a_malformed_address_is_blind(user, hub, name):
    [alert] = alerts_after_a_finish(user, f"hf://{name}")
    assert (alert["rule"], name in alert["evidence"][0], hub.asked) == ("blind", True, [])


@pytest.mark.parametrize(
    ("name", "answer", "words"),
    [
        ("me/m", (401, {}), "HF_TOKEN"),
        ("me/m", (503, {}), "503"),
        ("me/m", (200, "a login page"), "cannot be understood"),
        ("me/m@v1", (404, {}), "404"),
        ("buckets/me/b", (404, {}), "404"),
    ],
)
def test_an_unclear_answer_is_blind(user, hub, name, answer, words):
    hub.forced = answer
    [alert] = alerts_after_a_finish(user, f"hf://{name}")
    assert (alert["rule"], words in alert["evidence"][0]) == ("blind", True)


def test_files_folders_and_globs(user):
    user.job(steps(last=1000), alive=False, expect=["out", "out/*/model.bin", "out/empty", "out/none"])
    user.write("out/7/model.bin", "weights")
    (user.folder / "out/empty").mkdir()
    assert [alert["summary"] for alert in user.check()["alerts"]] == [
        "it finished, but out/empty is missing",
        "it finished, but out/none is missing",
    ]
