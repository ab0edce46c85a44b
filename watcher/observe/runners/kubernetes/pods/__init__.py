"""Reads one pod at a time: its trainer, and why that waits or has stopped."""
