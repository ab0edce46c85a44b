"""NaN in its less usual forms, updates that are skipped or patched, and a fall back to the CPU."""

import pytest
from helpers.judging import fired, look
from helpers.user import kinds, rules, steps

NAN, WASTED, ON_THE_CPU = {"nan": "critical"}, {"not_learning": "warning"}, {"cpu_only": "warning"}
SKIPPED_NORM = "WARNING: The grad norm is nan. Skipping updating the model."
JAX = "An NVIDIA GPU may be present on this machine, but a CUDA-enabled jaxlib is not installed. Falling back to cpu.\n"


def turns_into(line, bad="nan"):
    """`line` has a place for the step, and for a value that is finite at first."""
    return "".join(line.format(step=step, value=bad if step > 20 else 0.5) + "\n" for step in range(1, 31))


def bar(step):
    return f"\r 10%|█         | {step}/1000 [00:30<10:00,  1.00it/s]"


def saying(sentence, every=1, first=1, last=60):
    return "".join(bar(step) + f"{sentence}\n" * (step % every == 0) for step in range(first, last + 1))


def overflow(scale):
    return f"OVERFLOW! Rank 0 Skipping step. Attempted loss scale: {scale}, reducing to {max(1, scale // 2)}"


def megatron(rest, skipped=0):
    counts = f"number of skipped iterations: {skipped:3} | number of nan iterations:   0 |"
    return "".join(f" iteration {step}/ 9000 | {rest} | {counts}\n" for step in range(500, 530))


@pytest.mark.parametrize(
    "spelling",
    [
        *("-nan", "-nan(ind)", "NaN", ".nan", "-.inf", "1.#QNAN", "-1.#IND00", "1.#INF", "Infinity", "∞", "nan/nan"),
        "tensor([    nan], device='cuda:0')",
        "<tf.Tensor: shape=(), dtype=float32, numpy=nan>",
        "Tensor(shape=[1], dtype=float32, place=Place(gpu:0), stop_gradient=False, [nan])",
    ],
)
def test_spellings(spelling):
    assert fired(look(turns_into("step {step} loss: {value}", spelling))) == NAN


@pytest.mark.parametrize(
    "text",
    [
        turns_into("step:{step} - loss:0.5 - actor/grad_norm:{value} - critic/grad_norm:0.5"),
        turns_into("step:{step} - loss:0.5 - actor/grad_norm:0.5 - critic/grad_norm:{value}"),
        turns_into("step {step} | loss 0.5 | grad_norm_g {value} | grad_norm_d 0.5"),
        turns_into("step {step} | actor | grad_norm=0.5 | critic | grad_norm={value}"),
        steps(more=" grad_norm=0.5") + steps(31, 60, more=" grad_norm=inf"),
        turns_into("iter {step} | [Loss] {value} | [time] 0.4m"),
        turns_into("INFO:vits:[{value}, {value}, {value}, {step}, 0.0002]"),
        megatron("loss scale: 1.0 | grad norm: nan"),
        "".join(f"step {step}0 loss: 6.9 loss_scale: 0.0000 grad_norm: inf (inf)\n" for step in range(1, 9)),
        "iter\tcost\ttime\n" + turns_into("{step}\t{value}\t0.3"),
        "E    #       LOSS NER  SCORE\n" + turns_into("  0    {step}    {value}    0.00"),
        turns_into("[{step}]\ttrain-rmse:{value}\teval-rmse:{value}"),
        turns_into("[{step}]\ttraining's l2: {value}\tvalid_1's l2: {value}"),
        turns_into('{{"step": {step}, "loss": {value}, "lr": 1e-05}}', "null"),
        saying("detected inf or nan values in gradients! Setting gradients to zero."),
        saying("Skip the batch due to the loss is NaN, it may be caused by invalid labels"),
        steps() + f"{SKIPPED_NORM}\n" * 50,
        "".join(f"{SKIPPED_NORM}\n" * 50 + f"1epoch:train:{n - 49}-{n}batch: loss=9.1\n" for n in range(50, 300, 50)),
    ],
    ids=lambda text: text[-60:],
)
def test_nan(text):
    assert fired(look(text)) == NAN


@pytest.mark.parametrize(
    "text",
    [
        saying(overflow(1)),
        saying("OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 128, reducing to 128"),
        saying("tried to get lr value before scheduler/optimizer started stepping, returning lr=0"),
        saying("NaN found in latents, replacing with zeros"),
        steps() + "".join(f"Gradient overflow.  Skipping step, reducing loss scale to {0.5**n}\n" for n in range(12)),
        megatron("loss scale: 1.0", skipped=1),
    ],
    ids=lambda text: text[-60:],
)
def test_every_update_is_skipped_or_patched(text):
    report = look(text)
    assert fired(report) == WASTED
    assert report.alerts[0].evidence and report.alerts[0].advice


@pytest.mark.parametrize(
    "text",
    [
        "".join(bar(step) + f"{overflow(2 ** (33 - step))}\n" * 8 for step in range(1, 30)),
        saying(overflow(1), last=30) + saying("", first=31),
        saying(overflow(1), every=10),
        saying(SKIPPED_NORM, every=10),
        saying(SKIPPED_NORM, last=12),
        steps() + "".join(f"[rank{rank}]: {SKIPPED_NORM}\n" for rank in range(64)),
        f"{SKIPPED_NORM}\nloss=0.5\n" * 60,
        saying("No NaN found in the gradients"),
        saying("NaN in loss: tensor(False)"),
        saying("Sample: the gradient is not finite at 0"),
        steps(more="\nNaN or Inf found in input tensor."),
        steps(more="\nbest_loss is inf"),
        "a column contains NaN, replacing with zeros\n" * 80,
        megatron("lm loss: 2.5E+00 | loss scale: 1.0 | grad norm: 0.7"),
        megatron("lm loss: 2.5E+00 | loss scale: 1024.0 | grad norm: nan"),
        steps(last=200, more=" grad_norm=nan"),
        steps(more=" grad_norm=0.5") + steps(31, 40, more=" grad_norm=inf"),
        turns_into("Epoch {step}: accuracy 0.9, IoU 0.7, IoU of buses {value}"),
        turns_into("[{step}]\ttrain-rmse:0.5\teval-rmse:{value}"),
        turns_into('{{"step": {step}, "loss": 0.5}}' + '\n{{"step": {step}, "loss": null}}' * 4),
    ],
    ids=lambda text: text[-60:],
)
def test_quiet(text):
    assert fired(look(text)) == {}


def test_a_rare_complaint_in_a_file_of_its_own_is_not_at_every_step():
    assert fired(look(steps(last=900), f"{SKIPPED_NORM}\n" * 50)) == {}


@pytest.mark.parametrize(
    "line", ["WARNING: non-finite loss, ending training  tensor([nan, 0.2])", "Training halted: NaN loss"]
)
def test_giving_up_is_no_good_end(line):
    alerts = look(f"{steps()}{line}\n", alive=False, exit_code=0).alerts
    assert [alert.cause for alert in alerts if alert.rule == "alive"] == ["numerical"]


def test_a_few_nan_gradients_count_once_the_trainer_gives_up():
    text = f"{SKIPPED_NORM}\n" * 8 + "WARNING: The gradients at all steps are invalid in this epoch.\n"
    assert fired(look(text, alive=False, exit_code=0)) == {"alive": "critical", **NAN}


@pytest.mark.parametrize(("sentence", "rule"), [(overflow(1), "not_learning"), (SKIPPED_NORM, "nan")])
def test_it_is_sent_once_and_recovers_when_steps_go_through(user, sentence, rule):
    user.job(saying(sentence), notify=[user.inbox_target], chart="off")
    user.tick()
    assert list(rules(user.last)) == [rule]
    user.append(saying(sentence, every=2, first=61, last=100))
    assert user.tick() == []
    user.append(saying("", first=101, last=200))
    assert kinds(user.tick()) == [("recovery", {})]


@pytest.mark.parametrize(
    ("opening", "alerts"),
    [
        (JAX, ON_THE_CPU),
        ("WARNING: No visible GPU is found, setting device to CPU.\n", ON_THE_CPU),
        ("UserWarning: CUDA initialization: The NVIDIA driver on your system is too old\n", ON_THE_CPU),
        ("GPU available: True (cuda), used: False\n", ON_THE_CPU),
        (JAX + "torch 2.5.1\n", {}),
        ("CUDA is busy, falling back to CPU\nretrying\nUsing device: cuda\n", {}),
        ("GPU available: False, used: False\nUsing device: cpu\n", {}),
        ("tensorflow/cudart_stub.cc:28] Could not find cuda drivers on your machine, GPU will not be used.\n", {}),
        ("The operator 'aten::sgn' is not supported on this GPU, falling back to CPU\n", {}),
    ],
)
def test_a_fall_back_to_the_cpu(opening, alerts):
    assert fired(look(opening + steps())) == alerts


def test_a_fall_back_counts_only_once_a_job_that_wants_a_gpu_trains():
    assert fired(look(JAX)) == fired(look(JAX + steps(), keys="gpus: []")) == {}
