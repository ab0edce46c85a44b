"""Makes Kubernetes' messages fit to show and to store."""

import re

from watcher.support.redact import MASK, shorten

_LONGEST = 300
# exec: "train.sh": permission denied, or env[0].value: Invalid value: "hunter2"
_FROM_THE_SPEC = r'(exec: |exec container process |(?:Invalid|Unsupported|Duplicate) value: )["`](?:\\.|[^"`\\])*["`]?'
# The same words, and the image's name, stand before the reason of each such error.
_PREAMBLE = (
    r'failed to (?:pull and unpack image|resolve reference) "[^"]*": |rpc error: code = \w+ desc = '
    r"|failed to create containerd task: .*unable to start container process: "
)


def quoted(message: str) -> str:
    """On one line, and without what it repeats of the pod's command or environment."""
    message = re.sub(_PREAMBLE, "", message)
    return shorten(" ".join(re.sub(_FROM_THE_SPEC, rf"\1{MASK}", message).split()), _LONGEST)


def evidence(subject: str, reason: str, message: str = "") -> str:
    """`Kubernetes: pod sft-x7k2p: Evicted: The node was low on resource: memory.`"""
    return ": ".join(filter(None, ("Kubernetes", subject, reason, quoted(message))))
