"""Reads the world, and judges nothing."""
