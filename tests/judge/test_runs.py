"""A log's runs are told apart, labelled and summed up. The logs in data/sweeps are from real runs."""

import os
import time

import pytest
from helpers.judging import fired, look, read
from helpers.user import DATA, OOM, steps

from watcher.model.process import Identity, Member, Process
from watcher.observe.logs.reader import Request, read_source
from watcher.observe.logs.reading.fetched import FetchedText
from watcher.observe.logs.runs import earlier_runs

LAUNCHED = "launched: on\n"
NO_MODULE = 'Traceback (most recent call last):\n  File "/work/eval.py", line 1, in <module>\n'
NO_MODULE += "    import sacrebleu\nModuleNotFoundError: No module named 'sacrebleu'\n"
DONE = steps(1, 30, 30)
CRASH = steps(1, 12, 30) + OOM


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    """How many runs are read must not depend on how busy this machine is."""
    monkeypatch.setattr(earlier_runs, "_OVERTIME_SECONDS", 600)


def ended(text, exit_code=0, keys=LAUNCHED, **facts):
    return look(text, alive=False, exit_code=exit_code, keys=keys, **facts)


def recorded(name):
    return (DATA / f"sweeps/{name}.log").read_bytes()


def states(report):
    return " ".join(run.state for run in report.runs)


def labels(report):
    return [run.label for run in report.runs]


@pytest.mark.parametrize(
    ("name", "exit_code", "expected", "status", "summary"),
    [
        (
            "shell_loop_with_evaluations",
            0,
            "finished finished failed finished finished",
            "warning",
            "4 of 5 runs finished; lr=2 ran out of GPU memory at step 19",
        ),
        (
            "shell_loop",
            0,
            "finished failed finished finished finished",
            "warning",
            "3 of 5 runs finished; lr=0.1 ran out of GPU memory at step 14, and 1 more failed",
        ),
        (
            "hydra",
            1,
            "finished failed finished",
            "critical",
            "2 of 3 runs finished; lr=0.2 ran out of GPU memory at step 14",
        ),
        (
            "optuna",
            0,
            "finished failed finished finished failed finished",
            "warning",
            "4 of 6 runs finished; trial 1 ran out of GPU memory at step 12, and 1 more failed",
        ),
        ("kfold", 0, "finished finished finished", "ok", "3 of 3 runs finished"),
        ("resume", 0, "failed finished", "ok", "finished at step 30 of 30, after 1 failed attempt"),
        ("trl_resume", 0, "failed finished", "ok", "finished at step 100 of 100, after 1 failed attempt"),
        ("torchrun", 0, "failed finished", "ok", "finished at step 30 of 30, after 1 failed attempt"),
        (
            "crash_loop",
            0,
            "failed failed failed failed",
            "critical",
            "CUDA out of memory at step 8 of 30; it crashed 4 times",
        ),
        (
            "trainer_loop",
            0,
            "finished failed finished",
            "warning",
            "2 of 3 runs finished; run 2 ran out of GPU memory at step 6",
        ),
    ],
)
def test_real_sweeps(name, exit_code, expected, status, summary):
    report = ended(recorded(name), exit_code)
    assert (states(report), report.status, report.summary.partition("; best")[0]) == (expected, status, summary)


def test_optuna_tells_its_trials_apart_when_their_steps_were_buffered():
    report = ended(recorded("optuna_buffered"))
    assert states(report) == "finished failed finished finished failed finished"


def test_each_run_has_its_own_numbers():
    runs = ended(recorded("shell_loop_with_evaluations")).runs
    assert [(run.label, run.cause, run.step, run.total, run.loss) for run in runs[1:3]] == [
        ("lr=1", None, 50, 50, 0.4444),
        ("lr=2", "gpu_oom", 19, 50, 0.489),
    ]
    assert [run.results[0].last for run in runs if run.results] == [0.687, 0.5444, 0.547, 0.5129]


@pytest.mark.parametrize(
    ("heading", "label"),
    [
        ("=== lr={} ===", "lr=2"),
        ("lr={}", "lr=2"),
        ("Running experiment with lr={}, batch_size=8", "lr=2 batch_size=8"),
        ("2026-01-01 12:00:00,123 - INFO - Starting fold {} of 2", "fold 2"),
        ("[Trial {}]", "trial 2"),
        ("Run #{0}: dropout=0.{0}", "dropout=0.2"),
        ("+ python train.py --lr {} --fp16", "lr=2"),
        (">>> resnet{}0", "resnet20"),
        ("Fold {} accuracy: 0.91", None),
        ("***** Running training *****", None),
    ],
)
def test_labels(heading, label):
    report = ended("".join(f"{heading.format(number)}\n{DONE}" for number in (1, 2)))
    assert (states(report), labels(report)[1]) == ("finished finished", label)


def keras(epochs):
    row = "Epoch {0}/20\n20/20 [==========] - 2s 5ms/step - loss: {1:.4f} - accuracy: 0.5\n"
    return "".join(row.format(epoch, 2 / epoch) for epoch in range(1, epochs + 1))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (DONE * 3, "finished finished finished"),
        (DONE + steps(1, 50, 50) + steps(1, 20, 20), "finished finished finished"),
        (keras(20) + keras(7) + OOM + keras(20), "finished failed finished"),
        (DONE + steps(1, 9, 30) + "run.sh: line 3: 811 Killed  python train.py\n" + DONE, "finished failed finished"),
        (DONE + steps(1, 9, 30) + DONE, "finished gone finished"),
        (f"Fold 1\n{DONE}Fold 2\n{NO_MODULE}Fold 3\n{DONE}", "finished failed finished"),
        (NO_MODULE + DONE, "failed finished"),
        (CRASH + "Resuming from ckpt/12.pt\n" + steps(13, 30, 30), "failed finished"),
        ("step,loss\n" + "".join(f"{n},{2 / n:.3f}\n" for n in range(1, 31)) * 2, "finished finished"),
    ],
    ids=["alike", "totals", "epochs", "killed", "silent", "no step", "at once", "no setback", "csv"],
)
def test_runs_are_told_apart(text, expected):
    assert states(ended(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"step {n % 10 + 1}/10 loss={2 / (n + 1) ** 0.5:.4f}\n" for n in range(40)),
        steps(1, 10, 30) + NO_MODULE + steps(11, 30, 30),
        "".join(
            f"[rank{rank}]: step {n}/30 loss=0.5\n"
            for first in (1, 11, 21)
            for rank in (0, 1)
            for n in range(first, first + 10)
        ),
        f"=== Fold 1 ===\n{DONE}=== Results ===\nFold 1: 0.91\nbest lr=0.1\n",
        f"=== Stage 1 ===\n{DONE}=== Stage 2 ===\naccuracy 0.9\n",
    ],
    ids=["uncounted epochs", "a child's crash", "ranks", "a report", "a stage that does not train"],
)
def test_what_is_one_run(text):
    report = ended(text)
    assert (states(report), fired(report)) == ("finished", {})


def test_runs_of_one_length_do_not_look_like_one_to_evenly_spaced_samples():
    run = steps(1, 40, 40)
    log = read(run * 33, over=False)
    assert (log.numbers.series["loss"].points[0].position, log.has_unread_runs) == (32 * len(run), True)


def test_a_crash_is_found_among_more_runs_than_a_check_reads():
    short = steps(1, 6, 6)
    log = read(f"lr=1\n{CRASH}" + "".join(f"lr={number}\n{short}" for number in range(2, 100)), over=False)
    assert [run.log.label for run in log.earlier if run.log.failure] == ["lr=1"]
    assert len(log.earlier) < 30


def test_runs_that_a_check_had_no_time_to_search_are_left_to_the_next():
    text = f"lr=1\n{CRASH}lr=2\n{steps(1, 25_000, 10**6)}lr=3\n{steps(1, 9, 30)}"
    source = FetchedText("train.log", text.encode(), 0)
    hurried = read_source(source, Request(), has_state=True, seconds=0)
    later = read_source(source, Request(), hurried.cursors[0], has_state=True, seconds=60)
    assert (hurried.numbers.progress.step, hurried.earlier) == (9, [])
    assert [(run.log.label, bool(run.log.failure)) for run in later.earlier] == [("lr=1", True), ("lr=2", False)]


def crash_in(code):
    return OOM.replace("training_step", "main").replace("loss.backward()", code).replace("in backward", "in to")


def epochs(last):
    return "".join(f"Epoch {n}/5 train_loss: {2 / n:.4f}\n" for n in range(1, last + 1))


LOADING = "Loading checkpoint shards: 100%|####| 2/2 [00:01<00:00,  1.2it/s]\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (DONE + crash_in("model = build()") + DONE, [30, None, 30]),
        (DONE + DONE + crash_in("model = build()"), [30, 30, None]),
        (DONE + OOM, [30, None]),
        (LOADING + DONE + LOADING + crash_in("model = build()"), [30, None]),
        (DONE + crash_in("trainer.save_model(out)") + DONE, [30, 30]),
        (f"lr=1\n{DONE}{crash_in('print(scores[1])')}lr=2\n{DONE}", [30, 30]),
        (DONE + crash_in("print(scores[1])"), [30]),
    ],
    ids=["between", "last", "in a step", "opens again", "saving", "labelled", "only run"],
)
def test_a_run_that_dies_before_its_first_step_is_not_taken_for_the_one_before(text, expected):
    assert [run.step for run in ended(text).runs] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (epochs(5) + epochs(2) + OOM + epochs(5), "finished failed finished"),
        (epochs(1) + OOM + epochs(1) + OOM + epochs(5), "failed failed finished"),
        (DONE + steps(1, 1, 30) + OOM + DONE, "finished failed finished"),
    ],
)
def test_a_run_that_dies_within_its_first_lines_is_a_run(text, expected):
    assert states(ended(text)) == expected


def test_a_wrappers_words_after_the_last_crash_are_no_run():
    report = ended("".join(f"{CRASH}attempt {n} failed\n" for n in (1, 2, 3)) + "Training finished\n")
    assert (report.state, states(report)) == ("failed", "failed failed failed")


def test_a_script_that_trains_nothing_is_no_retry():
    opening = "Loading the config\nBuilding the model\n"
    report = ended(f"{opening}{CRASH}{opening}accuracy: 0.1\n")
    assert (states(report), fired(report)) == ("failed finished", {"alive": "warning"})


def study(ending):
    trial = "Using the GPU\n[I 2026-01-01 12:00:00,000] Trial {} finished with value: 0.5 and parameters: {{}}.\n"
    return trial.format(0) + trial.format(1) + ending


@pytest.mark.parametrize(
    ("text", "state"),
    [
        (study(""), "gone"),
        (study("Using the GPU\n"), "gone"),
        (study("{'lr': 0.1}\n"), "finished"),
        (f"=== Stage 1: pretrain ===\n{DONE}Training complete\n=== Stage 2: finetune ===\n", "gone"),
    ],
    ids=["a trial's end", "the next trial", "the study's result", "the next stage"],
)
def test_the_end_of_a_run_is_not_that_of_the_job(text, state):
    assert ended(text, exit_code=None).state == state


def test_a_small_log_is_read_whole_however_late_it_is(monkeypatch):
    monkeypatch.setattr(earlier_runs, "_OVERTIME_SECONDS", -1)
    log = read_source(FetchedText("train.log", (DONE * 4).encode(), 0), Request(over=True), seconds=0)
    assert (len(log.earlier), log.has_unread_runs) == (3, False)


@pytest.mark.parametrize(
    ("last_line", "children", "severity"),
    [
        ("", {"python train.py": 0}, "critical"),
        ("", {"python train.py": 0, "sleep 5": 590}, "critical"),
        ("wandb: Network error, retrying in 5s\n", {"python train.py": 0}, "critical"),
        ("", {"tee train.log": 0, "sleep 300": 500}, "warning"),
        ("", {"python train.py --resume": 530}, "warning"),
        ("It crashed, retrying in 300 seconds\n", {}, "warning"),
    ],
)
def test_a_wrapper_that_has_outlived_a_crash_does_not_hang(last_line, children, severity):
    """Each child began so many seconds after the wrapper. The crash came after 500."""
    began = {"bash retry.sh": 0, **children}
    members = [Member(Identity(7, at * os.sysconf("SC_CLK_TCK")), "job", command) for command, at in began.items()]
    wrapper = Process(7, "7", members=members, started=time.time() - 500)
    assert fired(look(CRASH + last_line, quiet_for=100, process=wrapper)) == {"error": severity}


def test_an_error_after_the_end_of_training_is_at_no_step():
    report = ended(f"{DONE}Training complete\n{NO_MODULE}", exit_code=1)
    assert report.summary.endswith("'sacrebleu', after training had ended")


def test_a_ranks_crash_is_placed_at_its_own_last_step():
    def logged(rank, text):
        return "".join(f"[rank{rank}]: {line}\n" for line in text.splitlines())

    both = "".join(logged(rank, steps(n, n, 30)) for n in range(1, 8) for rank in (0, 1))
    report = ended(both + logged(1, OOM) + logged(0, steps(8, 12, 30)), exit_code=1)
    assert report.summary == "CUDA out of memory at step 7 of 30"


@pytest.mark.parametrize(
    ("first", "last", "shown"), [("Stage 1", "Stage 2", (30, ["val_loss"])), ("lr=1", "lr=2", (None, []))]
)
def test_a_last_stage_that_trains_nothing_leaves_the_numbers_of_the_training(first, last, shown):
    report = ended(f"=== {first}\n{DONE}val_loss=0.7\n=== {last}\n{NO_MODULE}", exit_code=1)
    assert (report.progress.step, [result.name for result in report.results]) == shown
    assert (report.runs[1].step, report.runs[1].results) == (None, [])


SHORT = steps(1, 9, 30)


@pytest.mark.parametrize(
    ("text", "status", "summary"),
    [
        (f"lr=1\n{SHORT}lr=2\n{DONE}", "warning", "1 of 2 runs finished; lr=1: cut off at step 9 of 30, with no error"),
        (f"lr=1\n{DONE}lr=2\n{SHORT}", "warning", "1 of 2 runs finished; lr=2: cut off at step 9 of 30, with no error"),
        (
            f"lr=1\n{SHORT}exit code: 1\nlr=2\n{DONE}",
            "warning",
            "1 of 2 runs finished; lr=1: it failed at step 9 of 30",
        ),
        (
            f"lr=1\n{DONE}lr=2\n{SHORT}lr=2 FAILED\n",
            "critical",
            "1 of 2 runs finished; lr=2: it failed at step 9 of 30",
        ),
        (SHORT * 3, "critical", "cut off at step 9 of 30, with no error"),
        (SHORT + DONE, "ok", "finished at step 30 of 30"),
        (f"lr=1\n{SHORT}val_loss=0.7\nlr=2\n{DONE}", "ok", "1 of 2 runs finished"),
        (f"lr=1\n{DONE}lr=2\n{SHORT}exit code: 0\n", "ok", "2 of 2 runs finished"),
        (f"lr=1\n{DONE}lr=2\n{SHORT}upload failed\n", "ok", "2 of 2 runs finished"),
    ],
    ids=["first", "last", "a status", "a word", "each attempt", "retried", "evaluated", "a good status", "an upload"],
)
def test_a_run_that_dies_with_no_error_is_no_success(text, status, summary):
    report = ended(text)
    assert (report.status, report.summary.partition("; best")[0]) == (status, summary)


def test_runs_that_print_only_the_last_frame_of_their_bar_are_told_apart_and_resume_nothing():
    opening = "GPU available: False, used: False\nTPU available: False, using: 0 TPU cores\n"
    frame = "Epoch {}/2  ━━━━━━━━ {}/110 0:01:52 • 0:00:00 0.98it/s v_num: 1.000 train_loss: 0.3\n"
    done = f"{opening}`Trainer.fit` stopped: `max_epochs=3` reached.\n{frame.format(2, 110)}"
    report = ended(done + opening + frame.format(1, 40) + OOM + done + done)
    assert (states(report), report.status) == ("finished failed finished finished", "warning")


def test_a_last_run_that_went_nan_is_named_in_the_summary():
    report = ended(f"lr=1\n{DONE}lr=2\n{steps(1, 29, 30)}step 30/30 loss=nan\n")
    assert report.summary == "1 of 2 runs finished; lr=2: loss is NaN at step 30 of 30"


def test_an_error_is_placed_in_its_own_stage():
    report = ended(f"=== Stage 1: train ===\n{DONE}=== Stage 2: score ===\n{NO_MODULE}", exit_code=1)
    assert (states(report), report.alerts[0].cause, report.runs[1].step) == ("finished failed", "import_error", None)
    assert "stage 2" in report.summary
    assert "step" not in report.summary


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (f"lr=1\n{DONE}lr=2\n{CRASH}lr=2\n{DONE}", "ok"),
        (f"Attempt 1\n{CRASH}Attempt 2\n{CRASH}Attempt 3\n{DONE}", "ok"),
        (CRASH + DONE, "ok"),
        (f"lr=1\n{CRASH}lr=2\n{DONE}", "warning"),
        (CRASH + DONE + DONE, "warning"),
        (f"lr=1\n{CRASH}lr=2\nResuming from base.pt\n{DONE}", "warning"),
    ],
)
def test_only_a_retry_makes_a_crash_good(text, status):
    report = ended(text)
    assert (report.state, report.status) == ("finished", status)


@pytest.mark.parametrize("keys", ["", f"{LAUNCHED}log_start: {len('lr=1 ' + CRASH)}\n"])
def test_a_run_that_is_not_known_to_be_the_jobs_is_only_listed(keys):
    report = ended(f"lr=1\n{CRASH}lr=2\n{DONE}", keys=keys)
    assert (states(report), report.status, report.summary) == ("failed finished", "ok", "finished 30 steps")


def test_a_run_that_went_nan_and_ran_on_is_part_of_the_summary():
    report = ended(f"lr=1\n{steps(1, 29, 30)}step 30/30 loss=nan\nlr=2\n{DONE}")
    assert (fired(report), report.summary) == (
        {"nan": "warning"},
        "1 of 2 runs finished; lr=1: loss is NaN at step 30 of 30",
    )


def test_a_wrapper_that_passes_on_a_runs_failure_is_blamed_on_that_run():
    report = ended(f"lr=1\n{CRASH}lr=2\n{DONE}", exit_code=1)
    assert (report.state, states(report), report.alerts[0].cause) == ("failed", "failed finished", "gpu_oom")


def test_a_crash_is_not_placed_at_a_step_of_the_job_that_resumed_it():
    report = ended(CRASH + steps(11, 25, 30), exit_code=1, exited_at=1.0)
    assert report.summary == "CUDA out of memory at step 12 of 30"
