"""A container's log: bounded, held back, and out of order."""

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
