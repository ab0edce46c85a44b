"""Lines to errors."""
