"""The HTML report on a trained model, and its suspect labels."""
