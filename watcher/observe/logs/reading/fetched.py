"""A log that is not a file: text that a runner fetched, such as a terminal pane or a container's output."""

from watcher.observe.logs.reading.source import Source


class FetchedText(Source):
    """Give the text from its first byte each time, so that a cursor from one fetch fits the next.

    `modified` is when the job last wrote, not when the text was fetched: the same text with a later time is taken
    to have been written again by a new run.
    """

    def __init__(self, name: str, data: bytes, modified: float, start: int = 0) -> None:
        """`start` bytes came before `data`. They read as NULs, as in a file that was truncated under its writer."""
        super().__init__(name, start + len(data), modified)
        self._data, self._start = data, start

    def read(self, start: int, end: int) -> bytes:
        lost = bytes(max(0, min(end, self._start) - start))
        return lost + self._data[max(0, start - self._start) : max(0, end - self._start)]

    def data_from(self, offset: int) -> int:
        return super().data_from(max(offset, self._start))


class TranscriptText(FetchedText):
    """A transcript is only ever added to, so a cursor fits it however much of its beginning has been dropped."""

    def fingerprint(self, offset: int) -> int:
        return 0
