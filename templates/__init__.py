"""Jinja templates: the terminal report, the chat dialects and Prometheus."""
