"""Watches a training job from outside, and sends one message when something happens."""

__version__ = "0.1.0"
