"""What the Hub says of a job. Every field but the stage may be missing, or of another type."""

import re
from typing import Any

from msgspec import Struct

from watcher.observe.runners.hf_job import masking
from watcher.observe.runners.hf_job.api import NOT_UNDERSTOOD, as_count, as_object, as_text
from watcher.support.errors import WatcherError
from watcher.support.redact import shorten
from watcher.support.stamps import parse_stamp

SCHEDULING, RUNNING = "SCHEDULING", "RUNNING"
COMPLETED, ERROR, CANCELED, DELETED = "COMPLETED", "ERROR", "CANCELED", "DELETED"

_ENDS = (COMPLETED, ERROR, CANCELED, DELETED)
STAGES = (SCHEDULING, RUNNING, *_ENDS)
_LONGEST_WORD = 60
_ACCOUNT = r"(?a)\w[\w.-]{0,95}"  # alice, or acme-labs


class Record(Struct, frozen=True, kw_only=True):
    """It has nothing of the job's environment or command, but for the secrets in them."""

    owner: str
    id: str
    name: str
    stage: str
    message: str  # as the Hub wrote it: to read, never to show
    quotable_message: str
    flavour: str
    started: float | None
    ended: float | None
    limit: int | None
    failures: int
    most_attempts: int
    secrets: list[str]  # to mask in its log

    @property
    def route(self) -> tuple[str, ...]:
        return "jobs", self.owner, self.id

    @property
    def is_over(self) -> bool:
        return self.stage in _ENDS


def parse_record(answer: dict[str, Any], owner: str, id: str, known_secrets: list[str]) -> Record:
    """`owner` is the name that was asked under, which may be `me`."""
    status = as_object(answer.get("status"))
    secrets = masking.secrets_of(answer, known_secrets)

    def word(value: object) -> str:
        return " ".join(shorten(as_text(value), _LONGEST_WORD, secrets).split())

    if not (stage := word(status.get("stage"))):
        raise WatcherError(NOT_UNDERSTOOD)
    if stage not in STAGES:
        raise WatcherError(f"the job's stage is {stage}, which `watcher` does not know")
    message = as_text(status.get("message"))
    return Record(
        owner=account_name(as_object(answer.get("owner")).get("name")) or owner,
        id=id,
        name=word(as_object(answer.get("labels")).get("name")),
        stage=stage,
        message=message,
        quotable_message=masking.quotable(message, answer, secrets),
        flavour=word(answer.get("flavor")),
        started=_started(answer),
        ended=parse_stamp(answer.get("finishedAt")),
        limit=as_count(answer.get("timeoutSeconds")) or None,
        failures=as_count(status.get("failureCount")) or 0,
        most_attempts=as_count(answer.get("attempts")) or (as_count(answer.get("retry")) or 0) + 1,
        secrets=secrets,
    )


def _started(answer: dict[str, Any]) -> float | None:
    created = parse_stamp(answer.get("createdAt"))
    waited = as_count(as_object(answer.get("durations")).get("schedulingSecs"))
    return parse_stamp(answer.get("startedAt")) or (created + waited if created and waited is not None else None)


def account_name(value: object) -> str | None:
    """It goes into addresses and into a job file."""
    return value if isinstance(value, str) and re.fullmatch(_ACCOUNT, value) else None
