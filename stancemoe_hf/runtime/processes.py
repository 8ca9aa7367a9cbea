"""This process's device, rank and threads. A lone process on a CPU learns them without waiting for torch."""

import logging
import os
import shutil
import sys
from typing import TYPE_CHECKING

from .machine import core_share, cpu_requested, has_nvidia_gpu

if TYPE_CHECKING:
    from accelerate import PartialState

logger = logging.getLogger(__name__)

GPU_TOOLS = ("nvidia-smi", "rocm-smi", "xpu-smi")
PROCESS_COUNTS = ("WORLD_SIZE", "PMI_SIZE")  # how the variables end in which accelerate looks for other processes


def device_type() -> str:
    return state.device.type if (state := _state()) else "cpu"


def has_large_gpu() -> bool:
    """One that outruns int8 on the CPU. Apple's are not counted."""
    return device_type() not in ("cpu", "mps")


def rank_and_size() -> tuple[int, int]:
    return (state.process_index, state.num_processes) if (state := _state()) else (0, 1)


def threads() -> int:
    return sys.modules["torch"].get_num_threads() if _state() else core_share()


def describe_device(kind: str) -> str:
    return f"the CPU ({threads()} thread{'s' * (threads() > 1)})" if kind == "cpu" else f"the GPU ({kind})"


def announce(precision: str, device: str | None = None) -> None:
    """Say where the work runs. `device` is from `describe_device`, and is this process's own by default."""
    logger.info(f"Running on {device or describe_device(device_type())} in {precision}.")
    if device_type() == "cpu" and not cpu_requested() and has_nvidia_gpu():
        logger.warning(
            "This computer has an NVIDIA GPU that the installed torch cannot use. Install torch with CUDA, as "
            "pytorch.org/get-started shows, or update the GPU's driver."
        )


def _state() -> "PartialState | None":
    """accelerate's view of this process, if it costs nothing or there may be a GPU or other processes."""
    others = any(name.endswith(PROCESS_COUNTS) for name in os.environ)
    if "torch" not in sys.modules and not others and not any(map(shutil.which, GPU_TOOLS)):
        return None
    from .devices import process_state

    return process_state()
