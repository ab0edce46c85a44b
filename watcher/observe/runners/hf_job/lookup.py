"""Finds a job on the Hub, also by an id that comes without its owner."""

from collections.abc import Iterator
from http import HTTPStatus

from watcher.observe.runners.hf_job.api import Api, Refusal, as_object
from watcher.observe.runners.hf_job.records import Record, account_name, parse_record

_MYSELF = "me"  # to the Hub, the token's own user
_MOST_ACCOUNTS = 8
_NOT_THERE = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


def find_job(api: Api, owner: str, id: str, secrets: list[str]) -> Record | None:
    """None if the Hub shows no such job. The owner may be empty."""
    absent = (HTTPStatus.NOT_FOUND,) if owner else _NOT_THERE
    for account in [owner] if owner else _possible_owners(api):
        try:
            return parse_record(api.read_object("jobs", account, id), account, id, secrets)
        except Refusal as refusal:
            if refusal.status not in absent:
                raise
    return None


def _possible_owners(api: Api) -> Iterator[str]:
    """The token's user, then its organisations."""
    yield _MYSELF
    user = api.read_object("whoami-v2")
    organisations = user["orgs"] if isinstance(user.get("orgs"), list) else []
    names = (account_name(as_object(account).get("name")) for account in [user, *organisations][:_MOST_ACCOUNTS])
    yield from filter(None, names)
