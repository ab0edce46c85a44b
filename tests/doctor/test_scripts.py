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
