"""Judges a job that has several runs. Start at `sweep`."""
