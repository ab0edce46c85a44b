"""From a file on disk to a Job, or to all that is wrong with it."""
