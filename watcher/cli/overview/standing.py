"""How each known job is doing: what its last check has kept, or else what a read-only look finds now."""

import os
import statistics
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from watcher.cli.overview.known import KnownJob, load_each
from watcher.cli.overview.naming import RECENT_SECONDS
from watcher.model.run import ENDED
from watcher.model.severity import RANK, worst
from watcher.present.report import Report
from watcher.scheduling import cron
from watcher.scheduling.cron_entry import DEFAULT_INTERVAL
from watcher.state import journal
from watcher.state.journal import Journal, JournalEntry, Receipt
from watcher.tick import Options, tick

_MISSED_CHECKS = 2
_GRACE_SECONDS = 60
_LATEST_SAMPLES = 6


class Standing(Struct):
    job: KnownJob
    report: Report
    ended_at: float | None
    overdue: bool  # it is not known to be over, and its checks have stopped

    @property
    def is_listed(self) -> bool:
        if self.job.is_the_search:
            return self.overdue or bool(self.report.alerts)
        if self.ended_at:
            return _is_recent(self.ended_at)
        is_live = self.report.state != "unknown"
        return is_live or bool(self.job.entry) or _is_recent(self.job.state.checked_at or 0)

    @property
    def earlier_runs(self) -> list[JournalEntry]:
        """The latest first."""
        return [entry for entry in reversed(self.job.state.journal.earlier) if _is_recent(entry.ended_at or 0)]

    @property
    def messages(self) -> list[Receipt]:
        """Those that have arrived and those that are pending, in order."""
        state = self.job.state
        pending = [
            replace(journal.receipt(event, self.job.name, key.rpartition("-")[0]), error=state.journal.errors.get(key))
            for key, outbox in state.outboxes.items()
            for event in outbox.pending
        ]
        return sorted([*state.journal.sent, *pending], key=lambda receipt: receipt.at)


def standings(jobs: list[KnownJob], config: Path | None) -> list[Standing]:
    """Live jobs first, the worst of them first, and then the others, the latest first."""
    overdue = set(filter(_is_overdue, jobs))
    looks = _look_at([job for job in jobs if job in overdue or _lacks_a_report(job)], config)
    found = [_standing(job, looks.get(job), job in overdue) for job in jobs]
    return sorted(found, key=_order)


def _order(standing: Standing) -> tuple[bool, float, str]:
    if standing.ended_at:
        return True, -standing.ended_at, standing.job.name
    return False, -RANK[standing.report.status], standing.job.name


def _is_recent(moment: float) -> bool:
    return time.time() - moment <= RECENT_SECONDS


def _lacks_a_report(job: KnownJob) -> bool:
    return not job.state.journal.latest and _is_recent(job.latest.ended_at or time.time())


def _is_overdue(job: KnownJob) -> bool:
    if job.latest.ended_at:
        return False
    if not (since := job.state.checked_at or job.saved_at):
        return not cron.daemon_runs()
    return time.time() - since > _MISSED_CHECKS * _interval(job) + _GRACE_SECONDS


def _interval(job: KnownJob) -> float:
    """A line that the user has put into the crontab by hand shows its interval only by its checks."""
    if known := job.state.journal.interval or (job.entry and job.entry.every):
        return known
    gaps = [after.at - before.at for before, after in pairwise(job.state.past.samples[-_LATEST_SAMPLES:])]
    return max(DEFAULT_INTERVAL, statistics.median_low(gaps or [0]))


def _look_at(jobs: list[KnownJob], config: Path | None) -> dict[KnownJob, Report]:
    """It sends nothing, and saves nothing."""
    usable = {known: job for known, job in load_each(jobs, config).items() if not job.errors}
    reports: dict[KnownJob, Report] = {}
    for folder in set(map(_folder, usable)):
        sharing = [known for known in usable if _folder(known) == folder]
        outcomes = tick([usable[known] for known in sharing], Options("never", folder))
        by_file = {outcome.job.path: outcome.report for outcome in outcomes}
        reports |= {known: by_file[known.file] for known in sharing if known.file in by_file}
    return reports


def _folder(job: KnownJob) -> Path | None:
    return job.state_files[0].parent if job.state_files else None


def _standing(job: KnownJob, look: Report | None, overdue: bool) -> Standing:
    latest = _with_look(job, look) if look else job.latest
    report = replace(latest.report, job=job.name, file=latest.report.file or str(job.file))
    if latest.ended_at:
        return Standing(job, report, latest.ended_at, overdue=overdue and bool(job.state.checked_at))
    if not look and (overdue or not job.state.checked_at):
        report = replace(report, state="unknown", progress=replace(report.progress, eta_seconds=None))
    if overdue or report.state == "unknown":
        report.status = worst([report.status, "unknown"])
    return Standing(job, report, None, overdue)


def _with_look(job: KnownJob, look: Report) -> JournalEntry:
    kept = job.latest
    if kept.ended_at and look.state not in ENDED:
        return kept
    merged = Journal(kept)
    merged.note_report(kept.run, look)
    entry = merged.latest or kept
    if entry.ended_at and not kept.ended_at:
        return replace(entry, ended_at=_last_sign_of_life(job, look))
    return entry


def _last_sign_of_life(job: KnownJob, report: Report) -> float:
    """For an end that no check has seen."""
    signs = [job.state.checked_at or job.saved_at]
    for log in report.logs:
        with suppress(OSError):
            signs.append(os.path.getmtime(log))
    return min(max(filter(None, signs), default=report.checked_at), report.checked_at)
