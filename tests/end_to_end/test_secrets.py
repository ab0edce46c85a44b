"""No secret of the job's reaches a report, a message or the state file, and nothing else is masked."""

import pytest
from helpers.user import rules, steps

SECRET = "Zq7" * 5


def shown(user):
    """Everything that a check prints, sends and stores."""
    done = user.run("check", "job.yaml", "--json", "--notify", "always", "--state", user.state)
    stored = "".join(file.read_text() for file in user.state.glob("*.json"))
    return done.stdout + done.stderr + stored + str(user.inbox())


@pytest.fixture(autouse=True)
def defaults(user):
    user.configure(notify=[user.inbox_target], chart="off")


def test_the_secrets_of_an_env_file(user):
    names = (
        "my_api_key",
        "DB_PASS",
        "dbPassword",
        "MYSQL_PWD",
        "GH_PAT",
        "AUTH",
        "SENTRY_DSN",
        "API_TOKENS",
        "PASSWORDS",
        "SECRET_PROFILE",
        "SECRETKEY",
    )
    values = {name: f"{SECRET}-{index}" for index, name in enumerate(names)}
    values |= {"ALERT_WEBHOOK": f"https://example.invalid/hook/{SECRET}", "ODD_NAME": SECRET * 2}
    user.write(".env", "".join(f"{name}={value}\n" for name, value in values.items()))
    user.job(steps() + f"using {' '.join(values.values())}\n", env_file=".env")
    assert "q7Z" not in shown(user)


def test_what_is_no_secret_stays(user):
    values = {"TOKENIZER_PATH": "models/tokenizer-v2", "MAX_TOKENS": "1280000", "SSH_KEY_FILE": "keys/id_ed25519"}
    user.write(".env", "".join(f"{name}={value}\n" for name, value in values.items()))
    line = f"using {' '.join(values.values())} sort_key=eval_loss --priority=very-high"
    notify = {"type": "command", "run": "true --job sft-run-01 --priority=very-high"}
    user.job(steps() + f"{line}\n", env_file=".env", name="sft-run-01", notify=notify)
    report = user.check()
    assert (report["job"], report["tail"][-1]) == ("sft-run-01", line)


@pytest.mark.parametrize(
    "flag", ["--wandb_key=", "--wandb_key ", "--db-pass=", "--hub-token=", "WANDB_KEY=", "wandb.key="]
)
def test_a_flag_on_the_jobs_command_line(user, flag):
    process = user.start("sh", "-c", "sleep 600; :", "train.py", *f"{flag}{SECRET}".split())
    user.write("job.yaml", f"pid: {process.pid}\n")
    assert "train.py" in (text := shown(user))
    assert "q7Z" not in text


@pytest.mark.parametrize(
    "run",
    [
        ["ls", f"https://example.invalid/page/{SECRET}"],
        f"ls https://example.invalid/page/{SECRET}",
        ["ls", "--", "--token", SECRET],
        ["ls", "${PAGER_TOKEN}"],
        ["ls", "--", "-u", f"me:{SECRET}"],
        ["ls", f"X-Api-Key: {SECRET}"],
    ],
)
def test_an_argument_of_a_command_that_fails(user, monkeypatch, run):
    monkeypatch.setenv("PAGER_TOKEN", SECRET)
    user.job(notify={"type": "command", "run": run})
    assert "exited with status 2" in (text := shown(user))
    assert "q7Z" not in text


def test_a_value_that_the_job_file_cannot_use_is_masked_before_it_is_cut(user):
    user.write("job.yaml", f"pid: {'x' * 20} hf_{SECRET * 3}\n")
    assert "q7Z" not in shown(user)


def test_a_value_that_only_looks_secret_hides_nothing_from_the_rules(user):
    user.write(".env", "LOSS_KEY=train_loss\nKEY_METRIC=eval_reward\nTOKEN_BUDGET=100000\nPASS=100000\n")
    text = "step 1/100000 train_loss=0.5 eval_reward=0.5\nstep 2/100000 train_loss=nan eval_reward=0.1\n"
    user.job(text, env_file=".env", thresholds={"metrics": {"eval_reward": {"below": 0.2}}})
    report = user.check()
    assert (rules(report), report["progress"]["total"]) == ({"nan": "critical", "metric": "warning"}, 100_000)
