"""Loopback stand-in for Slack, Telegram, Discord, ntfy, Teams and the pagers, for end-to-end tests.

It poses as an HTTPS proxy. A client started with ``mock.env()`` sends it
``CONNECT api.telegram.org:443``; the mock ends the TLS connection itself, with a
throwaway CA, and answers as that service would. The program under test needs no
change. The mock never opens a connection or resolves a name: it cannot forward.

    with ChatMock() as mock:
        mock.fail("sendPhoto", 500, times=1)
        subprocess.run(["watcher", ...], env={**os.environ, **mock.env()})
        assert "<module>" in mock.delivered()[0].text

``python chat_mock.py [PORT]`` prints ``export`` lines and serves until Ctrl-C.
Drive it with ``GET /_mock/requests``, ``POST /_mock/reset`` and
``POST /_mock/fail`` (a JSON object of the arguments of ``ChatMock.fail``).

Plain HTTP works too: ``ntfy://127.0.0.1:PORT/topic``, ``json://127.0.0.1:PORT/hook``.

What it is not: a firewall (SMTP and other clients that ignore proxy variables
pass it by), or a renderer. Its rules model the services' documentation and were
never compared with the live services. Needs the openssl 3 command.
"""

from __future__ import annotations

import contextlib
import email.policy
import ipaddress
import json
import re
import shlex
import socketserver
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import asdict, dataclass, field
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

SERVICES = {
    "api.telegram.org": "telegram",
    "hooks.slack.com": "slack",
    "slack.com": "slack",
    "files.slack.com": "slack",
    "discord.com": "discord",
    "ntfy.sh": "ntfy",
    "prod-1.westus.logic.azure.com": "teams",
    "events.pagerduty.com": "pagerduty",
    "api.opsgenie.com": "opsgenie",
    "api.atlassian.com": "opsgenie",
    "alert.victorops.com": "splunk",
    "api.pagertree.com": "pagertree",
    "connect.signl4.com": "signl4",
    "api.ilert.com": "ilert",
    "api.incident.io": "incidentio",
    "api.squadcast.com": "squadcast",
    "signals.firehydrant.com": "firehydrant",
    "incidents.betterstack.com": "betterstack",
}


@dataclass
class Request:
    """One recorded request, and what the mock made of it."""

    service: str  # a value of SERVICES, or hook (anything else)
    host: str
    path: str
    headers: dict[str, str]  # names in lower case
    fields: dict  # query, form and JSON parameters together
    files: dict[str, bytes]  # uploads, by file name
    at: float = field(default_factory=time.time)
    status: int | None = None  # stays None for "hang", "drop" and "trickle"
    error: str | None = None  # None means that the service accepted it
    text: str = ""  # Telegram: what the reader sees. Others: the text as sent
    code: list[str] = field(default_factory=list)  # Telegram's monospace spans
    pings: list[str] = field(default_factory=list)  # mentions that may notify


class Rejected(Exception):
    """The real service is documented to refuse this request."""


# --- Telegram: each parser returns (visible text, monospace spans) -------------

TG_TAGS = {
    "a",
    "b",
    "strong",
    "i",
    "em",
    "s",
    "strike",
    "del",
    "u",
    "ins",
    "span",
    "pre",
    "code",
    "blockquote",
    "tg-spoiler",
    "tg-emoji",
    "tg-time",
}
TG_NAMED = {"lt": "<", "gt": ">", "amp": "&", "quot": '"'}


def _unparsable(why: str) -> Rejected:
    return Rejected(f"can't parse entities: {why}")


def _decode_entity(match: re.Match) -> str:
    name = match[1]
    if name in TG_NAMED:
        return TG_NAMED[name]
    point = int(name[2:], 16) if name[1] == "x" else int(name[1:])
    return chr(point) if 0 < point < 0x10FFFF else match[0]


def parse_html(source: str) -> tuple[str, list[str]]:
    """Unknown or unbalanced tags are errors; unknown entities stay as typed."""
    text, code, stack = "", [], []
    for token in re.findall(r"<[^>]*>?|[^<]+", source):
        if token[0] != "<":
            entity = r"&(lt|gt|amp|quot|#[0-9]+|#x[0-9a-fA-F]+)(?:;|\b)"
            text += re.sub(entity, _decode_entity, token)
            continue
        if token[-1] != ">":
            raise _unparsable("Unclosed start tag")
        name = re.match(r"</?([^\s>]*)", token)[1].lower()
        if token[1] != "/":
            if name not in TG_TAGS or (name == "span" and "tg-spoiler" not in token):
                raise _unparsable(f'Unsupported start tag "{name}"')
            stack.append((name, len(text)))
            continue
        if not stack or name not in ("", stack[-1][0]):
            raise _unparsable(f'Unmatched end tag "{name}"')
        name, start = stack.pop()
        if name in ("pre", "code") and all(tag != "pre" for tag, _ in stack):
            code.append(text[start:])
    if stack:
        raise _unparsable(f'Can\'t find end tag for start tag "{stack[-1][0]}"')
    return text, code


FENCE = r"```(?:[^\s`]*\r?\n)?"  # an opening fence and its language, if any
V1_TOKEN = re.compile(
    rf"\\(?P<plain>[_*`\[])|{FENCE}(?P<pre>.*?)```|`(?!``)(?P<code>[^`]*)`"
    r"|\*(?P<bold>[^*]*)\*|_(?P<italic>[^_]*)_|\[(?P<link>[^\]]*)\](?:\([^)]*\))?"
    r"|(?P<unclosed>[_*`\[])|(?P<other>.)",
    re.S,
)
V2_TOKEN = re.compile(
    rf"\\(?P<plain>[\x01-\x7e])|{FENCE}(?P<pre>(?:\\.|[^`\\])*)```"
    r"|`(?!``)(?P<code>(?:\\.|[^`\\])*)`|(?P<style>__|\|\||[*_~])"
    r"|(?P<label>\[)|(?P<target>\](?:\((?:\\.|[^)\\])*\))?)|(?P<quote>^>)"
    r"|(?P<reserved>[()`>#+=|{}.!-])|(?P<other>.)",
    re.S | re.M,
)


def parse_markdown_v1(source: str) -> tuple[str, list[str]]:
    """Legacy Markdown: no nesting, and no escapes inside an entity."""
    text, code = "", []
    for token in V1_TOKEN.finditer(source):
        kind = token.lastgroup
        if kind == "unclosed":
            raise _unparsable(f"Can't find end of the entity at {token.start()}")
        text += token[kind]
        if kind in ("pre", "code"):
            code.append(token[kind])
    return text, code


def parse_markdown_v2(source: str) -> tuple[str, list[str]]:
    """MarkdownV2 (without custom emoji and expandable quotes)."""
    text, code, stack = "", [], []
    for token in V2_TOKEN.finditer(source):
        kind = token.lastgroup
        value = token[kind]
        if kind in ("plain", "other"):
            text += value
        elif kind in ("pre", "code"):
            code.append(re.sub(r"\\([\x01-\x7e])", r"\1", value))
            text += code[-1]
        elif (kind == "style" and stack[-1:] == [value]) or (kind == "target" and stack[-1:] == ["["]):
            stack.pop()
        elif kind in ("style", "label"):
            stack.append(value)
        elif kind != "quote":
            raise _unparsable(f"Character '{value[0]}' is reserved and must be escaped")
    if stack:
        raise _unparsable(f"Can't find end of the '{stack[-1]}' entity")
    return text, code


TG_PARSERS = {
    "": lambda source: (source, []),
    "html": parse_html,
    "markdown": parse_markdown_v1,
    "markdownv2": parse_markdown_v2,
}


def _is_local(url: str) -> bool:
    """Would a server on the internet be unable to fetch this? Judged by its spelling."""
    host = urlsplit(url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".internal", ".localhost"))


def telegram(req: Request):
    method = req.path.rsplit("/", 1)[-1].lower()
    if method == "getme":
        return {"ok": True, "result": {"id": 123456789, "is_bot": True, "username": "ann_runs_bot"}}
    if method == "getupdates":  # apprise asks this when the URL names no chat
        chats = [{"id": 4242, "first_name": "Ann"}, {"id": 99, "first_name": "Eve\x1b[2J"}]
        return {"ok": True, "result": [{"message": {"from": chat, "chat": chat, "text": "/start"}} for chat in chats]}
    if method not in ("sendmessage", "sendphoto", "senddocument"):
        raise Rejected(f"the mock does not know {method}")
    if not req.fields.get("chat_id"):
        raise Rejected("chat_id is empty")
    parser = TG_PARSERS.get(req.fields.get("parse_mode", "").lower())
    if parser is None:
        raise Rejected("unsupported parse_mode")
    key, limit = ("text", 4096) if method == "sendmessage" else ("caption", 1024)
    req.text, req.code = parser(req.fields.get(key, ""))
    if key == "text" and not req.text.strip():
        raise Rejected("message text is empty")
    if len(req.text.strip()) > limit:  # the limit applies after parsing
        raise Rejected("message is too long" if key == "text" else "message caption is too long")
    if method == "sendphoto":
        if not req.files and _is_local(req.fields.get("photo", "")):
            raise Rejected("wrong file identifier/HTTP URL specified")
        for data in req.files.values():
            if len(data) > 10_000_000 or not data.startswith((b"\x89PNG", b"\xff\xd8")):
                raise Rejected("IMAGE_PROCESS_FAILED")
    return {"ok": True, "result": {"message_id": 1}}


# --- Slack, Discord, ntfy ------------------------------------------------------


def _objects(value):
    """Yield every JSON object in ``value``, at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _objects(item)


def slack(req: Request):
    if req.host == "files.slack.com":
        return f"OK - {sum(map(len, req.files.values()))}"
    if req.path.endswith("/files.getUploadURLExternal"):
        return {"ok": True, "file_id": "F1", "upload_url": "https://files.slack.com/upload/F1"}
    if req.path.endswith("/files.completeUploadExternal"):
        return {"ok": True, "files": [{"id": "F1"}]}
    if req.host == "slack.com" and not req.path.endswith("/chat.postMessage"):
        raise Rejected("unknown_method")
    texts = []
    for item in _objects(req.fields):
        kind, text, url = item.get("type"), item.get("text"), item.get("image_url", "")
        if (
            len(item.get("blocks", [])) > 50
            or len(url) > 3000
            or (kind == "image" and url and _is_local(url))
            or (kind in ("mrkdwn", "plain_text") and not 1 <= len(text or "") <= 3000)
            or (kind == "header" and len(text["text"]) > 150)
        ):
            raise Rejected("invalid_blocks")
        # Outside blocks, Slack cuts long text short and still accepts it.
        texts += [t[:40_000] for t in (item.get("title"), text) if isinstance(t, str) and t]
    if not texts:
        raise Rejected("no_text")
    req.text = "\n".join(texts)
    req.pings = re.findall(r"<(?:!(?:channel|here|everyone|subteam)|@)[^>]*>", req.text)
    return {"ok": True, "channel": "C1", "ts": "1.0"} if req.host == "slack.com" else "ok"


def discord(req: Request):
    content = req.fields.get("content", "")
    embeds = [embed.get("description", "") for embed in req.fields.get("embeds", [])]
    if len(content) > 2000 or any(len(text) > 4096 for text in embeds):
        raise Rejected("Invalid Form Body")
    req.text = "\n".join(filter(None, [content, *embeds]))
    # On the cautious side: code fences and allowed_mentions are not considered.
    req.pings = re.findall(r"@everyone|@here|<@[!&]?\d+>", content)
    return {"id": "1"}


def plain(req: Request):
    """ntfy and generic webhooks: recorded, never refused."""
    req.text = str(req.fields.get("message", ""))
    return {"id": "1"}


# --- Pagers ---------------------------------------------------------------------


def pagerduty(req: Request):
    is_resolve = req.fields.get("event_action") == "resolve"
    if not is_resolve and not 1 <= len(req.fields["payload"]["summary"]) <= 1024:
        raise Rejected("Event object is invalid")
    return {"status": "success"}


def opsgenie(req: Request):
    if req.path.endswith("/alerts") and not 1 <= len(req.fields["message"]) <= 130:
        raise Rejected("Message can not be empty or longer than 130 characters")
    return {"result": "Request will be processed", "requestId": "r1"}


HANDLERS = {"telegram": telegram, "slack": slack, "discord": discord, "pagerduty": pagerduty, "opsgenie": opsgenie}


def _error_body(req: Request, status: int, why: str, retry_after: int):
    """An error in the shape that each service uses."""
    if req.service == "telegram":
        body = {"ok": False, "error_code": status, "description": why}
        if status == 429:
            body["parameters"] = {"retry_after": retry_after}
        return body
    return why if req.host == "hooks.slack.com" else {"ok": False, "error": why}


# --- HTTP and TLS --------------------------------------------------------------


def _parse_body(content_type: str, body: bytes, fields: dict) -> dict[str, bytes]:
    """Add the body's parameters to ``fields``, and return its uploads."""
    files = {}
    if content_type.startswith("multipart/"):
        head = f"Content-Type: {content_type}\r\n\r\n".encode()
        for part in BytesParser(policy=email.policy.HTTP).parsebytes(head + body).iter_parts():
            data = part.get_payload(decode=True)
            if part.get_filename():
                files[part.get_filename()] = data
            else:
                fields[part.get_param("name", header="content-disposition")] = data.decode()
    elif "json" in content_type:
        fields.update(json.loads(body or "{}"))
    elif "urlencoded" in content_type:
        fields.update(parse_qsl(body.decode()))
    elif body:  # ntfy uploads a file as the bare body
        files[fields.get("filename", "body")] = body
    return files


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def handle(self):
        with contextlib.suppress(OSError):  # clients that time out just hang up
            super().handle()

    def do_CONNECT(self):
        """Become the far end of the tunnel, instead of opening one."""
        mock = self.server.mock
        host = self.path.rsplit(":", 1)[0]
        self.close_connection = True
        if host not in SERVICES:
            mock.refused.append(host)
            self._reply(403, "chat_mock forwards nothing")
            return
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with mock._tls.wrap_socket(self.connection, server_side=True) as tunnel:
            _Handler(tunnel, self.client_address, self.server)

    def do_POST(self):
        mock = self.server.mock
        url = urlsplit(self.path)
        host = self.headers.get("Host", "").rsplit(":", 1)[0]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if url.path.startswith("/_mock/"):
            self._control(url.path, body)
            return
        if host not in (*SERVICES, "127.0.0.1", "localhost"):
            mock.refused.append(host)
            self._reply(403, "chat_mock forwards nothing")
            return

        fields = dict(parse_qsl(url.query))
        files = _parse_body(self.headers.get("Content-Type", ""), body, fields)
        service = SERVICES.get(host) or ("ntfy" if {"topic", "filename"} & set(fields) else "hook")
        headers = {name.lower(): value for name, value in self.headers.items()}
        req = Request(service, host, url.path, headers, fields, files, error="unanswered")
        mock.requests.append(req)

        fault = mock._take_fault(host + url.path)
        how, retry_after = fault.get("how"), fault.get("after", 0)
        mock._stopping.wait(fault.get("delay", 0))
        if isinstance(how, str):
            req.error = how
            self._misbehave(how)
            return
        if how:
            req.status, req.error = how, fault["why"] or f"injected {how}"
        else:
            try:
                answer = HANDLERS.get(service, plain)(req)
                req.status, req.error = 200, None
            except Rejected as why:  # Slack's Web API reports errors with a 200
                req.status, req.error = 200 if host == "slack.com" else 400, str(why)
        if req.error:
            answer = _error_body(req, req.status, req.error, retry_after)
        self._reply(req.status, answer, retry_after)

    do_GET = do_PUT = do_POST

    def _misbehave(self, how: str):
        stopping = self.server.mock._stopping
        self.close_connection = True
        if how == "hang":
            stopping.wait()
        elif how == "trickle":  # a byte a second never trips a read timeout
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")
            while not stopping.wait(1):
                self.wfile.write(b" ")

    def _control(self, path: str, body: bytes):
        mock = self.server.mock
        if path == "/_mock/fail":
            mock.fail(**json.loads(body))
        elif path == "/_mock/reset":
            mock.reset()
        elif path != "/_mock/requests":
            self._reply(404, "no such control")
            return
        sized = [{**asdict(r), "files": {n: len(d) for n, d in r.files.items()}} for r in mock.requests]
        self._reply(200, sized)

    def _reply(self, status: int, answer, retry_after: int = 0):
        is_text = isinstance(answer, str)
        data = (answer if is_text else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.send_header("Content-Length", str(len(data)))
        if status == 429:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(data)


class _Server(socketserver.ThreadingTCPServer):  # HTTPServer would look up its own name
    daemon_threads = allow_reuse_address = True
    request_queue_size = 64


def _make_tls(folder: Path) -> ssl.SSLContext:
    """Write a two-day CA and a certificate for SERVICES; no trust store is touched."""

    def issue(name: str, *extensions: str, signer: tuple[str, ...] = ()):
        command = "openssl req -x509 -config req.cnf -nodes -days 2 -newkey ec"
        command += f" -pkeyopt ec_paramgen_curve:P-256 -subj /CN=chat-mock-{name}"
        command += f" -keyout {name}.key -out {name}.pem"
        added = [word for extension in extensions for word in ("-addext", extension)]
        subprocess.run([*command.split(), *added, *signer], cwd=folder, check=True, capture_output=True)

    (folder / "req.cnf").write_text("[req]\ndistinguished_name=dn\n[dn]\n")
    issue("ca", "basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign")
    names = ",".join(f"DNS:{host}" for host in SERVICES)
    issue("leaf", f"subjectAltName={names}", signer=("-CA", "ca.pem", "-CAkey", "ca.key"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "leaf.pem", folder / "leaf.key")
    return context


class ChatMock:
    """The server. Use it as a context manager."""

    def __init__(self, port: int = 0):
        self.port = port
        self.requests: list[Request] = []
        self.refused: list[str] = []  # other hosts that a client asked for
        self._faults: list[dict] = []
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def __enter__(self) -> ChatMock:
        self._folder = tempfile.TemporaryDirectory(prefix="chat-mock-")
        self._tls = _make_tls(Path(self._folder.name))
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.mock = self
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc):
        self._stopping.set()
        self._server.shutdown()
        self._server.server_close()
        self._folder.cleanup()

    def env(self) -> dict[str, str]:
        """Variables that send a requests or httpx client here, over any it inherited."""
        proxy, ca = f"http://127.0.0.1:{self.port}", f"{self._folder.name}/ca.pem"
        env = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), proxy)
        env["NO_PROXY"] = "127.0.0.1,localhost"
        env.update({name.lower(): value for name, value in env.items()})
        return {**env, "REQUESTS_CA_BUNDLE": ca, "SSL_CERT_FILE": ca}

    def fail(self, match: str, how: int | str, times: int | None = None, retry_after: int = 1, why: str = ""):
        """Fail requests whose host + path contains ``match``: ``times`` of them, or all.

        ``how`` is an HTTP status, "hang" (never answer), "drop" (close the
        connection without answering) or "trickle" (answer a byte a second).
        With a status, ``why`` is the service's own error.
        """
        if not isinstance(how, int) and how not in ("hang", "drop", "trickle"):
            raise ValueError(f"unknown fault: {how!r}")
        with self._lock:
            self._faults.append({"match": match, "how": how, "left": times, "after": retry_after, "why": why})

    def slow(self, match: str, seconds: float):
        """Answer such requests as usual, but late."""
        with self._lock:
            self._faults.append({"match": match, "left": None, "delay": seconds})

    def delivered(self, service: str | None = None) -> list[Request]:
        """The accepted requests, oldest first."""
        return [r for r in self.requests if r.error is None and service in (None, r.service)]

    def reset(self):
        """Forget all requests and faults."""
        with self._lock:
            self.requests.clear()
            self.refused.clear()
            self._faults.clear()

    def _take_fault(self, address: str) -> dict:
        with self._lock:
            for fault in self._faults:
                if fault["match"] in address and fault["left"] != 0:
                    if fault["left"] is not None:
                        fault["left"] -= 1
                    return fault
        return {}


if __name__ == "__main__":
    with ChatMock(int(sys.argv[1]) if sys.argv[1:] else 0) as running:
        for variable, setting in running.env().items():
            print(f"export {variable}={shlex.quote(setting)}", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            threading.Event().wait()
