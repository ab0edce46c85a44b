"""`--auto`: finds the user's training jobs, and checks them as ordinary jobs. Start reading at `checking`."""
