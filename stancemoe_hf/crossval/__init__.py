"""Training: recipes, splits, one fold through Trainer, the fold loop and distillation."""
