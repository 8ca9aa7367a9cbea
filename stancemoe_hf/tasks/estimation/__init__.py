"""What `sample`, `shares` and `regress` share: sheets, predictions, groups and results."""
