"""Whether TRL's trainers can take a dataset file. `report.py` is the way in."""
