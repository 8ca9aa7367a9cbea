"""Times every way of predicting, beside the best that a user could get elsewhere.

    python benchmarks/prediction.py DATA --model my-model --model my-small-model --sizes 1 100 100000
    python benchmarks/prediction.py DATA --model my-small-model --sizes 3000 --files-only --peer-folder peer

Each contender runs in a process of its own, on DATA's posts made distinct. `command` and the int8 peer's `file` are
timed from the start of the process, file to file; the rest are warm. A size that would take longer than --limit
seconds is skipped. "Peak" is the share of this machine's matrix-multiply rate, in that precision, that goes into the
encoder's own matrices for real tokens. On a GPU, the stock pipeline in bf16 with sorted batches replaces the int8 peer.
--files-only times just the two commands, at every size.
"""

import argparse
import json
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import peers
import torch
from processes import measure
from transformers import AutoConfig, AutoTokenizer, pipeline

from stancemoe_hf import Predictor
from stancemoe_hf.data import read_posts, write_table
from stancemoe_hf.model.shortcuts import with_fast_products
from stancemoe_hf.runtime.devices import packs_bf16, process_state, uses_cpu
from stancemoe_hf.runtime.machine import reuse_freed_memory
from stancemoe_hf.runtime.precision import round_matrices
from stancemoe_hf.runtime.terminal import align
from stancemoe_hf.scoring.onnx_graph import Graph, usable_check
from stancemoe_hf.scoring.torch_model import run_model

Run = Callable[[list[str], list[str] | None], object]
INTERFACES = ["pipeline", "command", "export", "apart"]  # besides Python, which always runs
COMMAND = Path(sys.executable).with_name("stancemoe")


def sample(data: str, size: int) -> tuple[list[str], list[str] | None]:
    """Repeated posts get a number, since `predict` would otherwise compute them once."""
    posts = read_posts(data, labelled=False)
    order = np.random.default_rng(0).permutation(len(posts))
    lengths = [len(posts.texts[row]) for row in order]
    order = np.roll(order, -int(np.argsort(lengths)[len(order) // 2]))  # a single post is one of median length
    rows = np.resize(order, size)
    texts = [posts.texts[row] + (f" {n // len(posts)}" if n >= len(posts) else "") for n, row in enumerate(rows)]
    return texts, posts.targets and [posts.targets[row] for row in rows]


def load(interface: str, model: str) -> tuple[Run, str]:
    """A function that labels posts, and its precision."""
    if interface == "stock pipeline":
        stock = pipeline("text-classification", model=model)
        return lambda texts, _: stock(texts, truncation=True, max_length=peers.MAX_LENGTH), "fp32"
    if interface == "tuned pipeline":
        tuned = pipeline("text-classification", model=model, dtype="bfloat16", batch_size=512)
        return lambda texts, _: tuned(sorted(texts, key=len), truncation=True, max_length=peers.MAX_LENGTH), "bf16"
    if interface == "int8 peer":
        peer = peers.Int8Peer(Path(model))
        return lambda texts, _: peer(texts), "int8"
    if interface == "tuned int8 peer":  # their graph, in our batches and threads
        graph = Graph(Path(model, "int8.onnx"))
        tokenize = partial(AutoTokenizer.from_pretrained(model), truncation=True, return_token_type_ids=False)
        return lambda texts, _: graph(tokenize(texts), 0), "int8"
    if interface == "pipeline":
        classify = pipeline("text-classification", model=model)
        return lambda x, targets: classify(
            [{"text": a, "text_pair": b} for a, b in zip(x, targets, strict=True)] if targets else x
        ), "fp32"
    predictor = Predictor(model)
    scorer: Any = predictor.scorer
    if interface == "export":
        return lambda *posts: scorer.rounded(scorer.tokenizer(*posts), scorer.tokenizer.pad_token_id), "int8"
    if interface == "apart":
        scorer = Predictor(model, precision=predictor.precision).scorer  # a named precision merges no folds
        folds, bf16 = (
            list(compress(scorer.network.folds, scorer.network.config.fold_weights)),
            scorer.precision == "bf16",
        )
        return lambda *x: [run_model(fold, scorer.tokenizer(*x), bf16) for fold in folds], scorer.precision
    return predictor, predictor.precision


def time_warm(interface: str, model: str, args: argparse.Namespace, with_targets: bool) -> dict[str, Any]:
    reuse_freed_memory()  # as the command does, and for every contender
    run, precision = load(interface, model)
    rates: dict[int, float] = {}
    for size in args.sizes:
        if rates and size / max(rates.values()) > args.limit * (3 if max(rates) == 1 else 1):  # batches beat one post
            break
        texts, targets = sample(args.data, size)
        targets = targets if with_targets else None
        run(texts[:1], targets and targets[:1])
        times = []
        while sum(times) < 1:
            start = time.perf_counter()
            run(texts, targets)
            times.append(time.perf_counter() - start)
        rates[size] = size / float(np.median(times))
    return {"rates": rates, "precision": precision}


def time_files(
    command: list[Any], output_flag: list[str], warm: dict[str, Any], data: str, scratch: Path
) -> dict[str, Any]:
    rates, memory = {}, 0.0
    for size in warm["rates"]:
        texts, targets = sample(data, int(size))
        columns = {"text": texts} | ({"target": targets} if targets else {})
        write_table(scratch / "in.csv", list(columns), zip(*columns.values(), strict=True))
        _, seconds, memory = measure([*command, scratch / "in.csv", *output_flag, scratch / "out.csv"])
        (scratch / "out.csv").unlink()
        rates[size] = int(size) / seconds
    return warm | {"rates": rates, "memory": memory}


def operations(config: Any, tokenizer: Any, posts: tuple[list[str], Any], folds: int = 1, shared: int = 0) -> float:
    """The multiplications and additions of the encoder's matrices for an average post."""
    layer = 2 * config.hidden_size * (4 * config.hidden_size + 2 * config.intermediate_size)
    tokens = np.mean([len(ids) for ids in tokenizer(*posts, truncation=True)["input_ids"]])
    return float(tokens * layer * (shared + folds * (config.num_hidden_layers - shared)))


def matrix_peak(precision: str) -> float:
    rows = 1024 if uses_cpu() else 65536
    left = torch.randn(rows, 768, device=process_state().device)
    if precision == "int8":
        multiply = peers.int8_product(left.numpy(), torch.randn(768, 3072).numpy())
    else:
        layer = torch.nn.Linear(768, 3072, device=left.device)
        if precision == "bf16":
            round_matrices(layer, packs_bf16(left.device))
        left = left.to(layer.weight.dtype)
        multiply = torch.no_grad()(lambda: with_fast_products(layer, left[:, 0])(left)[0, 0].item())
    return 2 * rows * 768 * 3072 / min(timeit.repeat(multiply, number=1, repeat=20))


def table(results: dict[str, dict[str, Any]], sizes: list[int], peaks: dict[str, float]) -> str:
    rows = [["posts a second", *(f"{size:,}" for size in sizes), "precision", "peak", "MB"]]
    for name, result in results.items():
        rates = [f"{result['rates'][str(size)]:.2f}" if str(size) in result["rates"] else "-" for size in sizes]
        share = list(result["rates"].values())[-1] * result["work"] / peaks[result["precision"]]
        rows.append([name, *rates, result["precision"], f"{share:.0%}", f"{result['memory']:.0f}"])
    return align(rows)


def compare_files(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch, sizes = Path(folder), {"rates": args.sizes}
        peers.export(args.peer, exported := args.peer_folder or scratch / "peer")
        results = {
            "peer: int8 ONNX": time_files([sys.executable, peers.__file__, exported], [], sizes, args.data, scratch)
        }
        for model in args.model:
            command = [COMMAND, "predict", model]
            flags = [] if AutoTokenizer.from_pretrained(model).question.needs_target else ["--no-target-column"]
            results[Path(model).name] = time_files(command, [*flags, "--output"], sizes, args.data, scratch)
    peer = results["peer: int8 ONNX"]["rates"]
    rows = [
        [name, *(f"{rate:.1f} ({rate / peer[size]:.2f}x)" for size, rate in x["rates"].items()), f"{x['memory']:.0f}"]
        for name, x in results.items()
    ]
    print(align([["posts a second", *(f"{size:,}" for size in args.sizes), "MB"], *rows]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--model", action="append", required=True)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 100, 100_000])
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--limit", type=float, default=1200)
    parser.add_argument("--peer", default="google-bert/bert-base-uncased")
    parser.add_argument("--peer-folder", type=Path, help="keeps the peer's int8 export for the next run")
    parser.add_argument("--files-only", action="store_true")
    parser.add_argument("--only", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.only:
        print(json.dumps(time_warm(*args.only[:2], args, args.only[2] == "True")))
        return

    if args.files_only:
        compare_files(args)
        return

    def warm(interface: str, model: Any, with_targets: bool = False) -> dict[str, Any]:
        lines, _, memory = measure([sys.executable, *sys.argv, "--only", interface, model, with_targets])
        return json.loads(lines[-1]) | {"memory": memory}

    results: dict[str, dict[str, Any]] = {}
    peaks: dict[str, float] = {}

    def add(name: str, result: dict[str, Any], work: float) -> None:
        print(name, result, file=sys.stderr)
        results[name], precision = result | {"work": work}, result["precision"]
        peaks[precision] = max(peaks.get(precision, 0), matrix_peak(precision))  # a shared machine has slow spells

    texts, targets = sample(args.data, 1000)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        exported = args.peer_folder or scratch / "peer"
        tokenizer = AutoTokenizer.from_pretrained(args.peer, model_max_length=peers.MAX_LENGTH)
        work = operations(AutoConfig.from_pretrained(args.peer), tokenizer, (texts, None))
        add("peer: stock pipeline", warm("stock pipeline", args.peer), work)
        if uses_cpu():
            peers.export(args.peer, exported)
            add("peer: int8 ONNX", result := warm("int8 peer", exported), work)
            command = [sys.executable, peers.__file__, exported]
            add("peer: int8 ONNX, file", time_files(command, [], result, args.data, scratch), work)
            add("peer: int8 ONNX, run as ours", warm("tuned int8 peer", exported), work)
        else:
            add("peer: tuned pipeline", warm("tuned pipeline", args.peer), work)
        for model in args.model:
            config, tokenizer, name = (
                AutoConfig.from_pretrained(model),
                AutoTokenizer.from_pretrained(model),
                Path(model).name,
            )
            folds = sum(weight > 0 for weight in getattr(config, "fold_weights", [1]))
            targeted = bool(tokenizer.question.needs_target)
            shape = (config.text_config, tokenizer, (texts, targets if targeted else None), folds)
            passes = config.hypothesis_count  # a little over, as each pass holds only one of the hypotheses
            work = passes * operations(*shape, config.frozen_layers)
            if "pipeline" in args.interfaces:
                add(f"{name}: pipeline", warm("pipeline", model, targeted), work)
            add(f"{name}: Python", result := warm("python", model, targeted), work)
            if "command" in args.interfaces:
                command = [COMMAND, "predict", model]
                add(
                    f"{name}: command",
                    time_files(
                        command, [*["--no-target-column"] * (not targeted), "--output"], result, args.data, scratch
                    ),
                    work,
                )
            if "export" in args.interfaces and uses_cpu() and usable_check(model):
                add(f"{name}: export", warm("export", model, targeted), work)
            if "apart" in args.interfaces and config.frozen_layers and folds > 1:
                add(f"{name}: folds apart", warm("apart", model, targeted), passes * operations(*shape))
    print(table(results, args.sizes, peaks))


if __name__ == "__main__":
    main()
