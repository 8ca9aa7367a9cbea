"""What can be told of this machine and this launch without waiting for torch to be imported."""

import os
import shutil
import sys

import psutil


def has_large_gpu() -> bool:
    """One that outruns int8 on the CPU. Apple's are not counted."""
    if "torch" not in sys.modules and not any(map(shutil.which, ("nvidia-smi", "rocm-smi", "xpu-smi"))):
        return False
    from .devices import process_state

    return process_state().device.type not in ("cpu", "mps")


def rank_and_size() -> tuple[int, int]:
    """This process's number, and how many were launched with it."""
    if not any(name.endswith(("WORLD_SIZE", "PMI_SIZE")) for name in os.environ):  # where accelerate looks
        return 0, 1
    from .devices import process_state

    return process_state().process_index, process_state().num_processes


def launched() -> bool:
    return "ACCELERATE_MIXED_PRECISION" in os.environ or "LOCAL_WORLD_SIZE" in os.environ


def threads() -> int:
    """This process's share of the cores. `accelerate launch` sets a limit of 1; any other is the user's, and stands."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit() and int(limit) > (1 if launched() else 0):
        return int(limit)
    cores = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
