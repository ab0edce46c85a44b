"""A job with no log, in a real pane or on a bare terminal. Its job file holds only its PID."""

import json
import os
import signal
import time

import psutil
import pytest
from helpers.panes import COMMAND, SHELL, Pane
from helpers.user import BIN, OOM, kinds, rules, steps, until

both = pytest.mark.parametrize("program", ["tmux", "screen"])
OTHER_ERROR = 'Traceback (most recent call last):\n  File "/work/plot.py", line 3, in <module>\nKeyError: "plot"\n'


@pytest.fixture(autouse=True)
def inbox(user):
    user.configure(notify=user.inbox_target)


def in_shell(user, program="tmux", **options):
    return Pane(user, program, SHELL, **options)


def everything_kept(user):
    stored = [path.read_text() for path in user.state.rglob("*") if path.is_file()]
    return "".join([*stored, json.dumps([user.inbox(), user.last])])


@both
def test_a_crash_is_explained_with_nothing_that_was_typed_or_that_other_commands_printed(user, program):
    pane = in_shell(user, program)
    user.write("other.txt", "step 7/9 loss=nan\n" + OTHER_ERROR)
    pane.type("cat other.txt; PW=before1\n", "KeyError")
    pane.start(f"PW=before2 {COMMAND}")
    pane.print(steps())
    pane.type("during1\necho loss=nan during2\nduring3")
    pane.print(steps(31, 40) + "lr=0.001 key hf_" + "a1" * 17 + "\n")
    crons = ["env", "-i", f"HOME={user.home}", f"PATH={BIN}", f"LD_LIBRARY_PATH={os.environ['LD_LIBRARY_PATH']}"]
    assert user.tick(under=crons) == []
    assert (user.last["summary"], user.last["status"]) == ("running at step 40 of 1,000", "ok")
    kept = everything_kept(user)

    pane.end(steps(41, 50) + OOM.replace("GiB", "GiB. GPU 0 has a total capacity of 23.65 GiB"), then="during3")
    pane.type("\ncat other.txt; PW=after1\n", "KeyError")
    [message] = user.tick()
    [alert] = message["alerts"]
    assert (alert["cause"], alert["summary"]) == ("gpu_oom", "CUDA out of memory at step 50 of 1,000")
    assert alert["evidence"][0].endswith("total capacity of 23.65 GiB")
    kept += everything_kept(user)
    assert [word for word in ("before1", "before2", "during", "after1", "KeyError", "a1a1") if word in kept] == []
    assert (user.tick(), user.last["state"]) == ([], "failed")


@both
def test_a_bar_is_followed_to_a_clean_finish(user, program):
    def bar(step):
        return f"\r{step}%|███▍   | {step}/100 [00:{step // 2}<00:10, 2.0it/s, loss={1 / step:.3f}]"

    pane = in_shell(user, program, prompt="sft ~> ")
    pane.start()
    pane.print(bar(40))
    pane.type("hunter2")
    assert (user.tick(), user.last["progress"]["step"]) == ([], 40)
    assert "hunter2" not in everything_kept(user)
    pane.end(bar(100) + " " * 8 + "\n{'eval_loss': 0.25}\n", then="hunter2")
    [message] = user.tick()
    assert (message["state"], message["status"], message["results"][0]["last"]) == ("finished", "ok", 0.25)


def test_a_loss_above_a_bar_does_not_get_the_step_of_the_last_check(user):
    def trainers(epoch, loss):
        return f"\r\x1b[K{{'loss': {loss}, 'epoch': {epoch}}}\n 9%|█  | {epoch * 10:.0f}/100 [00:10<01:30, 1.0it/s]"

    pane = in_shell(user)
    pane.start()
    pane.print(trainers(0.5, 2.1))
    user.tick()
    pane.say(trainers(1.5, 1.9) + trainers(2.5, "nan"))
    pane.wait_for("25/100")
    [message] = user.tick()
    assert (message["summary"], message["progress"]["step"]) == ("loss is NaN at epoch 2.5", 25)


def test_a_pane_that_scrolls_is_read_as_one_log(user):
    pane = in_shell(user, history=600)
    pane.start()
    pane.print("step 1/9000 loss=99\n" + steps(2, 500, 9000))
    assert user.tick() == []
    pane.print(steps(501, 1000, 9000) + "step 1001/9000 loss=nan\n" + steps(1002, 1050, 9000))
    assert kinds(user.tick()) == [("alert", {"nan": "warning"})]
    for first, last in ((1051, 1500), (1501, 3000), (3001, 3400)):
        pane.print(steps(first, last, 9000))
        assert (user.tick(), user.last["progress"]["step"], len(user.last["runs"])) == ([], last, 1)
    assert user.last["sparkline"].startswith("█")  # the first loss is long gone from the pane
    pane.end(steps(3401, 5000, 9000) + OOM)
    assert user.tick()[0]["summary"] == "CUDA out of memory at step 5,000 of 9,000"
    assert len(everything_kept(user)) < 100_000


def test_an_error_is_no_hang_while_the_job_prints_prose(user, clock):
    pane = in_shell(user)
    pane.start()
    pane.print(steps() + OTHER_ERROR)
    user.tick(under=clock(0))
    pane.print("carrying on\n")
    os.utime(pane.job.terminal(), (time.time() + 300,) * 2)
    assert kinds(user.tick(under=clock(5))) == []
    assert kinds(user.tick(under=clock(10))) == [("alert", {"error": "critical"})]


def test_typing_does_not_hide_a_stall_and_a_step_ends_it(user, clock):
    pane = in_shell(user)
    pane.start()
    pane.print(steps())
    user.tick(under=clock(0))
    pane.type("hello\n")
    [message] = user.tick(under=clock(45))
    assert (rules(message), message["alerts"][0]["evidence"]) == ({"stall": "critical"}, [steps(30).strip()])
    pane.print(steps(31, 35))
    assert kinds(user.tick(under=clock(50))) == [("recovery", {})]


@both
@pytest.mark.parametrize(("seen", "state"), [(OOM, "failed"), ("", "gone")])
def test_a_pane_that_closes_with_its_job_leaves_what_was_seen(user, program, seen, state):
    pane = Pane(user, program, COMMAND)
    pane.register()
    pane.print(steps() + seen)
    user.tick()
    assert any("may close with it" in note for note in user.last["notes"])
    pane.end(then=None)
    [message] = user.tick()
    assert (message["state"], message["status"], message["progress"]["step"]) == (state, "critical", 30)
    assert ("CUDA out of memory" if seen else "may well have finished") in message["summary"]


def test_a_pane_that_remains_gives_the_exit_status(user):
    pane = Pane(user, "tmux", COMMAND)
    pane.ask("set", "-g", "remain-on-exit", "on")
    pane.register()
    pane.print(steps())
    user.tick()
    pane.end(then=None)

    def is_dead():
        pane.ask("run-shell", "true")  # a busy tmux may notice a child's end only when another child ends
        return "Pane is dead" in pane.shown()

    until(is_dead)
    assert user.tick()[0]["evidence"] == ["exit status 0"]


def test_the_commands_on_either_side_of_it_in_one_line_are_not_the_job(user):
    pane = in_shell(user)
    user.write("other.txt", steps(1, 8, 9) + "step 9/9 loss=nan\n" + OTHER_ERROR)
    pane.start(f"cat other.txt; {COMMAND}; cat other.txt")
    pane.print(steps(1, 30, 40))
    assert (user.tick(), len(user.last["runs"])) == ([], 1)
    pane.end(steps(31, 40, 40))
    [message] = user.tick()
    assert (message["state"], message["status"], len(message["runs"])) == ("finished", "ok", 1)


def test_after_a_clear_a_later_error_is_not_the_jobs(user):
    pane = in_shell(user)
    user.write("other.txt", OTHER_ERROR)
    pane.start()
    pane.print(steps())
    user.tick()
    pane.end()
    pane.type("printf '\\33[H\\33[2J\\33[3J'; cat other.txt\n", "KeyError")
    [message] = user.tick()
    assert (message["state"], "KeyError" in everything_kept(user)) == ("gone", False)
    assert "its last lines could not be read" in message["summary"]


def test_a_kill_is_read_from_the_shell_even_behind_an_editor(user):
    pane = in_shell(user)
    pane.start()
    pane.print(steps())
    user.tick()
    pane.job.kill()
    pane.wait_for("Killed")
    pane.type("printf '\\33[?1049h%s\\n' loss={nan,inf}; read\n", "loss=inf")
    [message] = user.tick()
    assert (rules(message), message["alerts"][0]["cause"]) == ({"alive": "critical"}, "killed")


def test_a_job_in_the_background_is_not_read_until_it_is_in_front_again(user):
    pane = in_shell(user)
    user.write("other.txt", "step 7/9 loss=nan\n")
    pane.start(f"{COMMAND} &")
    pane.type("cat other.txt\n", "loss=nan")
    assert (user.tick(), user.last["status"]) == ([], "ok")
    assert any("in the background" in note for note in user.last["notes"])
    pane.type("fg\n", f"fg {COMMAND}")
    pane.print(steps())
    assert (user.tick(), user.last["summary"]) == ([], "running at step 30 of 1,000")


def test_a_server_that_does_not_answer_is_blind(user):
    pane = in_shell(user)
    pane.start()
    os.kill(pane.server, signal.SIGSTOP)
    report = user.check()
    assert (report["state"], rules(report)) == ("running", {"blind": "unknown"})
    assert "tmux gave no answer" in report["alerts"][0]["evidence"][0]


def test_a_bare_terminal_is_a_clock_and_is_never_read(user, clock):
    ours, jobs = os.openpty()
    inherited = {**os.environ, "TMUX": f"{user.folder}/socket,1,0", "TMUX_PANE": "%0"}
    process = user.start(stdin=jobs, stdout=jobs, stderr=jobs, env=inherited, start_new_session=True)
    user.write("job.yaml", f"pid: {process.pid}\n")
    os.write(ours, b"keys\n")
    assert user.tick(under=clock(0)) == []
    assert any("its errors and its finish are not seen" in note for note in user.last["notes"])
    os.utime(jobs, (time.time() + 300,) * 2)
    [message] = user.tick(under=clock(45))
    assert (rules(message), "nothing has been printed" in message["summary"]) == ({"stall": "critical"}, True)
    os.utime(jobs, (time.time() + 49 * 60,) * 2)
    assert kinds(user.tick(under=clock(50))) == [("recovery", {})]

    user.end(process)
    until(lambda: not psutil.pid_exists(process.pid))
    [message] = user.tick(under=clock(55))
    assert (message["state"], message["status"]) == ("gone", "critical")
    assert "may well have finished" in message["summary"]
    assert os.read(jobs, 99) == b"keys\n"
    os.close(ours)
    os.close(jobs)
