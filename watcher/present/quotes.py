"""Which of a log's lines a report shows: each fact once, and nothing that is only drawing."""

import re

from watcher.present.report import AlertReport, Report

_BAR = r"\|[█▏▎▍▌▋▊▉#\d ]{3,}\||\[[=>.]{8,}\]|[━─╸╺]{4,}"  # |████▌  |, [====>....] or ━━━━╸━━
_IN_ANY_BAR = "|[━─╸╺"  # one of these
_RULER = "^~=-_*━─│╭╮╰╯ "  # a line of nothing else underlines or frames another
_IN_A_DUMP = ('File "', "Traceback (", "traceback :", "error_file:", "frame #", "^^^")
_RANK = r"rank \S+: "  # rank 1: ValueError: bad shard
_RAISED = r"\w(?:Error|Exception)\b|^at \S+:\d"  # ValueError: bad shard, or at train.py:88 in step
_ENOUGH_TO_MATCH = 60  # characters; evidence may have been cut, or have lost a prefix
_SHORTEST_MATCH = 12


def evidence(alert: AlertReport) -> list[str]:
    """Without an error that the summary already quotes whole."""
    lines = []
    for line in (line.strip() for line in alert.evidence):
        rank = re.match(_RANK, line)
        error = line[rank.end() :] if rank else line
        if not alert.cause or _without_module(error) not in alert.summary:
            lines.append(without_bar(line))
        elif rank:
            lines.append(f"on {rank[0].rstrip(': ')}")
    return lines


def _without_module(error: str) -> str:
    """`requests.HTTPError: 404` becomes `HTTPError: 404`."""
    return re.sub(r"^(?:\w+\.)+(?=\w+(?::|$))", "", error)


def tail(report: Report) -> list[str]:
    """The last lines, where they add to the alerts. Of several progress bars, only the last does."""
    if report.state == "finished":
        return []
    quoted = [re.sub(f"^{_RANK}", "", line.strip()) for alert in report.alerts for line in alert.evidence]
    lines = list(dict.fromkeys(report.tail))
    if any(alert.cause and alert.evidence for alert in report.alerts):
        lines = _after_the_error(lines, quoted)
    return _with_one_bar([line for line in lines if line.strip(_RULER) and not _is_among(line, quoted)])


def _with_one_bar(lines: list[str]) -> list[str]:
    bars = [line for line in lines if _has_bar(line)]
    return [without_bar(line) for line in lines if line not in bars[:-1]]


def _after_the_error(lines: list[str], quoted: list[str]) -> list[str]:
    """The rest of its message may help. The frames above it, and a launcher's dump below it, do not."""
    end = max((index + 1 for index, line in enumerate(lines) if _is_among(line, quoted)), default=0)
    is_far_above = not end and re.search(_RAISED, "\n".join(quoted), re.MULTILINE)
    if is_far_above or any(cue in "\n".join(lines[end:]) for cue in _IN_A_DUMP):
        return []
    return [line for line in lines[end:] if not _has_bar(line)]


def _is_among(line: str, quoted: list[str]) -> bool:
    return any(
        line == quote or (len(quote) >= _SHORTEST_MATCH and quote[:_ENOUGH_TO_MATCH] in line) for quote in quoted
    )


def _has_bar(line: str) -> bool:
    return any(mark in line for mark in _IN_ANY_BAR) and bool(re.search(_BAR, line))


def without_bar(line: str) -> str:
    """Its numbers stay."""
    if not _has_bar(line):
        return line.strip()
    return " ".join(piece.strip(" ") for piece in re.split(_BAR, line)).strip()
