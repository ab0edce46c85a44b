import re

import pytest
from helpers.judging import look
from helpers.user import OOM, steps

from watcher.model.causes.catalogue import CAUSES
from watcher.model.causes.cues import CUES
from watcher.observe.logs.errors.matching import identify

TIMEOUT = "[E ProcessGroupNCCL.cpp:916] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)\n"
SUMMARY = (
    'Traceback (most recent call last):\n  File "/venv/bin/torchrun", line 8, in <module>\n    sys.exit(main())\n'
    "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n"
)
CANCELLED = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00"


def raised(line, function="<module>"):
    return f'Traceback (most recent call last):\n  File "train.py", line 7, in {function}\n    go(loss=1)\n{line}\n'


def ranked(rank, text):
    return "".join(f"[rank{rank}]: {line}" for line in text.splitlines(keepends=True))


@pytest.mark.parametrize("cause", CAUSES, ids=lambda cause: cause.fragments[0])
def test_each_entry_matches_its_examples_and_not_its_look_alikes(cause):
    assert cause.examples and cause.look_alikes and cause.advice
    assert all(fragment == fragment.lower() for fragment in cause.fragments)
    for example in cause.examples:
        assert identify(example.splitlines())[0] is cause
        *frames, line = example.splitlines()
        text = (
            line + "\n"
            if cause.alone
            else raised("RuntimeError: " + line).replace("train.py", "".join(frames) or "train.py")
        )
        assert cause.id in [alert.cause for alert in look(steps() + text, alive=False).alerts]
    for look_alike in cause.look_alikes:
        assert identify([look_alike])[0] is not cause


def test_each_fragment_that_can_stand_alone_holds_a_cue():
    shapes = [re.sub(r"\d", "", fragment) for cause in CAUSES if cause.alone for fragment in cause.fragments]
    assert [shape for shape in shapes if not any(cue in shape.encode() for cue in CUES)] == []


@pytest.mark.parametrize("noise", [3000, 60_000])
def test_the_first_error_is_reported_however_far_above_those_that_it_caused(noise):
    text = steps() + ranked(1, OOM) + "DEBUG waiting for the other ranks\n" * noise + TIMEOUT + SUMMARY
    [alert] = look(text, alive=False).alerts
    assert (alert.cause, alert.summary) == ("gpu_oom", "CUDA out of memory at step 30 of 1,000")
    assert alert.evidence == ["rank 1: " + OOM.splitlines()[-1], "at train.py:88 in training_step"]


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (TIMEOUT + SUMMARY, "distributed"),
        (ranked(1, OOM) + steps(31, 31) + SUMMARY, "gpu_oom"),
        (raised("mylib.Abort"), "exception"),
        (" 3%|▎  | 30/1000 [00:30<16:10, 1.0it/s]" + OOM + steps(31, 35), "gpu_oom"),
        ("run.sh: worker ended by signal 9\n", "killed"),
        (raised("ValueError: bad") + "wrapper: all stages done\nTraining finished\n", "exception"),
        (raised("ImportError: no apex", "setup") + raised("ValueError: bad"), "exception"),
        (raised("ImportError: no apex") + raised("FileNotFoundError: data"), "file_not_found"),
        (
            raised("OSError: No space left on device")
            + "\nDuring handling of the above exception\n\n"
            + raised("KeyError: 1"),
            "disk_full",
        ),
        ("[rank: 0] Received SIGTERM: 15\n" + steps(31, 31), "interrupted"),
        (f"Received SIGTERM: 15\n{CANCELLED} DUE TO TIME LIMIT ***\n", "time_limit"),
        (f"{CANCELLED} ***\nslurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.\n", "host_oom"),
        (OOM + f"{CANCELLED} DUE TO TIME LIMIT ***\n", "gpu_oom"),
        ("Exception in thread Thread-1:\n" + raised("ConnectionError: down", "run"), None),
        ("HTTPError: 503, retrying in 2s\n", None),
        (raised("ValueError: caught", "save") + steps(31, 32), None),
        ('{"completion": "Traceback (most recent call last): ValueError: x"}\n' + steps(31, 31), None),
    ],
)
def test_which_error_ended_the_run(ending, cause):
    report = look(steps() + ending, alive=False)
    assert (report.state, report.alerts[0].cause) == ("failed" if cause else "gone", cause)


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (OOM, "gradient_accumulation_steps"),
        (OOM.replace("training_step", "evaluation_loop"), "per_device_eval_batch_size"),
        (raised("huggingface_hub.errors.HfHubHTTPError: 403 Forbidden"), "hub_model_id"),
        (raised("TypeError: __init__() got an unexpected keyword argument 'max_seq_length'"), "write max_length"),
        (raised("TypeError: '<=' not supported between instances of 'float' and 'str'"), "3.0e-4"),
        (raised("BrokenPipeError: [Errno 32] Broken pipe"), "setsid"),
        (
            f" 50%|█████| 500/1000 [4:00:00<4:00:00, 28.80s/it]\n{CANCELLED} DUE TO TIME LIMIT ***\n",
            "needs 8h: ask for 10h",
        ),
    ],
)
def test_advice_is_as_exact_as_the_evidence(ending, words):
    assert words in " ".join(look(ending, alive=False).alerts[0].advice)


def test_the_same_crash_twice_in_a_log_that_holds_nothing_else():
    assert look(raised("ModuleNotFoundError: jax") * 2, alive=False).alerts[0].cause == "import_error"


def test_standard_error_in_a_file_of_its_own():
    assert look(TIMEOUT + SUMMARY, ranked(1, OOM), alive=False).alerts[0].cause == "gpu_oom"
    report = look(steps(), OOM, alive=False)
    assert (report.alerts[0].cause, report.progress.step, report.tail[-1]) == ("gpu_oom", 30, OOM.splitlines()[-1])
