"""Lines to evaluation metrics and rewards. Start at `evaluations`."""
