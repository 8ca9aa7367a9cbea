"""Whatever turns posts into scores."""
