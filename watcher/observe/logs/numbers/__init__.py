"""Lines to series and progress."""
