"""What a run record can answer: corrected shares, suspect labels and the report."""
