"""The fastest route open to a user elsewhere: one BERT-base in int8 on ONNX Runtime, in sorted batches of 32.

    python benchmarks/peers.py EXPORTED_FOLDER INPUT.csv OUTPUT.csv

Labelling a file imports neither torch nor transformers, so that this peer starts as fast as it can.
"""

import csv
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

MAX_LENGTH, BATCH = 128, 32


def export(name: str, folder: Path) -> None:
    """Write the int8 graph and the tokenizer unless they are there."""
    import onnx
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    if not (folder / "int8.onnx").exists():
        tokenizer = AutoTokenizer.from_pretrained(name, model_max_length=MAX_LENGTH)
        tokenizer.save_pretrained(folder)
        inputs = dict(tokenizer(["a b c", "a"], padding=True, return_tensors="pt", return_token_type_ids=False))
        shapes = {key: {0: "batch", 1: "length"} for key in inputs}
        model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=3).eval()
        torch.onnx.export(model, f=folder / "fp32.onnx", kwargs=inputs, dynamic_shapes=shapes, verbose=False)
        graph = onnx.load(folder / "fp32.onnx")
        del graph.graph.value_info[:]
        quantize_dynamic(graph, folder / "int8.onnx")


class Int8Peer:
    def __init__(self, folder: Path) -> None:
        self.session = onnxruntime.InferenceSession(str(folder / "int8.onnx"))
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MAX_LENGTH)

    def __call__(self, texts: list[str]) -> NDArray:
        encodings = self.tokenizer.encode_batch(texts)
        order, labels = np.argsort([len(x) for x in encodings]), np.empty(len(texts), int)
        for start in range(0, len(order), BATCH):
            batch = [encodings[row] for row in order[start : start + BATCH]]
            for encoding in batch:
                encoding.pad(len(batch[-1]))
            inputs = {"input_ids": np.array([x.ids for x in batch])}
            inputs["attention_mask"] = np.array([x.attention_mask for x in batch])
            labels[order[start : start + BATCH]] = self.session.run(None, inputs)[0].argmax(1)
        return labels


def int8_product(left: NDArray, right: NDArray) -> Callable[[], object]:
    """One int8 matrix product, to measure this machine's rate."""
    from onnx import TensorProto, helper, numpy_helper

    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["left", "right"], ["product"])],
        "product",
        [helper.make_tensor_value_info("left", TensorProto.UINT8, left.shape)],
        [helper.make_tensor_value_info("product", TensorProto.INT32, None)],
        [numpy_helper.from_array(right.astype(np.int8), "right")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    session, inputs = onnxruntime.InferenceSession(model.SerializeToString()), {"left": np.abs(left).astype(np.uint8)}
    return lambda: session.run(None, inputs)


def label_file(folder: Path, source: Path, output: Path) -> None:
    with source.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    labels = Int8Peer(folder)([row[0] for row in rows])
    with output.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([[*header, "label"], *([*row, x] for row, x in zip(rows, labels, strict=True))])


if __name__ == "__main__":
    label_file(*map(Path, sys.argv[1:]))
