"""This process's device and precision, and its work with the other processes of a launch."""

import atexit
import ctypes
import functools
import os
import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..model.errors import StanceMoEError
from .machine import core_share, launched

T = TypeVar("T")
LONGEST_WAIT = timedelta(days=1)  # the others wait while the first process labels a large file
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def process_state() -> Any:
    """Join the other processes, if any. Unless told that it is on CPUs, accelerate leaves each one to work alone."""
    state = PartialState(cpu=uses_cpu(), timeout=LONGEST_WAIT)
    _claim_cores()
    if state.num_processes > 1:
        _leave_at_exit()
    return state


def uses_cpu() -> bool:
    asked = os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true")
    return asked or not torch.accelerator.is_available()


def has_fast_bf16(device: torch.device) -> bool:
    """Only real instructions count: emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def packs_bf16(device: torch.device) -> bool:
    return device.type == "cpu" and has_fast_bf16(device) and torch.backends.mkldnn.is_available()


def any_length_attention(device: torch.device) -> AbstractContextManager[None]:
    """cuDNN's attention, which recent GPUs prefer, spends a tenth of a second on each new shape of batch."""
    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel(others) if device.type == "cuda" else nullcontext()


def on_main(work: Callable[[], T]) -> T:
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
    atexit.register(lambda: torch.distributed.is_initialized() and torch.distributed.destroy_process_group())


@functools.cache
def _claim_cores() -> None:
    if launched():
        torch.set_num_threads(core_share())


@functools.cache
def reuse_freed_memory() -> None:
    """glibc hands every large tensor back to the system, and each step then faults the same pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
