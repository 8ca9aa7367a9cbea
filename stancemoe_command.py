"""Starts the `stancemoe` command. It lies outside the package so that it runs before the package is imported."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec, module_from_spec


def skip_registration() -> None:
    """Make the package's modules importable without its `__init__`, which takes seconds to load torch.

    `--help`, the estimates and a compact model's graph need no torch. The other commands import the model themselves.
    """
    if spec := find_spec("stancemoe_hf"):
        sys.modules.setdefault(spec.name, module_from_spec(spec))


def main(argv: Sequence[str] | None = None) -> int:
    skip_registration()
    from stancemoe_hf import cli

    return cli.main(argv)
