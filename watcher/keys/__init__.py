"""YAML as text that knows its lines, and the kinds of value that a key can have."""
