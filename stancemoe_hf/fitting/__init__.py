"""Recipes, features, one fold through Trainer, the fold loop and distillation."""
