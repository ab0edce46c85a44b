"""Runs checks again and again: under cron, in a loop, or beside a launched job."""
