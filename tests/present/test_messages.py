"""What a message shows of a finish, a crash and a sweep."""

import re
import time

import pytest
from helpers.judging import job_with, look
from helpers.sending import event, incident
from helpers.user import NAN, OOM, backdate, steps
from msgspec.structs import replace

from watcher.deliver import posting
from watcher.deliver.decide import Policy
from watcher.deliver.message import compose
from watcher.deliver.outbox import Event
from watcher.jobfile.schema import Target
from watcher.model.checkpoints import Checkpoints
from watcher.model.log import Cursor, Log
from watcher.model.results import Result
from watcher.model.run import JobStatus, RunState, Sample
from watcher.model.runner import RunnerStatus
from watcher.model.series import Numbers, Pacing, Point, Progress, Series
from watcher.model.snapshot import Snapshot
from watcher.model.sweep import Run
from watcher.model.verdict import Notice, Verdict, Watch
from watcher.notifiers import dialects
from watcher.present import report
from watcher.present.picture import Picture

BAR = "100%|██████████| 200/200 [00:34<00:00,  6.34it/s]"
BEST = Result("eval_loss", 4.91, 3.04, 20, None, "lower")
ALL_STEPS = Progress(200, 200, fraction=1)
RISEN = Notice("eval_loss has risen since step 20", rule="overfit")


def message_of(shown, kind="end"):
    return compose(job_with(), [Event(time.time(), kind, shown.status, shown.summary, (), shown)], 0, Picture())


def finished(summary="finished at step 200 of 200", progress=ALL_STEPS, pacing=None, **verdict):
    numbers = Numbers({"loss": Series("loss", [Point(0.21)])}, progress=progress, pacing=pacing or Pacing(began=True))
    runner = RunnerStatus(phase="ended", started=1e9, ended=1e9 + 11_520, details={"nodes": "gpu-box-2"})
    log = Log(tail=[BAR] * 5, cursors=[Cursor("/home/me/sft.log", 0, 0)])
    snapshot = Snapshot(2e9, runner=runner, is_local=False, log=log, numbers=numbers, exit_code=0)
    snapshot.checkpoints = Checkpoints("/out/checkpoint-200", "/out/checkpoint-20")
    status = JobStatus("finished", summary, evidence=[BAR])
    return report.build(
        replace(job_with("name: sft\nchart: off"), pid=None, slurm="7"), snapshot, Verdict(status, **verdict)
    )[0]


def trials(count):
    def trial(n):
        if n % 50 == 2:
            return Run(label=f"lr={n}", state="failed", summary="CUDA out of memory at step 19 of 50")
        score = 0.5 + abs(n - 4) / 100
        return Run(label=f"lr={n}", state="finished", results=[Result("val_loss", score, score, 50, None, "lower")])

    return [trial(n) for n in range(1, count + 1)]


def test_a_finish():
    message = message_of(replace(finished(results=[BEST], notices=[RISEN]), slurm=None))
    assert message.title == "OK sft: finished 200 steps in 3h 12m; best eval_loss 3.04 at step 20"
    *lines, started = (line.rstrip() for line in message.body.splitlines())
    assert lines == [
        "  Notice    eval_loss has risen since step 20",
        "",
        "  Results   eval_loss 4.91 (best 3.04 at step 20)",
        "  Loss      0.21",
        "  Last      /out/checkpoint-200",
        "  Best      /out/checkpoint-20",
        "  Where     gpu-box-2:/home/me/sft.log",
    ]
    assert started.startswith("  Started   Sep 0")


@pytest.mark.parametrize(
    ("facts", "summary"),
    [
        (
            {"results": [replace(BEST, sampled=True)]},
            "finished 200 steps in 3h 12m; best sampled eval_loss 3.04 at step 20",
        ),
        ({"results": [Result("eval_entropy", 1.5)]}, "finished 200 steps in 3h 12m; eval_entropy 1.5"),
        (
            {"summary": "finished at step 9 of 200", "progress": Progress(9, 200)},
            "finished at step 9 of 200, in 3h 12m",
        ),
        ({"pacing": Pacing(began=True, fraction_at_start=0.5)}, "finished at step 200 of 200, in 3h 12m"),
        (
            {"progress": Progress(40, 40, epochs=6), "pacing": Pacing(began=True, per_epoch=True, complete=True)},
            "finished 6 epochs in 3h 12m",
        ),
    ],
)
def test_a_finish_claims_only_what_is_so(facts, summary):
    assert finished(**facts).summary == summary


def test_a_sweep():
    message = message_of(finished("3 of 4 runs finished", runs=trials(4), results=[BEST]))
    assert message.title == "OK sft: 3 of 4 runs finished in 3h 12m; best val_loss 0.5 with lr=4"
    assert message.body.split("\n\n")[0].splitlines() == [
        "  lr=1  finished  val_loss 0.53",
        "  lr=2  CUDA out of memory at step 19 of 50",
        "  lr=3  finished  val_loss 0.51",
        "  lr=4  finished  val_loss 0.5 (best)",
    ]
    assert "checkpoint" not in message.body


def test_a_sweep_of_200_fits_the_smallest_chat_with_its_best_and_its_failures():
    text = dialects.fitted("discord.j2", message_of(finished(runs=trials(200))), 1990)
    assert (text.count("out of memory"), text.count("(best)"), text.count("\nlr=")) == (4, 1, 12)
    assert ("and 188 more: 188 finished" in text, "gpu-box-2:/home/me/sft.log" in text) == (True, True)


def raised(error, prefix=""):
    lines = [
        "Traceback (most recent call last):",
        '  File "/w/train.py", line 9, in step',
        "    y = f(x)",
        "        ^^^^",
    ]
    return "".join(f"{prefix}{line}\n" for line in (*lines, error))


@pytest.mark.parametrize(
    ("log", "error"),
    [
        (OOM, "Tried to allocate"),
        (raised("lib.errors.ShapeError: 3 is not 4"), "3 is not 4"),
        (raised("ShapeError: 3 is not 4", "[rank1]: ") + "[launch.py] Killing subprocess 12\n" * 5, "3 is not 4"),
    ],
)
def test_a_crash_shows_its_error_once_and_no_frames(user, log, error):
    message = message_of(look(steps() + log, alive=False))
    text = message.title + message.body
    assert (text.count(error), "^^" in text, "│" in text, "train.py:" in text) == (1, False, False, True)
    assert ("rank 1" in text) == ("[rank1]" in log)


def test_the_rest_of_an_errors_message_is_kept(user):
    message = message_of(look(steps() + raised("ShapeError: they differ") + "Expected 3 and got 4.\n", alive=False))
    assert message.body.endswith("\n\n  │ Expected 3 and got 4.")


def test_of_many_bars_the_last_is_shown_as_numbers(user):
    bars = "".join(f" {n}%|██        | {n}/100 [00:{n}<01:00, 1.0it/s, loss=2]\n" for n in range(20, 30))
    assert message_of(look(bars, alive=False)).body.endswith("\n\n  │ 29% 29/100 [00:29<01:00, 1.0it/s, loss=2]")


def test_no_checkpoint_is_offered_to_resume_from_after_a_nan(user):
    for log, label in ((OOM, "Resume"), (NAN + OOM, "Last")):
        shown = look(steps(1, 998) + log, alive=False, checkpoints=Checkpoints("/out/9.pt"))
        assert f"  {label:9} /out/9.pt\n" in message_of(shown).body


def test_a_job_without_a_loss_is_told_that_nan_was_not_watched(user):
    assert "NaN was not watched" in message_of(look("working\n", alive=False, exit_code=0)).body
    assert "NaN is not watched" in message_of(look("step 1/9\nstep 2/9\nstep 3/9\n"), "status").body
    assert "NaN" not in message_of(look(steps(), alive=False, exit_code=0)).body


def test_a_job_that_was_silent_before_its_end_has_its_whole_duration(user):
    process = user.job(exit_file="train.exit")
    user.tick()
    user.end(process)
    ended = user.write("train.exit", "0").stat().st_mtime
    backdate(user.log, 100)
    user.tick()
    assert user.last["process"]["seconds"] == round(ended - user.last["process"]["started"]) > 0


def test_without_an_exit_file_it_ran_until_it_was_last_seen():
    past = RunState(started=1000, samples=[Sample(1480)])
    snapshot = Snapshot(2000, past, True, RunnerStatus(phase="ended"), log=Log(modified=1023))
    assert report.build(job_with(), snapshot, Verdict(JobStatus("gone")))[0].process.seconds == 480


@pytest.mark.parametrize(("watched", "shown"), [(True, ["as of step 50: " + RISEN.summary]), (False, [])])
def test_the_finish_recalls_a_notice_that_no_longer_holds_unless_it_is_muted(watched, shown):
    job, outboxes = replace(job_with(), notify=(Target(url="json://a"),)), {}
    for state, notices, is_watched in (("running", [RISEN], True), ("finished", [], watched)):
        verdict = Verdict(JobStatus(state), notices=notices, watches={"overfit": Watch()} if is_watched else {})
        built, _ = report.build(job, Snapshot(0, numbers=Numbers(progress=Progress(50))), verdict)
        posting.post(outboxes, posting.News(job, verdict, built), Policy())
    [(notice, end)] = [outbox.pending for outbox in outboxes.values()]
    assert (notice.kind, [each.summary for each in end.report.notices]) == ("notice", shown)


def test_a_message_that_must_be_cut_still_says_where_to_look():
    text = dialects.fitted("text.j2", message_of(finished(runs=trials(200))), 300)
    assert (len(text.encode()) <= 300, text.startswith("lr=1 ")) == (True, True)
    assert text.endswith("…\n\nWhere     gpu-box-2:/home/me/sft.log")


def test_advice_that_two_alerts_share_is_given_once():
    both = event("alert", incident("nan"), incident("alive"))
    both.report.alerts[0].advice, both.report.alerts[1].advice = ["lower the rate"], ["lower the rate", "resume"]
    assert re.findall("Try: .*", message_of(both.report).body) == ["Try: lower the rate.", "Try: resume."]
