"""Pure functions from a snapshot to a verdict."""
