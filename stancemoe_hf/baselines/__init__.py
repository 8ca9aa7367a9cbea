"""The study: baselines, ablations, statistics and tables."""
