"""A job under Slurm."""
