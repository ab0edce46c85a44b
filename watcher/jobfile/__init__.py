"""Loads a job file into a Job, or reports everything that is wrong with it."""
