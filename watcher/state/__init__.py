"""What is kept of a job between checks."""
