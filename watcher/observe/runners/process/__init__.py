"""A job that is a process on this machine."""
