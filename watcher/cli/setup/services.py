"""Leads the user through one service's set-up. Each function returns the target's URL."""

import secrets
import time

from watcher.cli.setup import telegram_api
from watcher.cli.setup.questions import ask, ask_secret, choose, confirm
from watcher.support.errors import WatcherError

_WAIT_FOR_START_SECONDS = 600
_POLL_SECONDS = 1
_TOPIC_BYTES = 16

_TELEGRAM_STEPS = """
In Telegram, open https://t.me/BotFather and send it /newbot.
It asks for two names, and then gives you the bot's token."""
_SLACK_STEPS = """
1. At https://api.slack.com/apps, choose Create New App, and then From scratch.
2. Under OAuth & Permissions, add two bot token scopes: chat:write, files:write.
3. On the same page, install the app, and copy its Bot User OAuth Token.
4. In the channel that is to get the messages, write: /invite @YOUR_APP"""
_NTFY_STEPS = """
ntfy needs no account. Install its app, and subscribe to this new topic:

  {topic}

Or open https://ntfy.sh/{topic} in a browser.
Anyone who knows the topic can read your messages, and post there, so keep it
to yourself. Those who run ntfy.sh can read them too. Messages quote lines of
your logs.
"""


def ask_for_url() -> str:
    services = {
        "Telegram": _telegram,
        "Slack": _slack,
        "ntfy (a phone app, with no account)": _ntfy,
        "Other (any apprise URL: Discord, e-mail, a pager and more)": _other,
    }
    return list(services.values())[choose("Where should messages go?", list(services))]()


def _telegram() -> str:
    print(_TELEGRAM_STEPS)
    token, bot = _telegram_bot()
    print(f"\nNow open {f'https://t.me/{bot}' if bot else 'your bot'} and press Start.")
    print("Or send the bot any message, or add it to a group. Waiting…", flush=True)
    try:
        chat = str(_wait_for_chat(token))
    except telegram_api.BotInUseError as error:
        print(error)
        chat = ask("Chat id", r"-?[0-9]{1,20}", "A chat id is a number. A group's begins with a minus.")
    return f"tgram://{token}/{chat}"


def _telegram_bot() -> tuple[str, str]:
    """Its token and its name."""
    while True:
        token = ask_secret("Token", r"[0-9]+:[A-Za-z0-9_-]+", "A token has digits, a colon, and about 35 letters.")
        try:
            return token, telegram_api.bot_name(token)
        except telegram_api.BadTokenError as error:
            print(error)


def _wait_for_chat(token: str) -> int:
    """Anyone can write to a bot, so the user confirms the chat."""
    declined: set[int] = set()
    deadline = time.monotonic() + _WAIT_FOR_START_SECONDS
    while time.monotonic() < deadline:
        for chat in telegram_api.chats(token):
            if chat.id not in declined and confirm(f"Send to {chat.name}?"):
                return chat.id
            declined.add(chat.id)
        time.sleep(_POLL_SECONDS)
    raise WatcherError("no message has reached the bot, so nothing was changed; press Start, and run this again")


def _slack() -> str:
    print(_SLACK_STEPS)
    token = ask_secret("Token", r"xoxb-[A-Za-z0-9-]+", "The Bot User OAuth Token begins with xoxb-.")
    channel = ask("Channel", r"#?[\w.-]{1,80}", "Type the channel's name, such as #training.")
    return f"slack://{token}/#{channel.removeprefix('#')}"


def _ntfy() -> str:
    topic = f"watcher-{secrets.token_hex(_TOPIC_BYTES)}"
    print(_NTFY_STEPS.format(topic=topic))
    ask("Press Enter once you have subscribed", ".*", "")
    return f"ntfy://{topic}"


def _other() -> str:
    print("\nhttps://appriseit.com/services/ gives the URL of each service.")
    return ask_secret("URL", r"\w[\w+.-]*://\S+", "A URL looks like discord://WEBHOOK_ID/WEBHOOK_TOKEN.")
