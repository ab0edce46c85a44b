"""Makes outside text safe to show: it masks secrets and removes control characters."""

import re
from collections.abc import Iterable

MASK = "***"

_SHORTEST_TOKEN = 8

# Each pattern comes after its cues, and runs only if the text holds one of them. Its first group is not masked.
_SECRETS = (
    # Hugging Face: hf_AbC…
    (("hf_", "api_org_"), r"(hf_|api_org_)[A-Za-z0-9]{20,}"),
    # Slack: xoxb-123-AbC…
    (("xox", "xapp-"), r"(xox[a-z]-|xapp-)[\w-]{8,}"),
    # AWS: AKIAIOSF…
    (("akia", "asia"), r"(AKIA|ASIA)[A-Z0-9]{16}"),
    # GitHub: ghp_AbC…
    (("ghp_", "gho_", "ghs_", "ghu_", "ghr_", "github_pat_"), r"(gh[posur]_|github_pat_)\w{20,}"),
    # OpenAI, GitLab, PyPI and W&B: sk-AbC…
    (("sk-", "glpat-", "pypi-", "wandb_v1_"), r"\b(sk-|glpat-|pypi-|wandb_v1_)[\w-]{20,}"),
    # Google: AIzaSyD…
    (("aiza",), r"(AIza)[\w-]{30,}"),
    # a JSON web token: eyJhbGci….eyJzdWIi….SflKxw…
    (("eyj",), r"\b(eyJ)[\w-]{8,}\.[\w-]{8,}\.[\w-]+"),
    # a Telegram bot: 123456789:AAHdqT…
    ((":",), r"(?<!\d)(\d{6,12}:)[\w-]{30,}"),
    # Slack and Discord: https://hooks.slack.com/services/T01/B02/AbC…
    (("hooks",), r"(hooks\.slack\.com/\w+/|/api/webhooks/)[\w/-]+"),
    # postgres://me:hunter2@db/runs
    (("://",), r"(://[^\s/:@]{0,99}:)[^\s/@]{1,200}(?=@)"),
    # https://AbC…@github.com/me/repo
    (("@",), r"(https?://)\w{16,200}(?=@)"),
    # Authorization: Bearer AbC…
    (("bearer ", "authorization"), r"""(?i)\b(bearer |authorization['"]?: ['"]?(?:basic|token) )[\w.~+/=-]{12,}"""),
    # api_key='AbC…', --token AbC… or ['--token', 'AbC…'], but not a number, and not eos_token=<|endoftext|>
    (
        ("token", "secret", "pass", "key", "signature", "credential"),
        r"(?i)((?:token|secret|passw(?:or)?d|(?:api|access|secret|private)[_ -]?key|signature|credential)"
        r"""['"]?\s?[=:]\s?['"]?|--[\w-]{0,40}(?:token|secret|pass(?:word|wd)?|key)"""
        r"""(?:[ =]|['"], ['"]))"""
        r"""(?![\d.,e+-]+(?![\w/:])|[<\[])[^\s'",&)}]{8,}""",
    ),
    # DB_PASS=hunter2000, but not sort_key=eval_loss: under such a short name, the value must mix letters and digits
    (
        ("key", "pass", "pwd", "auth", "sig="),
        r"""(?i)([._?&-](?:key|pass|pwd|auth|sig)['"]?\s?[=:]\s?['"]?)(?=[a-z]{0,99}\d)(?=\d{0,99}[a-z])\w{8,}""",
    ),
    # wandb login 0a1b2c…
    (("wandb", "api key"), r"(?i)((?:wandb login|api key)\D{0,20}?)\b[0-9a-f]{40}\b"),
)
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """Mask whatever looks like a token, and the given secrets wherever they appear."""
    if not text.replace("\n", "").isprintable():
        text = re.sub(_CONTROLS, "", text)
    for secret in secrets:
        text = text.replace(secret, MASK)
    lowered = text.lower()
    for cues, pattern in _SECRETS:
        if any(map(lowered.__contains__, cues)):
            text = re.sub(pattern, rf"\1{MASK}", text)
    return text


def secrets_in(address: str, strictly: bool = False) -> list[str]:
    """A URL and each of its parts that could be a credential, longest first.

    A plain word or a host's name counts only `strictly`, since a log may use it too.
    """
    _, separator, after_scheme = address.partition("://")
    parts = re.split(r"[/:@?&=#\s]+", after_scheme or address)
    secrets = [part for part in parts if len(part) >= _SHORTEST_TOKEN]
    if not strictly:
        secrets = [part for part in secrets if not part.isalpha() and "." not in part]
    if separator:
        secrets = list({address, *secrets})
    return sorted(secrets, key=len, reverse=True)


def shorten(text: str, limit: int, secrets: Iterable[str] = ()) -> str:
    """The one way to cut outside text. It is masked first, since half a secret is no longer recognised."""
    return clip(redact(text, secrets), limit)


def whole_words(text: str, limit: int) -> str:
    """Cuts at a space, for outside text that is masked later. A secret then stays whole, or is left out."""
    if len(text) <= limit:
        return text
    words, _, _ = text[:limit].rpartition(" ")
    return words


def clip(text: str, limit: int) -> str:
    """Cut text that is our own, or has been masked."""
    if len(text) <= limit:
        return text
    return text[: limit - 1].rstrip() + "…"
