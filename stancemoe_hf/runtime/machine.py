"""This machine's cores, memory and GPU tools, known without waiting for torch."""

import ctypes
import os
import platform
import shutil
import subprocess
import sys

import psutil

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def launched() -> bool:
    return "ACCELERATE_MIXED_PRECISION" in os.environ or "LOCAL_WORLD_SIZE" in os.environ


def cpu_requested() -> bool:
    return os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true")


def core_share() -> int:
    """`accelerate launch` allows one thread unless told otherwise. Any other limit is the user's, and stands."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit() and int(limit) > (1 if launched() else 0):
        return int(limit)
    cores = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def has_nvidia_gpu() -> bool:
    """One that its driver lists and that the user has not hidden."""
    if not (tool := shutil.which("nvidia-smi")) or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    try:
        return subprocess.run([tool, "-L"], capture_output=True, timeout=10).stdout.startswith(b"GPU")
    except (OSError, subprocess.TimeoutExpired):
        return False


def claim_cores() -> None:
    """Give a launched process its share of the cores. This lasts, so it is for the command to call."""
    if launched():
        os.environ["OMP_NUM_THREADS"] = str(cores := core_share())
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(cores)


def reuse_freed_memory() -> None:
    """glibc hands every large tensor back to the system, and each step then faults the same pages in again.

    This lasts, so it is for the command to call.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
