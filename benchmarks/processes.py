"""The time and the peak memory of a command, on Linux and macOS.

A process's peak counts what its parent held when it started, so this file runs again as a small parent in between.
"""

import resource
import subprocess
import sys
import time
from typing import Any


def measure(command: list[Any]) -> tuple[list[str], float, float]:
    """The lines that `command` prints, its seconds and its peak memory in MB."""
    done = subprocess.run([sys.executable, __file__, *map(str, command)], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    *lines, seconds, megabytes = done.stdout.splitlines()
    return lines, float(seconds), float(megabytes)


if __name__ == "__main__":
    start = time.perf_counter()
    subprocess.run(sys.argv[1:], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(time.perf_counter() - start, peak / 1e6, sep="\n")
