"""Adds the logs to a job's outcome, and makes the runner's status of both."""
