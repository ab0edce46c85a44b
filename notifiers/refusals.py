"""Why a service did not take a message, in its own words and with the fix."""

import re
from http import HTTPStatus

import requests

from watcher.notifiers.exchange import Answer, Exchange
from watcher.notifiers.terms import BEFORE_FIX, NO_ANSWER
from watcher.support.errors import WatcherError

# For each service, patterns for its error. Other wording of the message would not help with any of these.
_FIXES = {
    "Slack": {
        # HTTP 200: not_in_channel
        "not_in_channel": "invite the bot to the channel: write `/invite @BOT_NAME` there",
        "channel_not_found": "check the channel's name in the URL, and invite the bot if the channel is private",
        "is_archived": "unarchive the channel, or name another in the URL",
        "missing_scope": "give the app the scopes chat:write and files:write, and install it again",
        "invalid_auth|not_authed|token_revoked|token_expired|account_inactive": (
            "copy the bot token (xoxb-…) again from the app's page OAuth & Permissions"
        ),
        "no_service|no_team|invalid_token|no_active_hooks": "make a new webhook, and put its address into the URL",
        "restricted_action|action_prohibited": "ask an admin of the workspace to let the app post there",
    },
    "Telegram": {
        # HTTP 400: Bad Request: chat not found
        "chat not found|PEER_ID_INVALID": "check the chat id (a group's begins with a minus), and send the bot /start",
        "upgraded to a supergroup": "the group has a new chat id, which begins with -100; put that into the URL",
        "thread not found|TOPIC_CLOSED": "check the topic in the URL",
        "rights": "let the bot post texts and photos in that chat",
        "^HTTP 40[14]": "copy the bot's token again from @BotFather",
        "^HTTP 403": "unblock the bot and send it /start, or add it to the group or channel again",
    },
    "Discord": {"^HTTP 40[14]": "make a new webhook in the channel's settings, and put it into the URL"},
    "Pager Duty": {"(?i)routing.key": "use the integration key of an Events API v2 integration"},
    "E-Mail": {
        # (535, b'5.7.8 Username and Password not accepted')
        r"\(53[045],": "check the user and the password; many providers want an app password",
        r"\(55[013],": "check the addresses of the sender and the recipient",
    },
}
_GENERAL_FIXES = {
    "^HTTP 401": "check the token or the password in the URL",
    "^HTTP 403": "check the token, and that it may post there",
    "^HTTP 4(04|10)": "check the address and the recipient in the URL",
    "^HTTP 429": "none is needed unless it lasts: the service limits how much is sent",
    "^HTTP 5": "none is needed unless it lasts: the service has trouble of its own",
}
_BAD_REQUEST_FIX = "check the recipient (such as the chat id) and the options in the URL"

# HTTP 200: invalid_blocks
# (552, b'5.3.4 Message size exceeds fixed limit')
_BAD_BODY = re.compile(r"^HTTP 4(00|13|14|15|22|31)|invalid_(blocks|attachments)|_too_long|no_text|\(5(00|52|54),")

# The first that fits. Their own text is not shown, since it quotes the address with its token.
_BROKEN = (
    (requests.exceptions.ProxyError, "the proxy did not connect", "check HTTPS_PROXY and NO_PROXY"),
    (requests.exceptions.SSLError, "the TLS connection failed", "check the host, the port and REQUESTS_CA_BUNDLE"),
    (requests.Timeout, f"{NO_ANSWER} in time", "check the network, and whether it needs a proxy"),
    (requests.RequestException, "the connection failed", "check the host in the URL, and the network"),
)


class Refused(WatcherError):
    def __init__(self, reason: str, fix: str = "", *, blames_wording: bool = False) -> None:
        super().__init__(f"{reason.rstrip('.')}{BEFORE_FIX}{fix}" if fix else reason)
        self.reason = reason
        self.blames_wording = blames_wording

    @property
    def may_be_the_picture(self) -> bool:
        """After a time-out the text may have arrived, and a 429 asks for fewer requests."""
        return not (self.reason.startswith((NO_ANSWER, "HTTP 429")) or self.reason.endswith("timed out"))


def of_exchange(service: str, exchange: Exchange) -> Refused:
    refusing = [answer for answer in exchange.answers if answer.status >= HTTPStatus.MULTIPLE_CHOICES or answer.denies]
    if refusing:
        return of_answer(service, refusing[-1])
    for kind, reason, fix in _BROKEN:
        if isinstance(exchange.broken, kind):
            return Refused(reason, fix)
    return _with_fix(service, _last_words(exchange) or "the service did not accept the message")


def _last_words(exchange: Exchange) -> str:
    """What apprise, the socket and the service said last."""
    warning = exchange.warnings[-1] if exchange.warnings else ""
    said = [text.rstrip(".") for text in (warning, exchange.socket_error) if text]
    if exchange.answers and exchange.answers[-1].words:
        said.append(exchange.answers[-1].words)
    return ": ".join(said)


def of_answer(service: str, answer: Answer) -> Refused:
    return _with_fix(service, f"HTTP {answer.status}: {answer.words}".removesuffix(": "))


def _with_fix(service: str, reason: str) -> Refused:
    for pattern, fix in (*_FIXES.get(service, {}).items(), *_GENERAL_FIXES.items()):
        if re.search(pattern, reason):
            return Refused(reason, fix)
    if _BAD_BODY.search(reason):
        return Refused(reason, _BAD_REQUEST_FIX, blames_wording=True)
    return Refused(reason)
