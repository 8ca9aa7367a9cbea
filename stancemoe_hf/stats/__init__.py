"""Metrics, calibration, significance and estimates: arrays in, arrays out."""
