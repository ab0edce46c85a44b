"""Asks the cluster: through kubectl outside it, and as the service account inside."""
