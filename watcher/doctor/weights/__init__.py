"""Whether a local model fits the GPUs. `report.py` is the way in."""
