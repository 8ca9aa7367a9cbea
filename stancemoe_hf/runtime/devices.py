"""This process's device and precision, and its work with the other processes of a launch."""

import atexit
import functools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..model.errors import StanceMoEError
from ..model.shortcuts import CPU
from .machine import cpu_requested

LONGEST_WAIT = timedelta(days=1)  # the others wait while the first process labels a large file


def process_state() -> PartialState:
    """Join the other processes, if any. Unless told that it is on CPUs, accelerate leaves each one to work alone."""
    state = PartialState(cpu=uses_cpu(), timeout=LONGEST_WAIT)
    if state.num_processes > 1:
        _leave_at_exit()
    return state


def uses_cpu() -> bool:
    """Several processes cannot work together on Apple's GPU: each would take itself for the first."""
    if cpu_requested() or not torch.accelerator.is_available():
        return True
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and torch.backends.mps.is_available()


def has_fast_bf16(device: torch.device) -> bool:
    """Only real instructions count: emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(CPU.get("avx512_bf16") or CPU.get("amx_bf16"))


def packs_bf16(device: torch.device) -> bool:
    return device.type == "cpu" and has_fast_bf16(device) and torch.backends.mkldnn.is_available()


def any_length_attention(device: torch.device) -> AbstractContextManager[None]:
    """cuDNN's attention, which recent GPUs prefer, spends a tenth of a second on each new shape of batch."""
    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel(others) if device.type == "cuda" else nullcontext()


def on_main[T](work: Callable[[], T]) -> T:
    """Do `work` in the first process while the others wait. All get its result, or its refusal."""
    state = process_state()
    if state.num_processes == 1:
        return work()
    result: Any = None
    if state.is_main_process:
        try:
            result = work()
        except (StanceMoEError, OSError) as error:
            result = error
    if isinstance(result := broadcast_object_list([result])[0], Exception):
        raise result
    return result


@functools.cache
def _leave_at_exit() -> None:
    """A group's threads abort the process if they are still at work while Python shuts down."""
    atexit.register(lambda: torch.distributed.destroy_process_group() if torch.distributed.is_initialized() else None)
