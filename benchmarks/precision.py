"""Measures how many of float32's labels a reduced precision keeps.

    python benchmarks/precision.py MODEL DATA --precision bf16 --rows 500

A CPU without bf16 instructions would take hours. There, each matrix product of bf16 values is summed in float32 and
rounded, which is what those instructions do.
"""

import argparse
import json
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from stancemoe_hf import Predictor
from stancemoe_hf.data import read_posts
from stancemoe_hf.scoring.torch_model import fastest_precision

PRODUCTS = {getattr(torch.ops.aten, name) for name in ("linear", "matmul", "mm", "addmm", "bmm")}


class ProductsInFloat32(TorchDispatchMode):
    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function.overloadpacket in PRODUCTS and args[0].dtype == torch.bfloat16:
            return function(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs or {}).bfloat16()
        return function(*args, **kwargs or {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--precision", choices=["bf16", "int8"], default="bf16")
    parser.add_argument("--rows", type=int)
    args = parser.parse_args()
    posts = read_posts(args.data, labelled=False)
    posts = posts.take(np.random.default_rng(0).permutation(len(posts))[: args.rows])

    def scores(precision: str) -> np.ndarray:
        predictor = Predictor(args.model, precision=precision)
        emulated = precision == "bf16" and fastest_precision() != "bf16"
        with ProductsInFloat32() if emulated else nullcontext():
            return predictor(posts.texts, posts.targets if predictor.needs_target else None).probabilities

    exact, rounded = scores("fp32"), scores(args.precision)
    same = (exact.argmax(1) == rounded.argmax(1)).sum().item()
    print(json.dumps({"rows": len(posts), "same_label": same, "largest_change": np.abs(exact - rounded).max().item()}))


if __name__ == "__main__":
    main()
