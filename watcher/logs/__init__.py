"""Bytes to lines, lines to metrics and progress, and lines to a cause."""
