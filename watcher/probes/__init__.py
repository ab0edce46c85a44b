"""The machine as facts. Probes read, and judge nothing."""
