"""Starts a job, and watches it from a parent process."""
