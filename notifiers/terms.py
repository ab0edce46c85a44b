"""What delivery and the built-in notifiers agree on, beyond the public interface."""

from typing import Protocol, runtime_checkable

ANSWER_SECONDS = 30  # how long a service may take over one request
NO_ANSWER = "no answer"  # how the error begins when it takes longer
BEFORE_FIX = ". Fix: "  # separates an error from its fix


@runtime_checkable
class SendsPictureLater(Protocol):
    def send_picture_later(self, png: bytes) -> None:
        """Called once the texts count as sent, so that a slow upload cannot make one repeat. Raise if it fails."""
