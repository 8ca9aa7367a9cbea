"""Devices, processes, batching, precision, safe writes and progress."""
