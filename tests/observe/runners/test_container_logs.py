"""A container's log: bounded, held back, and out of order."""

import struct
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from helpers.fake_engine import RECORDED, STDERR
from helpers.user import NAN, OOM, kinds, rules, steps

CAUGHT = OOM.replace("<module>", "run").replace("torch.OutOfMemoryError: CUDA out of memory", "ValueError: bad sample")


def frames(first, last, total=5000, seconds=1, more=""):
    def clock(step):
        return f"{step * seconds // 3600}:{step * seconds // 60 % 60:02}:{step * seconds % 60:02}".removeprefix("0:")

    return [
        f"{100 * n // total:3}%|███▌      | {n}/{total} [{clock(n)}<{clock(total - n)}, {seconds:.2f}s/it{more}]"
        for n in range(first, last + 1)
    ]


@pytest.mark.parametrize("kind", ["docker", "podman"])
@pytest.mark.parametrize("recording", ["logs-framed.bin", "logs-tty.bin"])
def test_recorded_logs_are_read_without_their_frames_and_stamps(user, engine, kind, recording):
    engine.kind = kind
    container = engine.add(age=10**9)
    container.raw_log = (RECORDED / kind / recording).read_bytes()
    container.json["Config"]["Tty"] = "tty" in recording
    tail = user.check()["tail"]
    assert tail and all(line.isprintable() and "2026-" not in line for line in tail)


def test_a_stamp_of_the_jobs_own_stays(user, engine):
    container = engine.add()
    container.json["Config"]["Tty"] = True
    container.prints("2026-01-01T00:00:00.123456789Z \x1b[32mstep 7/100\x1b[0m loss=0.5\r\n")
    assert user.check()["tail"] == ["2026-01-01T00:00:00.123456789Z step 7/100 loss=0.5"]


def test_only_a_bounded_tail_is_asked_for_and_then_little_more_than_what_is_new(user, engine):
    container = engine.add()
    container.prints(steps(1, 20_000, total=50_000), over=500)

    def tails_asked():
        engine.requests.clear()
        user.tick()
        return [int(parse_qs(urlsplit(path).query)["tail"][0]) for _, path in engine.requests if "/logs" in path]

    assert tails_asked() == [100, 5000]
    container.prints(steps(20_001, 20_010, total=50_000))
    assert tails_asked() == [100] and user.last["progress"]["step"] == 20_010
    assert sum(file.stat().st_size for file in user.state.glob("*.json")) < 100_000


def test_the_curve_and_the_best_result_outlast_the_tail(user, engine):
    container = engine.add()
    for stretch, score in enumerate((0.9, 0.3, 0.5, 0.6)):
        container.prints(steps(stretch * 1500 + 1, stretch * 1500 + 1400, total=9000))
        container.prints(f"step {stretch * 1500 + 1400}/9000 val_loss={score}\n")
        container.prints(steps(stretch * 1500 + 1401, stretch * 1500 + 1500, total=9000))
        user.tick()
    [result] = user.last["results"]
    assert (result["best"], result["last"], result["sampled"]) == (0.3, 0.6, False)
    assert user.last["sparkline"].startswith("█") and len(user.last["runs"]) == 1


def test_a_nan_between_two_checks_is_read_once(user, engine):
    container = engine.add()
    container.prints(steps())
    user.tick()
    container.prints("step 31/1000 loss=nan\n" + steps(32, 400))
    assert [list(rules(message)) for message in user.tick()] == [["nan"]]
    assert user.tick() == []


def test_lines_that_were_skipped_are_owned_up_to(user, engine):
    container = engine.add()
    container.prints(steps(total=9000), ago=60)
    user.tick()
    container.prints(steps(31, 8000, total=9000), over=50)
    assert user.tick() == [] and any("skipped" in note for note in user.last["notes"])


def test_a_late_bar_is_no_new_run(user, engine):
    container = engine.add()
    container.prints(steps(1, 300, total=5000), ago=20, over=300)
    user.tick()
    container.draws(frames(0, 320), time.time() - 10)
    container.prints(steps(301, 330, total=5000))
    assert user.tick() == [] and (len(user.last["runs"]), user.last["progress"]["step"]) == (1, 330)


def test_a_bar_alone_gives_progress_and_nan_and_half_a_frame_is_never_read(user, engine):
    container = engine.add(age=3 * 3600)
    bar = [frames(n, n, seconds=2, more=f", loss={3 - n / 2000:.3f}")[0] for n in range(4001)]
    bar += frames(4001, 4800, seconds=2, more=", loss=nan")
    for drawn in (1000, 1300, 4000):
        container.pieces.clear()
        container.draws(bar[:drawn], container.started + 400)
        assert user.tick() == []
        assert drawn - 300 < user.last["progress"]["step"] < drawn and user.last["progress"]["total"] == 5000
    container.pieces.clear()
    container.draws(bar, container.started + 400)
    assert kinds(user.tick()) == [("alert", {"nan": "critical"})]


def test_the_old_stamps_of_a_long_bar_are_no_stall(user, engine):
    container = engine.add(age=4 * 3600)
    container.draws(frames(0, 4700, seconds=3), container.started + 600)
    assert user.check()["status"] == "ok"


def test_frames_that_podman_has_reversed_are_put_in_order(user, engine):
    engine.kind = "podman"
    container = engine.add()
    container.piece("\r".join(["Starting", *reversed(frames(1, 40))]).encode() + b"\n", time.time() - 40, STDERR)
    assert user.check()["progress"]["step"] == 40


@pytest.mark.parametrize(
    "line", ["", "Starting", "\r" + frames(20, 20, total=20)[0], "\r" + frames(90, 90, total=90)[0]]
)
def test_a_bar_that_podman_has_added_to_the_line_before_is_followed(user, engine, line):
    engine.kind = "podman"
    container, at = engine.add(), time.time() - 100
    for step in (30, 60, 90):
        bar = frames(0, step, total=90, more=", loss=0.5")
        container.pieces.clear()
        container.piece("\r".join([line, *reversed(bar)]).encode() + b"\n", at, STDERR)
        user.tick()
        assert (user.last["progress"]["step"], user.last["progress"]["total"]) == (step, 90)


def test_frames_that_podman_has_read_at_once_are_no_new_run(user, engine):
    engine.kind = "podman"
    container, bar = engine.add(), frames(0, 89, total=200, more=", loss=0.5")
    entries = [*bar[84:], *reversed(bar[:84])]
    container.piece("\r".join(["Starting", *entries]).encode() + b"\n", time.time() - 90, STDERR)
    report = user.check()
    assert (report["progress"]["step"], len(report["runs"])) == (89, 1)


def test_a_line_that_podman_has_read_with_a_frame_stays_before_the_later_frames(user, engine):
    engine.kind = "podman"
    container, bar, at = engine.add(), frames(0, 450), int(time.time()) - 100
    for step in range(100, 401, 100):
        line = f"\r{bar[step]}step {step}/5000 loss={0.5 + 20 / step:.4f}"
        container.piece(f"{line}\r\n".encode(), at)
        if step == 300:
            user.tick()
        container.pieces.pop()
        container.piece("\r".join([line, "", *bar[step + 99 : step : -1]]).encode() + b"\n", at)
    user.tick()
    report = user.last
    assert (report["metrics"]["loss"], len(report["runs"]), report["sparkline"][0]) == (0.55, 1, "█")
    assert "450/5000" in report["tail"][-1]


def test_a_frame_that_came_while_podman_answered_is_not_read_twice(user, engine):
    engine.kind = "podman"
    container, bar, at = engine.add(), frames(0, 90, more=", loss=0.5"), int(time.time()) - 100
    container.piece("\r".join(["Starting", *bar[49::-1]]).encode() + b"\n", at)
    container.piece(f"\r{bar[50]}".encode(), at + 30)
    user.tick()
    container.pieces.clear()
    container.piece("\r".join(["Starting", *bar[::-1]]).encode() + b"\n", at)
    user.tick()
    assert (user.last["progress"]["step"], len(user.last["runs"])) == (90, 1)


def test_a_nan_whose_line_is_no_longer_kept_quotes_no_empty_line(user, engine):
    container = engine.add()
    container.prints(steps(total=9000) + "".join(f"step {step}/9000 loss=nan\n" for step in range(31, 3000)))
    user.tick()
    user.tick()
    [alert] = user.last["alerts"]
    assert alert["rule"] == "nan" and all(alert["evidence"])


@pytest.mark.parametrize("has_a_terminal", [False, True])
def test_of_the_endless_bar_that_newer_podman_gives_the_end_is_read(user, engine, has_a_terminal):
    """Each frame is a piece, stamped in local time."""
    engine.kind = "podman"
    container = engine.add()
    stamp = time.strftime("%Y-%m-%dT%H:%M:%S.123456789+01:00", time.gmtime(time.time() + 3600))
    pieces = [f"{stamp} \r{frame}".encode() for frame in frames(1, 30_000, total=90_000, more=", loss=0.5")]
    container.json["Config"]["Tty"] = has_a_terminal
    container.raw_log = b"".join(
        piece if has_a_terminal else struct.pack(">BxxxI", STDERR, len(piece)) + piece for piece in pieces
    )
    report = user.check()
    assert (report["status"], report["progress"]["step"]) == ("ok", 30_000) and "+01:00" not in "".join(report["tail"])


def test_lines_that_rotation_has_taken_are_owned_up_to(user, engine):
    container = engine.add()
    container.prints(steps(), ago=60)
    user.tick()
    container.pieces.clear()
    container.prints(steps(500, 520))
    assert user.tick() == [] and any("skipped" in note for note in user.last["notes"])


def test_a_sweeps_runs_keep_their_labels_and_results_when_they_outgrow_the_tail(user, engine):
    container, sent = engine.add(), []
    for text in (
        "=== lr=1 ===\n" + steps(1, 500, 3000) + "step 500/3000 val_loss=0.25\n" + steps(501, 2000, 3000),
        steps(2001, 3000, 3000) + "step 3000/3000 val_loss=0.75\n=== lr=2 ===\n" + steps(1, 2000, 3000),
        OOM + "=== lr=3 ===\n" + steps(1, 2000, 3000),
        steps(2001, 2500, 3000),
        steps(2501, 3000, 3000),
    ):
        container.prints(text)
        sent += user.tick()
    container.become("finished")
    sent += user.tick()
    assert [message["status"] for message in sent] == ["warning", "warning"]
    assert sent[-1]["summary"].startswith("2 of 3 runs finished")
    runs = user.last["runs"]
    assert ([run["label"] for run in runs], runs[0]["results"][0]["best"]) == (["lr=1", "lr=2", "lr=3"], 0.25)


def test_a_run_that_crashed_before_the_first_check_is_the_containers_own(user, engine):
    engine.add().prints("=== lr=1 ===\n" + steps() + OOM + "=== lr=2 ===\n" + steps())
    [message] = user.tick()
    assert message["summary"] == "lr=1: CUDA out of memory at step 30 of 1,000; the job goes on"


def test_a_run_that_has_outgrown_the_tail_is_not_taken_for_a_resumed_one(user, engine):
    container = engine.add()
    for first in (1, 1501, 3001):
        container.prints(steps(first, first + 1499, total=4500))
        user.tick()
    container.become("finished")
    assert user.tick()[0]["summary"].startswith("finished 4,500 steps")


def test_silence_alone_is_only_a_warning(user, engine):
    engine.add(age=7200).prints(steps(), ago=3600, over=60)
    [alert] = user.check()["alerts"]
    assert (alert["rule"], alert["severity"]) == ("stall", "warning") and "held back" in alert["advice"][0]


def test_silence_is_nothing_while_the_next_piece_of_a_bar_fills(user, engine):
    container = engine.add(age=7000)
    container.draws(frames(0, 330, seconds=10), container.started)
    assert user.check()["status"] == "ok"


def test_an_empty_log_gets_a_note_on_how_to_show_the_steps(user, engine):
    engine.add()
    report = user.check()
    assert report["status"] == "ok" and any("PYTHONUNBUFFERED" in note for note in report["notes"])


def test_an_error_that_it_may_have_caught_is_no_hang(user, engine):
    engine.add().prints(steps() + CAUGHT, ago=300)
    assert user.check()["status"] == "ok"


def test_a_fatal_error_in_a_container_that_lives_on_is_critical(user, engine):
    engine.add().prints(steps() + OOM, ago=300)
    assert rules(user.check()) == {"error": "critical"}


@pytest.mark.parametrize(("deadline", "alerts"), [("130m", {}), ("100m", {"deadline": "warning"})])
def test_a_log_with_no_clock_is_timed_by_its_stamps(user, engine, deadline, alerts):
    """Ten minutes to start, and 100 for all steps, of which only the latest are in the tail."""
    engine.add(age=3600).prints(steps(1, 10_000, total=20_000), over=3000)
    user.edit(deadline=deadline)
    report = user.check()
    assert rules(report) == alerts and report["progress"]["eta_seconds"] == pytest.approx(3000, rel=0.05)


def test_nan_in_a_line_with_no_end_is_read_once_the_container_is_over(user, engine):
    container = engine.add("finished")
    container.prints(steps())
    container.piece(b"\r" + b" " * 5000 + b"\r" + NAN.strip().encode(), time.time())
    assert "nan" in rules(user.check())


def test_the_time_left_by_a_late_bar_shrinks_as_losses_come(user, engine):
    """Trainer's lines have no step. 400 steps take 2,000 s, and the bar's last piece came at about step 290."""
    container = engine.add(age=1900)
    for step in range(10, 381, 10):
        line = f"{{'loss': {0.5 + 20 / step:.4f}, 'learning_rate': 0.0001, 'epoch': {step / 400}}}\n"
        container.piece(line.encode(), container.started + 5 * step)
        if step == 290:
            container.draws(frames(0, 330, total=400, seconds=5), container.started + 5 * step)
    user.edit(deadline="36m")
    report = user.check()
    assert report["status"] == "ok" and report["progress"]["eta_seconds"] < 200
