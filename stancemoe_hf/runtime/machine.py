"""This process's device, rank and cores. A lone process on a CPU learns them without waiting for torch."""

import os
import shutil
import sys
from typing import Any

import psutil

GPU_TOOLS = ("nvidia-smi", "rocm-smi", "xpu-smi")
PROCESS_COUNTS = ("WORLD_SIZE", "PMI_SIZE")  # how the variables end in which accelerate looks for other processes


def has_large_gpu() -> bool:
    """One that outruns int8 on the CPU. Apple's are not counted."""
    return (state := _state()) is not None and state.device.type not in ("cpu", "mps")


def rank_and_size() -> tuple[int, int]:
    return (state.process_index, state.num_processes) if (state := _state()) else (0, 1)


def threads() -> int:
    return sys.modules["torch"].get_num_threads() if _state() else core_share()


def launched() -> bool:
    return "ACCELERATE_MIXED_PRECISION" in os.environ or "LOCAL_WORLD_SIZE" in os.environ


def core_share() -> int:
    """`accelerate launch` allows one thread unless told otherwise. Any other limit is the user's, and stands."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit() and int(limit) > (1 if launched() else 0):
        return int(limit)
    cores = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def _state() -> Any:
    """accelerate's view of this process, if it costs nothing or there may be a GPU or other processes."""
    others = any(name.endswith(PROCESS_COUNTS) for name in os.environ)
    if "torch" not in sys.modules and not others and not any(map(shutil.which, GPU_TOOLS)):
        return None
    from .devices import process_state

    return process_state()
