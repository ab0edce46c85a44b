"""The dialogue of `watcher setup`."""
