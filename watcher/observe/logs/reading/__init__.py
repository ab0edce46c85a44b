"""Bytes to lines."""
