"""The real mail plug-in, against an SMTP server on loopback."""

import email
import email.policy
import socketserver
import threading

import pytest
from helpers.sending import alert, send
from helpers.user import NAN, steps


class Conversation(socketserver.StreamRequestHandler):
    def handle(self):
        self.reply("220 localhost")
        for line in self.rfile:
            verb = line[:4].decode().upper()
            if verb == "DATA":
                self.reply("354 go on")
                self.take_mail()
            else:
                self.reply(self.server.refusals.get(verb, "250 ok"))

    def take_mail(self):
        data = b"".join(iter(self.rfile.readline, b".\r\n"))
        if len(data) > self.server.largest:
            self.reply("552 message too large")
            return
        self.server.mails.append(email.message_from_bytes(data, policy=email.policy.default))
        self.reply("250 ok")

    def reply(self, text):
        self.wfile.write(f"{text}\r\n".encode())


@pytest.fixture
def smtp():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Conversation) as server:
        server.daemon_threads, server.mails, server.refusals, server.largest = True, [], {}, 10**7
        server.url = f"mailto://127.0.0.1:{server.server_address[1]}?from=me@example.org&to=you@example.org"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_mail_is_html_with_the_log_escaped_and_the_picture_attached(user, smtp):
    user.job(steps() + NAN + "in <module> & me@host\n", name="sft", notify=smtp.url)
    assert user.check()["delivery"][0]["sent"]
    [mail] = smtp.mails
    html = mail.get_body(["html"]).get_content()
    assert mail["Subject"].startswith("CRITICAL sft: loss is NaN")
    assert "in &lt;module&gt; &amp; me@host</pre>" in html
    assert [part.get_content_type() for part in mail.iter_attachments()] == ["image/png"]


def test_the_url_can_ask_for_plain_text(smtp):
    assert send(smtp.url + "&format=text", [alert()]) is None
    assert smtp.mails[0].get_content_type() == "text/plain"


def test_a_mail_that_is_too_large_goes_without_its_picture(user, smtp):
    smtp.largest = 10_000
    user.job(steps() + NAN, notify=smtp.url)
    assert user.check()["delivery"][0]["sent"]
    assert [list(mail.iter_attachments()) for mail in smtp.mails] == [[]]


def test_the_servers_own_error_comes_with_the_fix(smtp):
    smtp.refusals["RCPT"] = "550 no such user"
    error = send(smtp.url, [alert()])
    assert ("no such user" in error, "Fix: check the addresses" in error) == (True, True)
