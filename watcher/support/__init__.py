"""What every stage uses: errors, files, units, masking, and calls under a deadline."""
