import pytest
from helpers.judging import fired, look
from helpers.user import NAN, OOM, steps

from watcher.model.gpu import Driver, Gpu, GpuProcess
from watcher.model.host import OomCounter, Ram
from watcher.model.run import RunState

BANNER = "Loading the tokenizer\nBuilding the network\n"


@pytest.mark.parametrize(
    ("text", "state"),
    [
        (steps(last=1000), "finished"),
        ("".join(f"step {n}/1000 loss=0.5\n" for n in range(0, 1000, 10)), "finished"),
        ("".join(f"step {n}/1000 loss=0.5\n" for n in range(10, 1000, 10)), "gone"),
        ("".join(f"Epoch {n}/5 loss=0.5\n" for n in range(5)), "finished"),
        ("".join(f"Epoch {n}/5 loss=0.5\n" for n in range(1, 5)), "gone"),
        ("Epoch 1/2\n40/40 - 1s - loss: 0.5\n", "gone"),
        (steps() + "Early stopping triggered\n", "finished"),
        (steps() + "Training complete.\n", "finished"),
        (steps() + "Total training time: 0:00:17\nDone\n", "gone"),
        ("".join(f"step {n} loss 0.5\nTraining done for now\n" for n in range(9)), "gone"),
        ("Loading: 100%|██████████| 5/5 [00:01<00:00, 5.0it/s]\nDone\n", "gone"),
        (steps() + "Job finished at Mon Mar 2\nReached max retries\nTraining ended unexpectedly\n", "gone"),
        (steps() + "Early stopping: no improvement for 2/10 epochs\nTraining done for epoch 3\n", "gone"),
        ("Warmup steps: 30\nTotal steps: 1000\n" + steps().replace("/1000", ""), "gone"),
        ("max_steps: 30\n" + steps().replace("/1000", ""), "finished"),
        ("Train Epoch: 1 [0/640 (0%)] Loss: 2.3\nTrain Epoch: 1 [640/640 (100%)] Loss: 0.2\n", "gone"),
        ("fold 1/5 epoch 29/30 loss 0.6\nfold 1/5 epoch 30/30 loss 0.5\n", "gone"),
        ("".join(f'{{"loss": 0.5, "num_updates": {n}}}\n' for n in range(1, 30)), "gone"),
        (steps(last=1000) + "Error in sys.excepthook:\n", "failed"),
        (steps(last=1000) + OOM, "failed"),
        (steps(last=1000) + "Training complete.\n" + steps(), "gone"),
        (BANNER + steps(last=1000) + "Training complete.\n" + BANNER, "gone"),
        (BANNER + steps() + OOM + BANNER, "gone"),
        (steps() + OOM + steps(20, 1000), "finished"),
    ],
)
def test_how_the_log_says_that_it_ended(text, state):
    assert look(text, alive=False).state == state


@pytest.mark.parametrize(
    ("code", "cause", "severity"),
    [
        (3, "exception", "critical"),
        (137, "killed", "critical"),
        (139, "segfault", "critical"),
        (143, "interrupted", "critical"),
        (130, "interrupted", "warning"),
    ],
)
def test_a_bad_exit_status_outranks_a_finish_line(code, cause, severity):
    [alert] = look(steps() + "Training complete.\n", alive=False, exit_code=code).alerts
    assert (alert.cause, alert.severity) == (cause, severity)


def test_status_0_is_a_finish_unless_a_signal_cut_the_run_short():
    assert look(steps(), alive=False, exit_code=0).evidence == ["exit status 0"]
    assert look(steps() + "[rank: 0] Received SIGTERM: 15\n", alive=False, exit_code=0).state == "failed"


def test_sigterm_to_a_launched_job_is_the_users_doing():
    assert fired(look(steps(), alive=False, exit_code=143, keys="launched: on")) == {"alive": "warning"}


def test_a_finished_run_with_a_nan_loss_is_still_critical():
    report = look(steps() + NAN, alive=False, exit_code=0)
    assert (report.state, fired(report)) == ("finished", {"nan": "critical"})


def test_the_users_own_patterns():
    keys = "patterns: {finished: '^fertig', failed: 'KAPUTT \\d'}"
    assert look(steps() + "fertig\n", alive=False, keys=keys).state == "finished"
    assert look(steps() + "KAPUTT 7\nfertig\n", alive=False, keys=keys).alerts[0].evidence == ["KAPUTT 7"]


@pytest.mark.parametrize(("kills", "cause"), [(4, "host_oom"), (3, "killed")])
def test_the_cgroup_confirms_a_kill(kills, cause):
    past = RunState(run="1", named="7", oom=OomCounter("events", 3))
    assert (
        look(steps(), alive=False, exit_code=137, past=past, ram=Ram(oom=OomCounter("events", kills))).alerts[0].cause
        == cause
    )


def test_out_of_memory_names_who_else_holds_the_card():
    driver = Driver(gpus=[Gpu(0, processes=[GpuProcess(99, 5 * 2**30, user="root", command="python serve.py")])])
    advice = look(OOM, alive=False, driver=driver).alerts[0].advice
    assert advice[-1] == "GPU 0 is also held by PID 99 (root: python serve.py), with 5.0 GiB"
