"""Reads a job's logs."""
