"""Tells the runs of one log apart."""
