"""Makes outside text safe to show: no secrets, and nothing that a terminal would obey."""

import re
from collections.abc import Iterable

MASK = "***"

# Group 1, where a pattern has one, stays. Each is compiled only if the text holds one of its cues.
_SECRETS = (
    (("hf_", "api_org_"), r"(hf_|api_org_)[A-Za-z0-9]{20,}"),
    (("xox", "xapp-"), r"(xox[a-z]-|xapp-)[\w-]{8,}"),
    (("akia", "asia"), r"(AKIA|ASIA)[A-Z0-9]{16}"),
    (("ghp_", "gho_", "ghs_", "ghu_", "ghr_", "github_pat_"), r"(gh[posur]_|github_pat_)\w{20,}"),
    (("sk-", "glpat-", "pypi-", "wandb_v1_"), r"\b(sk-|glpat-|pypi-|wandb_v1_)[\w-]{20,}"),
    (("aiza",), r"(AIza)[\w-]{30,}"),
    (("eyj",), r"\b(eyJ)[\w-]{8,}\.[\w-]{8,}\.[\w-]+"),
    ((":",), r"(?<!\d)(\d{6,12}:)[\w-]{30,}"),  # a Telegram bot
    (("hooks",), r"(hooks\.slack\.com/\w+/|/api/webhooks/)[\w/-]+"),
    (("://",), r"(://[^\s/:@]{0,99}:)[^\s/@]{1,200}(?=@)"),
    (("bearer ", "basic "), r"(?i)\b(bearer |authorization: basic )[\w.~+/=-]{12,}"),
    (
        ("token", "secret", "pass", "key", "signature", "credential"),
        r"(?i)((?:token|secret|passw(?:or)?d|(?:api|access|secret|private)[_ -]?key|signature|credential)"
        r"""['"]?\s?[=:]\s?['"]?|--[\w-]{0,40}(?:token|secret|pass(?:word|wd)?|key)[ =])"""
        r"""(?![\d.,e+-]+(?![\w/:])|[<\[])[^\s'",&)}]{8,}""",
    ),
    # DB_PASS=hunter2000, but not sort_key=eval_loss: under such a short name, the value must mix letters and digits
    (
        ("key", "pass", "pwd"),
        r"""(?i)([_-](?:key|pass|pwd)['"]?\s?[=:]\s?['"]?)(?=[a-z]{0,99}\d)(?=\d{0,99}[a-z])\w{8,}""",
    ),
    (("wandb", "api key"), r"(?i)((?:wandb login|api key)\D{0,20}?)\b[0-9a-f]{40}\b"),
)
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """Mask whatever looks like a token, and the given secrets wherever they stand."""
    if not text.replace("\n", "").isprintable():
        text = re.sub(_CONTROLS, "", text)
    for secret in secrets:
        text = text.replace(secret, MASK)
    lowered = text.lower()
    for cues, pattern in _SECRETS:
        if any(cue in lowered for cue in cues):
            text = re.sub(pattern, rf"\1{MASK}", text)
    return text


def secrets_in(address: str, strictly: bool = False) -> list[str]:
    """A URL and each of its parts that could be a credential, longest first.

    A plain word, such as a channel's name, counts only `strictly`: in a log it is also just a word.
    """
    parts = re.split(r"[/:@?&=#\s]+", address.partition("://")[2] or address)
    tokens = [part for part in parts if len(part) >= 8 and (strictly or not (part.isalpha() or "." in part))]
    return sorted({address, *tokens} if "://" in address else tokens, key=len, reverse=True)


def shorten(text: str, limit: int, secrets: Iterable[str] = ()) -> str:
    """The one way to cut outside text. It is masked first, since half a secret is no longer recognised."""
    return clip(redact(text, secrets), limit)


def whole_words(text: str, limit: int) -> str:
    """Bounds outside text that is masked later: a secret stays whole, or is left out."""
    return text if len(text) <= limit else text[:limit].rpartition(" ")[0]


def clip(text: str, limit: int) -> str:
    """Cut text that is our own, or has been masked."""
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"
