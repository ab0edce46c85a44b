"""Finds the words of a log that are worth repeating in a message."""

import re
from collections.abc import Sequence

from watcher.model.log import Failure
from watcher.support.redact import shorten

_LONGEST_QUOTE = 200
_LONGEST_LINE = 2000
_RECENT_LINES = 20

_VERB = (
    r"(?:try|consider|make sure|ensure|set|use|pass|install|upgrade|update|run|add|remove|specify|provide|call|enable"
    r"|disable|increase|decrease|reduce|lower|check|verify|switch|delete"
    r"|downgrade|reinstall|re-?run|rebuild|change|choose|select|turn (?:on|off)|unset|avoid|replace|rename|adjust)"
)
_INSTRUCTION = re.compile(
    rf"(?:(?:either |hint: |solution: )?{_VERB} |`?pip install "  # Make sure the server is running
    r"|please |did you (?:mean|forget)|you (?:can|should|must|need to|have to|may want to|might want to) "
    rf"|(?:to|if) [^,]{{1,120}}, (?:please |you can |you should |{_VERB} )"  # To fix this, set use_cache=False
    r"|(?:maybe|perhaps) (?:you|try) |(?:have|did) you |you(?:'ll| will| may| might| probably)+ (?:need|have) to "
    r"|you (?:could|may) (?:try|use|set) |(?:we|it is|it's) (?:\w+ly )?(?:recommend|suggest|advis)"  # We recommend bf16
    r"|(?:a|one|the) (?:possible )?(?:fix|workaround|solution) is "  # A workaround is to turn packing off
    r"|(?:this|it) can be (?:fixed|solved|resolved|avoided) by "
    rf"|to (?:fix|solve|resolve|avoid) (?:this|it)(?: \w+)?:? {_VERB} "
    r"|.{1,120} (?:must|needs to|has to) be (?:set|enabled|disabled|specified|provided|passed) "
    r"|.{1,120} requires setting ).{5}"  # Sequence parallelism requires setting CUDA_DEVICE_MAX_CONNECTIONS to 1
    r"|\w+ing .{1,120} (?:may|might|can|should) (?:help|fix|solve)",  # Reducing the block sizes may help
    re.IGNORECASE,
)
# Where such a sentence begins: after the exception's name, after a full stop, or as in `To fix: pip install peft`.
_BOUNDARY = re.compile(
    r"(?:Error|Exception): |(?<=[^.][.!?])(?<!e\.g\.)(?<!i\.e\.) +|: (?=`?pip install )"
    r"|(?:[,;]| -{1,2}| —) (?=please |you (?:should|can|need to) |check |try |consider |make sure |did you "
    r"|(?:use|set|pass) \S+ instead|set `)"
)
# What libraries add to any error: Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.
_BOILERPLATE = re.compile(
    r"(?i)stack ?trace|traceback|(?:an|this) issue|report|documentation|more (?:info|detail)|for debugging|contact"
    r"|launch_blocking|_dsa|torch_logs|wandb sync|suppress|ignore this|\b(?:see|refer|visit|above|below)\b"
    r"|alloc_conf|fragmentation|watermark|tf_gpu_allocator"  # these come with every lack of memory
)

_SETTING = (
    r"(?<![\w-])--[a-z][\w-]{2,40}"  # --micro-batch-size is too large
    r"|(?<=`)[a-z][a-z\d.]{0,30}_[a-z\d_.]{1,40}(?=[`=])"  # `cutoff_len` is too small
    r"|(?<![\w.])[a-z]{1,20}_[a-z\d_]{1,40}(?==\w| (?:must|should|cannot) be )"  # with use_cache=True
)
_FILE = (  # cannot parse conf/run.yaml
    r"(?<![\w./\\:~-])[\w./\\:~-]{1,150}\.(?:jsonl?|ya?ml|toml|csv|txt|parquet|arrow|bin|pth?|ckpt|safetensors|gguf"
    r"|np[yz]|pkl|h5|jpe?g|png|wav|mp4|tar|zip)(?![\w(]|\.\w)"
)

_ERROR_LIKE = re.compile(
    r"\b(?:ERROR|FATAL|CRITICAL|PANIC)\b"  # 12:00:01 ERROR lost the connection
    r"|^[EF]\d{4} "  # F0304 10:21:07.113 allocator.cc:88] Check failed
    r"|\w(?:Error|Exception)\b"  # retrying after ConnectionError
    r"|(?i:\b(?:error|fatal)(?::(?!\s*[-\d.]+(?:[%,\s]|$))| in | while | when | occurred)"  # but not error: 0.12
    r"|\bfail(?:ed|ure)\b(?!\W{1,3}0\b)|\b(?:timed out|aborted|aborting|out of memory|no space left|deadlock"
    r"|connection (?:refused|reset|lost)|permission denied|could not|unable to|segfault|core dumped)\b|NCCL WARN)"
)
_STEP = re.compile(r"(?i)\bloss\W{1,4}\d")  # step 31 loss=2.1
_STEPS_AFTER = 2  # so many may have been buffered; after more, the job had got over the error
_ESCAPES = r"\x1b\[[\d;?]*[A-Za-z]"  # ESC[1;32m


def instruction_in(failure: Failure, secrets: Sequence[str]) -> str | None:
    """The first sentence of the error that says what to do."""
    for line in failure.message:
        for sentence in _BOUNDARY.split(shorten(line, _LONGEST_LINE, secrets).strip()):
            if _INSTRUCTION.match(sentence) and not _BOILERPLATE.search(sentence) and not sentence.endswith(":"):
                return shorten(sentence.rstrip("."), _LONGEST_QUOTE, secrets)
    return None


def setting_named_in(failure: Failure, secrets: Sequence[str]) -> str:
    return _first_match(_SETTING, failure, secrets)


def file_named_in(failure: Failure, secrets: Sequence[str]) -> str:
    return _first_match(_FILE, failure, secrets)


def _first_match(pattern: str, failure: Failure, secrets: Sequence[str]) -> str:
    found = re.search(pattern, shorten(failure.line, _LONGEST_LINE, secrets))
    return found[0] if found else ""


def error_like_line(ending: bytes, secrets: Sequence[str]) -> str | None:
    steps = 0
    for line in reversed(lines_of(ending)[-_RECENT_LINES:]):
        if _ERROR_LIKE.search(line):
            return shorten(line, _LONGEST_QUOTE, secrets)
        steps += bool(_STEP.search(line))
        if steps > _STEPS_AFTER:
            break
    return None


def lines_of(text: bytes) -> list[str]:
    """Those that are not empty, without their colours."""
    plain = re.sub(_ESCAPES, "", text.decode(errors="replace"))
    return [line.strip() for line in plain.splitlines() if line.strip()]
