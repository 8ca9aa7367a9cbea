"""The processes that `accelerate launch` or `torchrun` started for one job. They need no shared disk."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ..errors import StanceMoEError

PATIENCE = timedelta(hours=2)  # For the slowest process to finish a window. A dead one is noticed at once.


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    group: Any = None

    def gather(self, value: Any) -> list[Any]:
        """Every process's value, by rank. All of them must call this."""
        if self.size == 1:
            return [value]
        import torch.distributed as dist

        values = [None] * self.size
        try:
            dist.all_gather_object(values, value, group=self.group)
        except RuntimeError:
            raise StanceMoEError(
                "Another process of this run has stopped. Run the same command again to go on."
            ) from None
        return values


@contextmanager
def join_team() -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Team()
        return
    import torch.distributed as dist

    # Gloo, joined directly: only small arrays travel, and without a GPU accelerate leaves its processes unconnected.
    # The default group stays, since joining it a second time in one launch can hang.
    if not dist.is_initialized():
        dist.init_process_group("gloo", timeout=PATIENCE)
        atexit.register(dist.destroy_process_group)
    group = dist.new_group(backend="gloo", timeout=PATIENCE)
    try:
        yield Team(dist.get_rank(), dist.get_world_size(), group)
    finally:
        dist.destroy_process_group(group)
