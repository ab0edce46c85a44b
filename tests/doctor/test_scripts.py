import json

import pytest

from watcher.doctor import scripts

ARGS = "args = SFTConfig('out', eval_strategy='steps')\n"


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.py", ARGS + "SFTTrainer(model, args=args)", ["a.py:1: eval_strategy"]),
        ("a.py", ARGS + "SFTTrainer(model, args=args, eval_dataset=None)", ["eval_strategy"]),
        ("a.py", ARGS + "SFTTrainer(model, args=args, eval_dataset=rows)", []),
        ("a.py", ARGS + "Trainer(args=args, **data)", []),
        ("a.py", ARGS + "args.eval_strategy = 'no'\nTrainer(args=args)", []),
        ("a.py", "SFTConfig(max_seq_length=9)", ["max_seq_length"]),
        ("a.py", "# SFTConfig(max_seq_length=9)\ntokenize(max_seq_length=9)", []),
        ("a.py", "TrainingArguments('out', push_to_hub=True)", ["no hub_model_id", "no token"]),
        ("a.py", "TrainingArguments(push_to_hub=True, hub_model_id='me/x', hub_token=t)", []),
        (
            "a.py",
            "from torch.cuda import amp\nwith torch.cuda.amp.autocast(): pass",
            [":1: torch.cuda.amp", ":2: torch.cuda.amp"],
        ),
        ("a.py", "GRPOConfig(max_seq_length=9)\nRLOOConfig(max_length=9)", ["takes no max_seq", "takes no max_length"]),
        ("a.py", "GRPOConfig(max_completion_length=9)\nDPOConfig(max_length=9)", []),
        ("a.py", "SFTConfig(evaluation_strategy='no')\nwork(evaluation_strategy=1)", [":1: Transformers no longer"]),
        ("a.py", "Trainer(tokenizer=t)\ntrl.DPOTrainer(tokenizer=t)", [":1: Transformers", ":2: TRL"]),
        ("a.py", "from transformers import Trainer as T\nclass Mine(T): pass\nMine(tokenizer=t)", ["tokenizer="]),
        ("a.py", "import transformers as hf\nhf.Seq2SeqTrainer(tokenizer=t)", ["tokenizer="]),
        ("a.py", "from .mine import Trainer\nTrainer(tokenizer=t)\nDataCollator(tokenizer=t)", []),
        ("a.py", "class Trainer:\n def __init__(self, tokenizer): pass\nTrainer(tokenizer=t)", []),
        ("a.py", "import unsloth\nSFTTrainer(tokenizer=t, max_seq_length=9)", []),
        ("a.json", '{"evaluation_strategy": "steps"}', ["evaluation_strategy"]),
        ("a.yaml", "base_model: x\nevaluation_strategy: steps", []),
        ("a.yaml", "packing: true\nmax_seq_length: 9", [":2: TRL no longer takes max_seq_length"]),
        ("a.sh", "torchrun train.py --evaluation_strategy steps", ["evaluation_strategy"]),
        ("a.sh", "accelerate launch train.py --tpu > log", ["without -u"]),
        ("a.sh", "python -u -m accelerate.commands.launch --num-processes=1 x.py > log", ["without -u"]),
        ("a.sh", "accelerate launch --num_processes 2 x.py > log\naccelerate launch --multi_gpu x.py > log", []),
        ("a.sh", "accelerate launch --config_file unknown.yaml x.py > log\naccelerate launch x.py", []),
        ("a.py", "def f(:", ["cannot be parsed"]),
        ("a.yaml", "a: 3.0e-4\nb: '3e-4'\nc: !!float 3e-4\nlr: 3e-4", ["a.yaml:4: PyYAML reads 3e-4"]),
        ("a.json", '{"lr": 3e-4}', []),
        ("a.sh", "python -u train.py \\\n --lr 1 2>&1 | head -n 5", [":1: training is piped into head"]),
        ("a.sh", "timeout 4h conda run -n x python -u train.py | head", ["head"]),
        ("a.sh", "python summarize_runs.py | head\ncat <<EOF\npython train.py | head\nEOF\n", []),
        ("a.sh", "\ntorchrun train.py |& tee log", [":2: training is piped into tee"]),
        ("a.sh", "A=1 nohup nice -n 5 python3 train.py > log &", ["without -u", "nice", "nohup"]),
        ("a.sh", "setsid nohup python -u train.py > log 2>&1 &\ntail log | head\n# python train.py | tee", []),
        ("a.sh", "export PYTHONUNBUFFERED=1\npython train.py > log\npython -c 'print(1)' | tee x", []),
    ],
)
def test_the_traps_and_their_look_alikes(user, name, text, words):
    user.write(name, text)
    found = [finding.summary for finding in scripts.examine([name]) if finding.severity != "ok"]
    assert len(found) == len(words)
    assert all(word in summary for word, summary in zip(words, found, strict=True))


def file_problems(user, name, text):
    findings = json.loads(user.run("doctor", "--json", user.write(name, text)).stdout)["findings"]
    return [found for found in findings if found["check"] == "file" and found["severity"] != "ok"]


@pytest.mark.parametrize(
    ("version", "lines"), [(None, [1, 3]), ("4.45.2", []), ("4.57.1", [1]), ("5.0.0rc1", [1, 2, 3])]
)
def test_the_installed_release_decides_what_has_been_removed(user, monkeypatch, version, lines):
    if version:
        user.write("env/transformers-0.dist-info/METADATA", f"Name: transformers\nVersion: {version}\n")
        monkeypatch.setenv("PYTHONPATH", str(user.folder / "env"))
    script = "TrainingArguments(evaluation_strategy='no',\n overwrite_output_dir=True)\nTrainer(tokenizer=t)"
    assert [int(found["summary"].split(":")[1]) for found in file_problems(user, "a.py", script)] == lines


def test_methods_that_generate_are_not_advised_to_use_max_length(user):
    [found] = file_problems(user, "a.py", "GRPOConfig(max_seq_length=9)")
    assert "max_completion_length" in found["mend"]


@pytest.mark.parametrize(("cards", "kind", "warnings"), [(2, None, 0), (2, "'NO'", 1), (1, "DEEPSPEED", 0)])
def test_accelerate_goes_by_its_config_and_then_by_the_cards(user, cards, kind, warnings):
    user.gpus("gpu\n" * cards)
    if kind:
        user.write(user.home / ".cache/huggingface/accelerate/default_config.yaml", f"distributed_type: {kind}\n")
    assert len(file_problems(user, "a.sh", "accelerate launch train.py > log")) == warnings
