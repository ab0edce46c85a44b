"""How each service is told to deliver a message without a sound."""

from collections.abc import Iterator
from contextlib import contextmanager

from watcher.notifiers.service import Service

_DISCORD_SILENT = 1 << 12  # the message flag SUPPRESS_NOTIFICATIONS

# The attributes of apprise's plug-in. Each overrules what the URL asks for, such as an emergency priority.
_SETTINGS: dict[str, dict[str, object]] = {
    **{name: {"silent": True} for name in ("Telegram", "Nextcloud Talk", "MAX")},
    **{name: {"priority": -1} for name in ("Pushover", "Pushsafer", "Prowl", "Join", "Growl", "Lauther")},
    **{name: {"priority": "low"} for name in ("ntfy", "YouLMK", "anypush")},
    **{name: {"level": "passive"} for name in ("Opush", "PushWard")},
    **{name: {"urgency": 0} for name in ("DBus Notification", "Gnome Notification", "GLib Notification")},
    "Bark": {"level": "passive", "call": False},
    "Discord": {"flags": _DISCORD_SILENT, "tts": False},
    "Gotify": {"priority": 3},
    "Pinglet": {"priority": "silent"},
    "Signalgrid": {"critical": False},
    "Simplepush": {"priority": 2},
}
PAGE_FOR_ANYTHING = ("Flowtriq", "Spike.sh", "xMatters")
_CALLS = {"Twilio": "method", "CallMeBot": "mode"}  # the attribute that is `call` if the phone rings


def would_page(service: Service) -> bool:
    """Whatever the message is."""
    if service.name in _CALLS:
        return bool(getattr(service.plugin, _CALLS[service.name]) == "call")
    return service.name in PAGE_FOR_ANYTHING


@contextmanager
def silenced(service: Service) -> Iterator[None]:
    """The next message, which may be an alert, is as loud as before."""
    settings = _SETTINGS.get(service.name, {})
    usual = {name: getattr(service.plugin, name, None) for name in settings}
    _set(service, settings)
    try:
        yield
    finally:
        _set(service, usual)


def _set(service: Service, settings: dict[str, object]) -> None:
    for name, value in settings.items():
        setattr(service.plugin, name, value)
