"""A log that is not a file: text that a runner fetched, such as a terminal pane or a container's output."""

from watcher.observe.logs.reading.source import Source


class FetchedText(Source):
    """Give the text from its first byte each time, so that a cursor from one fetch fits the next.

    `modified` is when the job last wrote, not when the text was fetched: the same text with a later time is taken
    to have been written again by a new run.
    """

    def __init__(self, name: str, data: bytes, modified: float) -> None:
        super().__init__(name, len(data), modified)
        self._data = data

    def read(self, start: int, end: int) -> bytes:
        return self._data[start : max(start, end)]
