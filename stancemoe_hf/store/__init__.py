"""The model folder, the run record, the card and the Hub."""
