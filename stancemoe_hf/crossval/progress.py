"""Progress bars with a time estimate."""

import os
import sys
from collections.abc import Callable

from tqdm import tqdm

Progress = Callable[[float], object]  # told what share of a piece of work is done, from 0 to 1


def progress_bar(total: float, description: str, initial: float = 0) -> tqdm:
    """Only the first process shows it, and a log file gets a line a minute."""
    return tqdm(
        total=total,
        initial=initial,
        desc=description,
        bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left",
        mininterval=0.2 if sys.stderr.isatty() else 60,
        miniters=0,
        smoothing=0,
        disable=os.environ.get("RANK", "0") != "0",
    )
