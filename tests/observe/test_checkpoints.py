"""Which checkpoint is named: this run's own, and a whole one."""

import io
import json
import os
import time
import zipfile
from pathlib import Path

import pytest
from helpers.judging import job_with, read
from helpers.user import OOM, backdate, rules, steps

from watcher.model.process import Identity, Member, Process
from watcher.model.run import RunState
from watcher.model.snapshot import Snapshot
from watcher.observe import checkpoints
from watcher.observe.runners.process import status_of

HOUR = 3600
TRAINER = "{'loss': 2.5, 'learning_rate': 0.1, 'epoch': 0.1}\n"


def archive():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as file:
        file.writestr("data.pkl", "weights" * 99)
    return data.getvalue()


HEADER = b'{"w":{"dtype":"F32","shape":[4],"data_offsets":[0,16]}}'
TENSORS = len(HEADER).to_bytes(8, "little") + HEADER + bytes(16)
HDF5 = b"\x89HDF\r\n\x1a\n" + bytes(32) + (100).to_bytes(8, "little") + bytes(52)


def save(path, content=None, age=60):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(archive() if content is None else content)
    for written in (path, path.parent):
        backdate(written, age)


def trainer(folder, step, best=None, age=60, offset=0.5, total=1000):
    """Its losses are those of `steps`, unless the offset differs."""
    history = [{"loss": offset + 2 / n, "step": n} for n in range(1, step + 1)]
    state = {"best_model_checkpoint": best, "global_step": step, "log_history": history, "max_steps": total}
    save(f"{folder}/checkpoint-{step}/model.safetensors", TENSORS, age)
    save(f"{folder}/checkpoint-{step}/trainer_state.json", json.dumps(state, indent=2).encode(), age)


def follow(log=None, command="python train.py", alive=True, past=None, **facts):
    """Of a job that began an hour ago, in this folder."""
    read_log = read(steps() if log is None else log, over=not alive)
    members = [Member(Identity(os.getpid(), 1), "job", command)] if alive else []
    process = Process(7, members=members, started=time.time() - HOUR, cwd=os.getcwd() if alive else None)
    snapshot = Snapshot(
        time.time(), past, bool(past), status_of(process), log=read_log, numbers=read_log.numbers, **facts
    )
    return checkpoints.follow(job_with(), snapshot)


def found(*arguments, **options):
    named = follow(*arguments, **options).found
    return tuple(path and path.removeprefix(f"{os.getcwd()}/") for path in (named.last, named.best))


def test_a_trainer_that_says_nothing_is_told_from_its_neighbours_by_its_losses(user):
    trainer("out/ours", 10, age=300)
    trainer("out/ours", 20, best="out/ours/checkpoint-10", age=200)
    trainer("out/other-lr", 25, offset=0.9)
    trainer("out/longer", 25, total=5000)
    trainer("out/yesterday", 30, age=24 * HOUR)
    assert found(TRAINER + steps()) == found(alive=False) == ("out/ours/checkpoint-20", "out/ours/checkpoint-10")


def test_a_neighbours_is_not_named_for_want_of_another(user):
    trainer("out/other", 20, offset=0.9)
    save("runs/b/epoch_3.pt")
    assert found(alive=False) == found(command="python train.py --output_dir out") == (None, None)


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        ("python train.py --output_dir ck/a --bf16", ""),
        ("python train.py --save-dir=ck/a", ""),
        ("python train.py +trainer.default_root_dir=ck/a", ""),
        ("python train.py --save ck/a/epoch_2.pt", ""),
        ("python train.py", "Namespace(data_dir='ck/b', output_dir='ck/a', lr=0.1)\n"),
        ("python train.py", '{"save_dir": "ck/a", "cache_dir": "ck/b"}\n'),
        ("python train.py", "  save ................ ck/a\n"),
    ],
)
def test_the_folder_that_the_job_names(user, command, settings):
    save("ck/a/epoch_1.pt", age=200)
    save("ck/a/epoch_2.pt", age=100)
    save("ck/a/optimizer.pt")
    save("ck/b/epoch_9.pt")
    assert found(settings + steps(), command) == ("ck/a/epoch_2.pt", None)


def test_two_jobs_in_the_named_folder_leave_it_open(user):
    save("ck/resnet_2.pt")
    save("ck/vit_2.pt")
    assert found(command="python train.py --save_dir ck") == (None, None)


@pytest.mark.parametrize(
    ("lines", "files", "expected"),
    [
        ("saved checkpoint to ck/1.pt\nSaving to ck/2.pt...\n", "ck/1.pt ck/2.pt ck/3.pt", ("ck/2.pt", None)),
        ("Epoch 2: val_loss improved from 0.5 to 0.4, saving model to m.keras\n", "m.keras", ("m.keras", "m.keras")),
        (
            "Epoch 1, global step 20: 'val_loss' reached 0.4 (best 0.4), saving model to 'c/epoch=1.ckpt' as top 2\n"
            "Epoch 2, global step 30: 'val_loss' reached 0.6 (best 0.4), saving model to 'c/epoch=2.ckpt' as top 2\n",
            "c/epoch=1.ckpt c/epoch=2.ckpt",
            ("c/epoch=2.ckpt", "c/epoch=1.ckpt"),
        ),
        (
            "Epoch 1: 10%|█ | 2/20 [00:01<00:09, 2it/s, v_num=3]\n",
            "lightning_logs/version_3/checkpoints/epoch=0.ckpt lightning_logs/version_4/checkpoints/epoch=5.ckpt",
            ("lightning_logs/version_3/checkpoints/epoch=0.ckpt", None),
        ),
        (
            "Results saved to \x1b[1mruns/train2\x1b[0m\n",
            "runs/train2/weights/last.pt runs/train2/weights/best.pt runs/train3/weights/last.pt",
            ("runs/train2/weights/last.pt", "runs/train2/weights/best.pt"),
        ),
        (
            "[INFO] [Torch] Saved ds/global_step20/mp_rank_00_model_states.pt.\n",
            "ds/global_step20/mp_rank_00_model_states.pt",
            ("ds/global_step20", None),
        ),
        (
            "  successfully saved checkpoint at iteration      20 to gpt\n",
            "gpt/iter_0000020/mp_rank_00/model_optim_rng.pt",
            ("gpt/iter_0000020", None),
        ),
        (
            "Saved checkpoint c/checkpoint7.pt\n",
            "c/checkpoint_best.pt c/checkpoint7.pt",
            ("c/checkpoint7.pt", "c/checkpoint_best.pt"),
        ),
        ("Loading best model from base/best.pt\nResumed from saved ck/9.pt\n", "base/best.pt ck/9.pt", (None, None)),
        ("Model config saved in ck/config.json\nSaving plots to figs/loss.png\n", "ck/config.json", (None, None)),
        ("Saved model to v/global_step_20/actor/hf\n", "v/global_step_20/actor/model.pt", ("v/global_step_20", None)),
        ("Saving checkpoint: ckpt/20250511T2225\n", "ckpt/20250511T2225/agent.pkl", ("ckpt/20250511T2225", None)),
        ("Checkpoints will be saved to work.\n", "work/epoch_3.pth", ("work/epoch_3.pth", None)),
        ("Confusion matrix saved to c/cm.pt\nSaving best model at the end\n", "c/cm.pt", (None, None)),
        ("saved ck/pruned.pt\n", "ck/another.pt", (None, None)),
        ("saved checkpoint /on/the/node/step_25.pt\n", "", ("/on/the/node/step_25.pt", None)),
        ("saved hf_" + "a" * 30 + "/1.pt\n", "", (None, None)),
    ],
)
def test_what_the_log_says(user, lines, files, expected):
    for order, path in enumerate(files.split()):
        save(path, age=100 - order)
    assert found(steps(1, 20) + lines + steps(21, 30)) == expected


@pytest.mark.parametrize(
    ("name", "whole"), [("{}.pt", archive()), ("{}.h5", HDF5), ("checkpoint-{}/model.safetensors", TENSORS)]
)
@pytest.mark.parametrize("kept", [0, 0.9])
def test_a_file_that_is_cut_short_is_passed_over(user, name, whole, kept):
    save(f"ck/{name.format(1)}", whole, age=200)
    save(f"ck/{name.format(2)}", whole[: int(len(whole) * kept)])
    assert found(command="python train.py --out_dir ck") == (f"ck/{name.format(1).partition('/')[0]}", None)


@pytest.mark.parametrize(
    "half",
    [
        {"checkpoint-20/model.safetensors": TENSORS},
        {"checkpoint-20/trainer_state.json": b'{"global_step": 2'},
        {"tmp-checkpoint-20/model.safetensors": TENSORS},
        {"global_step20/model_states.pt": None, "latest": b"global_step10"},
    ],
)
def test_a_folder_that_is_half_written_is_passed_over(user, half):
    trainer("out", 10, age=200)
    for path, content in half.items():
        save(f"out/{path}", content)
    assert found(command="python train.py --output_dir out") == ("out/checkpoint-10", None)


def test_a_file_that_the_job_still_writes_is_passed_over(user):
    save("ck/1.pt")
    with open("ck/2.pt", "wb", buffering=0) as file:
        file.write(b"an old format")
        assert found(command="python train.py --save_dir ck") == ("ck/1.pt", None)


def test_a_save_that_the_job_died_in_is_passed_over(user):
    log = steps(1, 20) + "Saving to /node/1.pt\n" + steps(21, 30) + "Saving to /node/2.pt\n" + OOM
    assert found(log, alive=False) == ("/node/1.pt", None)


def test_what_was_saved_before_the_run_or_after_it_is_not_its_own(user):
    save("ck/old.pt", age=2 * HOUR)
    assert found(steps(1, 20) + "saved ck/old.pt\n" + steps(21, 30)) == (None, None)
    assert found(steps(1, 900) + "saved /node/900.pt\n" + steps()) == (None, None)
    trainer("out", 20)
    assert found(alive=False, exited_at=time.time() - 600) == (None, None)


def test_the_folder_is_remembered_once_the_process_is_gone(user):
    trail = follow(command="python train.py --output_dir far/away")
    save("far/away/epoch_1.pt")
    assert found(alive=False) == (None, None)
    assert found(alive=False, past=RunState(trail=trail)) == ("far/away/epoch_1.pt", None)


def test_the_folder_that_the_script_names_unless_it_was_given_another(user):
    user.write("own.py", 'base = load("ck/b/epoch_9.pt")\ntorch.save(model, f"ck/a/epoch_{n}.pt")\n')
    save("ck/a/epoch_2.pt")
    save("ck/b/epoch_9.pt")
    for command, last in (("python own.py", "ck/a/epoch_2.pt"), ("python own.py --save_dir ck/c", None)):
        assert found(alive=False, past=RunState(trail=follow(command=command))) == (last, None)


def test_a_crash_says_where_to_resume(user):
    process = user.start("sh", "-c", "sleep 600; :", "sh", "--output_dir", "out")
    user.append(steps())
    user.write("job.yaml", json.dumps({"pid": process.pid, "log": "train.log", "notify": user.inbox_target}))
    user.tick()
    save("out/epoch_1.pt", age=0)
    user.append(OOM)
    user.end(process)
    [message] = user.tick()
    assert message["checkpoints"] == {"last": f"{user.folder}/out/epoch_1.pt", "best": None}
    assert f"  Resume    {user.folder}/out/epoch_1.pt\n" in user.run("check", "job.yaml", "--state", user.state).stdout


def test_the_volume_that_checkpoints_will_go_to_is_watched(user):
    if os.stat("/dev/shm").st_dev == os.stat(".").st_dev:
        pytest.skip("there is no second volume")
    process = user.start("sh", "-c", "sleep 600; :", "sh", "--output_dir", "/dev/shm/not-made-yet")
    user.write("job.yaml", json.dumps({"pid": process.pid, "thresholds": {"disk_free": "9000TB"}}))
    report = user.check()
    assert rules(report) == {"disk": "warning"}
    assert any(alert["summary"].endswith("under /dev/shm") for alert in report["alerts"])
