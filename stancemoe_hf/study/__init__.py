"""The paper's baselines, ablations and tables."""
