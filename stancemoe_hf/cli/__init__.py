"""The `stancemoe` command: parsing, notices and exit codes. Each subcommand is the module of its name."""

import argparse
import atexit
import errno
import gc
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NoReturn

from ..model.errors import StanceMoEError

# In the order of --help.
COMMANDS = (
    *("zero-shot", "train", "predict", "sample", "shares", "regress"),
    *("evaluate", "report", "explain", "compact", "push", "compare", "demo"),
)

# The libraries read these when they are imported. A user's own setting wins.
QUIET_LIBRARIES = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "TRANSFORMERS_VERBOSITY": "error",
    "DATASETS_VERBOSITY": "error",
}
NETWORK_LIBRARIES = ("httpx", "httpx2", "httpcore", "httpcore2")  # Their errors are not OSErrors.


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(100_000)  # Otherwise a fifth of the start goes on searching the imports for garbage.
    atexit.register(_skip_last_collection)
    _quiet_libraries()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal or pipe may not take every letter of a label.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = _parser().parse_args(argv)
        _use_this_machine()
        with _notices_on_stderr():
            args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("\nStopped. Training and prediction go on if you run the same command again.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if (message := _short_message(error)) is None:
            raise
        print(f"stancemoe: {message}", file=sys.stderr)
        return 1
    return 0


def _use_this_machine() -> None:
    """These settings last as long as the process, so the library leaves them to the command."""
    from ..runtime.machine import claim_cores, reuse_freed_memory

    claim_cores()
    reuse_freed_memory()


def _skip_last_collection() -> None:
    """It takes a fifth of a short run. But Triton, which comes with torch for CUDA, lists what is left as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def _quiet_libraries() -> None:
    unset = {name: value for name, value in QUIET_LIBRARIES.items() if name not in os.environ}
    os.environ.update(unset)
    if "transformers" not in sys.modules:
        return
    # Under `python -m`, importing the package has loaded them already.
    from huggingface_hub import constants
    from transformers.utils import logging as transformers_logging

    if "HF_HUB_DISABLE_TELEMETRY" in unset:
        constants.HF_HUB_DISABLE_TELEMETRY = True
    if "TRANSFORMERS_VERBOSITY" in unset:
        transformers_logging.set_verbosity_error()


class _Once(argparse.Action):
    """Stores a value. argparse's own action would keep the last of several and say nothing."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, _: Any = None) -> None:
        if (earlier := vars(args).setdefault("given", {}).setdefault(self.dest, value)) != value:
            parser.error(f"{self.option_strings[0]} takes one value, and is given both {earlier} and {value}")
        setattr(args, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"stancemoe {version('stancemoe_hf')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="stancemoe", description="Detect stance from few labels or none, and estimate shares with intervals."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name.replace('-', '_')}")
        description = (module.__doc__ or "").strip()
        command = commands.add_parser(name, help=description.partition("\n")[0], description=description)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


@contextmanager
def _notices_on_stderr() -> Iterator[None]:
    """Of several processes, only the first speaks: the others would say the same."""
    logger, handler = logging.getLogger("stancemoe_hf"), logging.StreamHandler(sys.stderr)
    level = logger.level
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _short_message(error: Exception) -> str | None:
    """What to tell the user, or None for a fault of ours, which deserves its traceback."""
    if isinstance(error, StanceMoEError):
        return str(error)
    first_line = str(error).strip().partition("\n")[0] or type(error).__name__
    # safetensors and XlsxWriter wrap this one in errors of their own.
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or os.strerror(errno.ENOSPC) in str(error):
        return "The disk is full. Free some space and run the same command again."
    if isinstance(error, RuntimeError) and "out of memory" in first_line:  # as torch says it for CUDA and MPS
        return "The GPU is out of memory. Free some and run this again, or set ACCELERATE_USE_CPU=1 to use the CPU."
    if isinstance(error, MemoryError) or "DefaultCPUAllocator" in first_line:
        return "There is not enough memory. Close other programs, or use a smaller model or file."
    if isinstance(error, ConnectionError) or type(error).__module__.partition(".")[0] in NETWORK_LIBRARIES:
        return f"The network request failed: {first_line}\nCheck the connection, or use files on this computer."
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else first_line
    return None
