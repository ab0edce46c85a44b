import pytest

from watcher.support.redact import redact

SECRET = "Ab1" * 12


@pytest.mark.parametrize(
    "line",
    [
        f"using hf_{SECRET}",
        f"xoxb-12-{SECRET}",
        f"bot123456789:{SECRET}/send",
        f"ghp_{SECRET}",
        f"sk-proj-{SECRET}",
        f"https://hooks.slack.com/services/T0/B0/{SECRET}",
        f"https://me:{SECRET}@host/x",
        f"Authorization: Bearer {SECRET}",
        f"AWS_SECRET_ACCESS_KEY={SECRET}",
        f"{{'hub_token': '{SECRET}'}}",
        f"python train.py --wandb-key {SECRET}",
        f"['--api-key', '{SECRET}']",
        f"Authorization: Token {SECRET}",
        f"git clone https://{SECRET}@host/x",
        f"https://host/x?sig={SECRET}",
        "id AKIA" + "AB1" * 5 + "A",
    ],
)
def test_tokens_are_masked(line):
    assert "ab1ab1" not in redact(line).lower()


@pytest.mark.parametrize(
    "line", ["num_tokens=12345678 loss/token: 0.12345678", "eos_token='<|endoftext|>'", "task-specific-fine-tuning-run"]
)
def test_ordinary_text_stays(line):
    assert redact(line) == line


def test_nothing_is_left_for_a_terminal_to_obey():
    assert redact("a\x1b]0;b\x07\x9b\u202ec\n") == "a]0;bc\n"
