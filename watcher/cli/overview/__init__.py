"""The jobs that are or were watched, however they were started, and how `status` shows them."""
