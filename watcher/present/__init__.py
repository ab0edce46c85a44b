"""Puts a verdict into a report, words and a picture."""
