import re
import string
import subprocess
import sys
from typing import get_args

import pytest
from helpers.judging import job_with, look, process
from helpers.user import OOM, steps, until

from watcher.judge.advice import advise_on
from watcher.judge.advice.topics import TOPICS
from watcher.model.causes import EXCEPTION, Tip
from watcher.model.causes.catalogue import CAUSES
from watcher.model.checkpoints import Checkpoints
from watcher.model.facts import SettingName
from watcher.model.gpu import Gpu
from watcher.model.options import options_in
from watcher.model.series import Numbers, Point, Series
from watcher.model.snapshot import Snapshot
from watcher.observe.runners.process import status_of

NO_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
TORCHS_HINT = " If reserved memory is large try setting PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid it."
TIMEOUT = "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)\n"
TIME_LIMIT = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***\n"
YOLO = "AMP: checks passed\n Epoch GPU_mem box_loss cls_loss dfl_loss Instances Size\n"
TOKEN = "hf_" + "abcdefghij" * 3


def raised(line, *frames):
    """A traceback through frames of libraries, each given as `torch/optim/adam.py:step`."""
    places = [frame.split(":") for frame in frames]
    inner = "".join(f'  File "/venv/site-packages/{path}", line 5, in {name}\n    go()\n' for path, name in places)
    return f'Traceback (most recent call last):\n  File "train.py", line 7, in <module>\n    main()\n{inner}{line}\n'


def nans(first):
    return "".join(f"step {step}/1000 loss=nan\n" for step in range(first, first + 4))


def death(text, **facts):
    return next(alert for alert in look(text, alive=False, **facts).alerts if alert.rule == "alive")


def assert_fits(advice, has, lacks):
    assert 0 < len(advice) <= 3
    assert re.search(has, "; ".join(advice))
    assert not re.search(lacks, "; ".join(advice))


def test_advice_names_only_facts_that_are_sure_to_hold():
    for tips in (*TOPICS.values(), *(cause.advice for cause in (*CAUSES, EXCEPTION))):
        for tip in (Tip(each) if isinstance(each, str) else each for each in tips):
            when = [tip.when] if isinstance(tip.when, str) else tip.when
            named = {name for _, name, _, _ in string.Formatter().parse(tip.text) if name}
            assert named <= {*when, *get_args(SettingName)}


@pytest.mark.parametrize("cause", [*CAUSES, EXCEPTION], ids=lambda cause: cause.id)
def test_each_cause_has_advice_when_nothing_is_known(cause):
    assert any(isinstance(tip, str) or not tip.when for tip in cause.advice)


@pytest.mark.parametrize(
    ("text", "has", "lacks"),
    [
        ("per_device_train_batch_size=8,\n" + steps() + OOM, r"^halve .*per_device_train_batch_size", "4 bits"),
        ("per_device_eval_batch_size=1, gradient_checkpointing=False\n" + OOM, "^halve.*checkpointing", "eval"),
        (
            "per_device_train_batch_size=1, gradient_checkpointing=True, lora_rank=8\n" + steps() + OOM,
            "^shorten the sequences.*4 bits",
            "halve|checkpointing|with LoRA",
        ),
        ("micro_batch_size ........ 1\nconsumed samples: 0\n" + OOM, "--seq-length", "halve|LoRA"),
        (YOLO + OOM, r"\(batch\).*smaller images", "per_device|accumul|LoRA|checkpointing"),
        (raised(NO_MEMORY, "transformers/modeling_utils.py:from_pretrained"), "loading", "batch|checkpointing"),
        (steps() + raised(NO_MEMORY, "transformers/trainer.py:evaluate"), "eval_accumulation_steps", "train_batch"),
        ("per_device_eval_batch_size=1\n" + raised(NO_MEMORY, "lib/run.py:evaluate"), "fewer or shorter", "batch"),
        (steps() + raised(NO_MEMORY, "torch/optim/adam.py:_init_group"), "^the optimizer's state", "evaluation"),
        (steps() + raised(NO_MEMORY + TORCHS_HINT), "^halve", "expandable"),
        (
            steps() + raised(NO_MEMORY + " 9.10 GiB is reserved by PyTorch but unallocated." + TORCHS_HINT),
            "^much of the memory.*expandable_segments",
            "the error says",
        ),
        ("Map:  42%|████  | 42/100 [30:00<41:10, 470.20 examples/s]\n" + TIMEOUT, "tokenised", "silent"),
        (steps() + "Saving model checkpoint to out\n" + TIMEOUT, "^it was saving", "tokenised"),
        (steps() + TIMEOUT, "silent", "NCCL_P2P_DISABLE"),
        (TIME_LIMIT, "ask for more time", "resume"),
        (steps() + raised("ValueError: bad"), "your own code", "raised it"),
        (steps() + raised("ValueError: bad", "deepspeed/runtime/engine.py:step"), "^deepspeed raised", "own code"),
        (raised("AttributeError: no layer", "torch/nn/modules/module.py:__getattr__"), "your own code", "torch"),
        (
            raised("ValueError: Too small. You should set `packing: false`."),
            "^the error says: .You should set",
            "small",
        ),
        (raised("ImportError: peft is too old.\nTo fix: pip install -U peft"), "^the error says: .pip install", "old"),
        (
            raised("KeyError: 1\nSet the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace."),
            ".",
            "says",
        ),
        (raised(f"ValueError: No access. Please pass {TOKEN} or {{0}}."), r"pass hf_\*\*\* or \{0\}", TOKEN),
        (raised("ValueError: Too big. Reducing num_stages may help.", "lib/a.py:f"), "says: .Reducing", "release"),
        (raised("ValueError: No marker - check that the template fits.", "lib/a.py:f"), "says: .check", "raised it"),
        (steps() + "Invalidate trace cache @ step 1\n" + TIMEOUT, "same layers", "P2P"),
        (raised("ValueError: bad", "trl/trainer/sft.py:train", "torch/optim/sgd.py:step"), "^trl raised", "torch"),
        (raised("ValueError: bad").replace("train.py", "/srv/trl/trl/trainer/sft.py"), "^trl raised", "own code"),
        (raised("ValueError: bad").replace("train.py", "C:\\sd-scripts-sd3\\train.py"), "^sd-scripts", "own code"),
        (
            raised("ValueError: Caught ValueError in DataLoader worker process 0.", "torch/_utils.py:reraise")
            + "Original "
            + raised("ValueError: bad").replace("train.py", "data.py"),
            "own code.*num_workers=0",
            "torch",
        ),
        ("Tesla V100-SXM2\n" + raised("Exception: Current loss scale already at minimum"), "use fp32", "bf16"),
    ],
)
def test_advice_on_a_death_follows_the_evidence(text, has, lacks):
    assert_fits(death(text).advice, has, lacks)


@pytest.mark.parametrize(
    ("text", "has", "lacks"),
    [
        ("fp16=True, bf16=False\n" + steps() + nans(31), "use bf16", "at once"),
        ('"torch_dtype": "bfloat16"\nMixed precision type: fp16\n' + steps() + nans(31), "use bf16", "at once"),
        ("Llama is loaded in torch.bfloat16\n" + steps() + nans(31), "learning rate.*checkpoint", "bf16"),
        ("Llama is loaded in torch.bfloat16\n" + steps(1, 1) + nans(2), "at once", "bf16|checkpoint"),
        ("verl/trainer/main_ppo.py\n" + steps() + nans(31), "learning rate", "bf16"),
        (YOLO + nans(1), "amp=False", "bf16|checkpoint"),
        ("[0]\ttrain-auc:0.8\n" + steps() + nans(31), "features", "bf16|masked|clip"),
    ],
)
def test_advice_on_nan_follows_the_evidence(text, has, lacks):
    assert_fits(look(text).alerts[0].advice, has, lacks)


def test_a_gpu_without_bf16_is_not_told_to_use_it():
    advice = look("--fp16\n" + steps() + nans(31), gpus=[Gpu(0, capability=(7, 5))]).alerts[0].advice
    assert_fits(advice, "use fp32", "bf16")


def test_a_checkpoint_that_exists_is_named():
    advice = death(steps() + TIME_LIMIT, checkpoints=Checkpoints(last="out/checkpoint-20")).advice
    assert advice[-1] == "resume from out/checkpoint-20"


def test_a_job_with_no_log_has_the_facts_of_its_command_line_and_its_metrics():
    running = process()
    running.members[0].command = "python train.py --fp16"
    loss = Series("loss", [Point(2.0, step, step) for step in range(100)])
    numbers = Numbers({"loss": loss}, names=["train/global_step"])
    advice = advise_on("nan", job_with(), Snapshot(0, runner=status_of(running), numbers=numbers), loss.last)
    assert_fits(advice, "use bf16.*max_grad_norm", "at once")


def test_only_harmless_options_are_kept():
    command = f"python t.py --batch_size 1 --bf16 --lora_key {TOKEN} --token {TOKEN} actor.offload=True --out x"
    assert options_in(command) == "--batch_size=1 --bf16 --lora_key actor.offload=true"


def test_the_command_line_still_counts_once_the_job_is_over(user):
    flags = ["--per_device_train_batch_size", "1", "--gradient_checkpointing"]
    job = user.start(sys.executable, "-c", "import time; time.sleep(600)", *flags)
    user.append(steps())
    user.write("job.yaml", f"pid: {job.pid}\nlog: {user.log}\n")
    user.tick()
    user.append(OOM)
    user.end(job)
    user.tick()
    assert_fits(user.last["alerts"][0]["advice"], "shorten the sequences", "halve|checkpointing")


def test_the_stop_command_of_launch_is_no_mystery(user):
    printed = user.run("launch", "--name", "nap", "--no-install", "--set", "gpus=[]", "--", "sleep", "600").stdout
    user.own(int(re.search(r"PID (\d+)", printed)[1]))
    subprocess.run(["bash", "-c", re.search(r"Stop +(.*)", printed)[1]], check=True)
    file = re.search(r"watcher check (\S+)", printed)[1]
    [alert] = until(lambda: user.check("--notify", "never", file=file)["alerts"])
    assert (alert["cause"], alert["advice"]) == ("interrupted", ["if that was not meant, start it again"])


@pytest.mark.parametrize(
    "ending",
    [
        "Loss is nan, stopping training\n",
        "Early stopping due to non-finite gradients\n",
        "Batch 30: Invalid loss, terminating training\n",
        "Monitored metric val_loss = nan is not finite. Previous best value was 0.3. Signaling Trainer to stop.\n",
        "WARNING Loss is too high, stopping training\nTraining completed.\n",
    ],
)
def test_a_trainer_that_gives_up_has_failed_even_with_exit_status_0(ending):
    assert death(steps() + ending, exit_code=0).cause == "numerical"


@pytest.mark.parametrize(
    "ending",
    [
        "Early stopping training at epoch 3, val_auc: nan\n",
        "No NaN was found, exiting\n",
        "ERROR could not upload: No such file or directory\nTraining completed.\n",
    ],
)
def test_a_good_end_that_reads_a_little_like_giving_up(ending):
    assert look(steps() + ending, alive=False, exit_code=0).state == "finished"


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("terminate called after throwing an instance of 'c10::Error'\n  what():  CUDA error: unknown\n", "gpu_error"),
        ("F0304 10:21:07.113 92 client.cc:487] Non-OK-status: INTERNAL: Core halted unexpectedly\n", "gpu_error"),
        ("libc++abi: terminating due to uncaught exception: [METAL] failed: Insufficient Memory\n", "gpu_oom"),
        ("[16:30:37] Error: CUDA error 999 'unknown error' - algorithm.cu:54\n", "gpu_error"),
        ("terminate called after throwing an instance of 'Oops'\n  what():  no idea\n", "segfault"),
        (raised("RuntimeError: NPU error, error code is 107020.\nEI0002: The wait times out."), "distributed"),
    ],
)
def test_deaths_in_native_code(ending, cause):
    assert death(steps() + ending).cause == cause


def test_a_message_that_begins_on_the_next_line_is_shown():
    assert death(raised("RuntimeError: \n    the shards differ")).summary == "RuntimeError: the shards differ"


def test_a_job_that_is_gone_or_stalled_quotes_a_recent_error():
    line = f"12:00:01 ERROR lost the connection, with {TOKEN}"
    text = steps() + line + "\nwaiting\n"
    masked = line.replace(TOKEN, "hf_***")
    assert death(text).evidence == [masked]
    assert look(text, quiet_for=3600).alerts[0].evidence[0] == masked


@pytest.mark.parametrize("text", ["ERROR lost the connection\n" + steps(), steps() + "test error: 0.12, failed: 0\n"])
def test_neither_an_old_error_nor_a_metric_is_quoted(text):
    assert death(text).evidence == []


def test_a_healthy_check_loads_no_advice(user):
    user.job()
    report = user.run("check", "job.yaml", "--notify", "never", under=["env", "PYTHONPROFILEIMPORTTIME=1"])
    assert "watcher.judge.advice" in report.stderr
    assert not re.search(r"watcher\.judge\.advice\.|causes\.catalogue", report.stderr)


UNKNOWN_ERRORS = [
    ("ValueError: odd", "lib/fp16/loss_scaler.py:update", "numerical", "learning rate"),
    ("ValueError: this optimizer requires torchao>=0.4", "lib/optim.py:make", "import_error", "install the release"),
    ("AssertionError: odd", "torch/cuda/__init__.py:_lazy_init", "gpu_error", "driver"),
    ("ValueError: odd", "torch/distributed/distributed_c10d.py:new_group", "distributed", "every rank"),
    ("ValueError: odd", "huggingface_hub/hf_api.py:model_info", "hub", "token"),
    ("KeyError: 3", "torch/serialization.py:_load", "checkpoint", "whole"),
    ("ValueError: `cutoff_len` is odd", "lib/training_args.py:__post_init__", "bad_argument", "objects to cutoff_len"),
    ("ValueError: odd", "transformers/data/data_collator.py:torch_call", "dataset", "rows"),
    ("ValueError: cannot parse conf/run.yaml", "lib/a.py:f", "exception", "^lib could not use conf/run.yaml"),
    ("ValueError: Odd. We recommend a smaller block.", "lib/a.py:f", "exception", "says: .We recommend"),
    ("ValueError: Odd. Downgrade numpy to 1.26.", "lib/a.py:f", "exception", "says: .Downgrade"),
    ("NameError: name 'shard' is not defined", "lib/a.py:f", "exception", "^the installed releases"),
]


@pytest.mark.parametrize(("line", "frame", "cause", "advice"), UNKNOWN_ERRORS)
def test_an_unknown_error_is_judged_by_its_signs_only_inside_a_library(line, frame, cause, advice):
    assert death(raised(line, frame)).cause == cause
    assert_fits(death(raised(line, frame)).advice, advice, "own code")
    assert death(raised(line)).cause == "exception"
