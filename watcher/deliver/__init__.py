"""Decides what each target gets, and sends it."""
