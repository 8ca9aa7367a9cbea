"""Progress bars with a time estimate."""

import os
import sys
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

Progress = Callable[[float], object]  # told what share of a piece of work is done, from 0 to 1


def progress_bar(
    description: str, items: Any = None, *, total: float | None = None, initial: float = 0, delay: float = 1
) -> tqdm:
    """Only the first process shows it, from its first update after `delay` seconds. A log gets a line a minute."""
    return tqdm(
        items,
        total=total,
        initial=initial,
        desc=description,
        bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left",
        delay=delay,
        mininterval=0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 60,
        miniters=0,
        smoothing=0,
        disable=os.environ.get("RANK", "0") != "0",
    )
