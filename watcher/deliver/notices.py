"""Which notices a message carries. `decide` has chosen the ones that a target has not heard."""

from msgspec.structs import replace

from watcher.deliver.decide import Due
from watcher.deliver.outbox import Outbox
from watcher.model.verdict import Verdict, split_key
from watcher.present.report import NoticeReport, Report


def unheard(due: Due, verdict: Verdict, report: Report) -> list[NoticeReport]:
    """As the report has them, which is masked."""
    return [shown for notice, shown in zip(verdict.notices, report.notices, strict=True) if notice in due.notices]


def remember(outbox: Outbox, verdict: Verdict, report: Report) -> None:
    """Keeps each rule's latest words for the last message, unless the rule is muted or another run has begun."""
    heard = {split_key(key)[0].partition(" ")[0] for key in outbox.notified.notices}
    latest = outbox.notices | {notice.rule: _as_past(notice, report) for notice in report.notices}
    outbox.notices = {
        rule: notice
        for rule, notice in latest.items()
        if rule in heard and (rule in verdict.watches or not verdict.judged)
    }


def _as_past(notice: NoticeReport, report: Report) -> NoticeReport:
    """It stays true whatever the run does next."""
    step = report.progress.step
    when = "earlier" if step is None or len(report.runs) > 1 else f"as of step {step:,}"
    return replace(notice, summary=f"{when}: {notice.summary}", evidence=[], advice=[])


def for_the_end(outbox: Outbox, report: Report) -> list[NoticeReport]:
    """Those that hold, and then those that held."""
    holding = {notice.rule for notice in report.notices}
    return [*report.notices, *(notice for rule, notice in outbox.notices.items() if rule not in holding)]
