"""Turns a graph's weight matrices into int8, such that a post's score owes nothing to its batch.

ONNX Runtime's own quantiser finds one scale for each batch. Here, a layer norm's output has a fixed scale, since every
token has the same size there. Any other input has a scale and a zero point for each token, which takes more passes.
"""

import copy
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

# Seven-bit weights cannot overflow on processors without VNNI, so a graph that is checked here holds elsewhere too.
WEIGHT_LIMIT = 63
SMOOTHING = 0.4  # the share of a channel's size that moves into the weights (Xiao et al. 2023, SmoothQuant)
RUNTIME_OPS = helper.make_opsetid("com.microsoft", 1)


def normalised_inputs(graph: GraphProto) -> list[str]:
    """The outputs of layer norms that a product reads."""
    read = {node.input[0] for node in graph.node if node.op_type == "MatMul"}
    return [node.output[0] for node in graph.node if node.op_type == "LayerNormalization" and node.output[0] in read]


def quantize_products(graph: GraphProto, folder: Path, samples: Mapping[str, NDArray]) -> None:
    """Rewrite each product with a constant matrix, and the addition of its bias. The model needs `RUNTIME_OPS`.

    `folder` holds the graph's external data. `samples` are (tokens, width) values of the `normalised_inputs`.
    """
    constants = {tensor.name: tensor for tensor in graph.initializer}

    def read(name: str) -> NDArray:
        return numpy_helper.to_array(copy.copy(constants[name]), str(folder))  # reading would change the tensor

    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    builder, written = _Builder(graph, samples), set()
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in constants and len(constants[node.input[1]].dims) == 2:
            weight, output = read(node.input[1]), node.output[0]
            bias = np.zeros(weight.shape[1])
            if len(readers[output]) == 1 and (after := readers[output][0]).op_type == "Add":
                for name in after.input:
                    if name in constants and list(constants[name].dims) == [len(bias)]:
                        bias, output = read(name), after.output[0]
            builder.product(node.input[0], weight, bias, output)
            written.add(output)
        elif node.output[0] not in written:
            builder.nodes.append(node)
    used = {name for node in builder.nodes for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(helper.make_graph(builder.nodes, graph.name, graph.input, graph.output, kept))


def _round_weight(weight: NDArray) -> tuple[NDArray, NDArray]:
    scales = np.maximum(np.abs(weight).max(0) / WEIGHT_LIMIT, 1e-12)
    return np.round(weight / scales), scales


class _Builder:
    def __init__(self, graph: GraphProto, samples: Mapping[str, NDArray]) -> None:
        self.graph, self.samples = graph, samples
        self.nodes: list[NodeProto] = []
        self.rounded: dict[str, tuple[str, ...]] = {}  # query, key and value read one input

    def product(self, values: str, weight: NDArray, bias: NDArray, output: str) -> None:
        made = (self._with_fixed_scale if values in self.samples else self._by_token)(values, weight, bias)
        self.nodes.append(helper.make_node("Identity", [made], [output]))

    def _with_fixed_scale(self, values: str, weight: NDArray, bias: NDArray) -> str:
        """The channels are centred and evened out, and the weights and the bias undo that."""
        node, constant, centre = self._node, self._constant, self.samples[values].mean(0)
        sizes = np.maximum(np.abs(self.samples[values] - centre).max(0), 1e-6) ** SMOOTHING
        even = (self.samples[values] - centre) / sizes
        scale = max(np.ptp(even) / 255, 1e-8)
        scale_name, zero = constant(scale), constant(np.round(-even.min() / scale), np.uint8)
        if values not in self.rounded:
            evened = node("Mul", node("Sub", values, constant(centre)), constant(1 / sizes))
            self.rounded[values] = (node("QuantizeLinear", evened, scale_name, zero),)
        steps, scales = _round_weight(weight * sizes[:, None])
        matrix = constant(steps, np.int8), scale_name, constant(scales), zero, "", constant(bias + centre @ weight)
        return node("MatMulIntegerToFloat", *self.rounded[values], *matrix, domain=RUNTIME_OPS.domain)

    def _by_token(self, values: str, weight: NDArray, bias: NDArray) -> str:
        """scale · (bytes @ W) − scale · zero · ΣW + bias"""
        node, constant = self._node, self._constant
        if values not in self.rounded:
            self.rounded[values] = self._round_tokens(values, len(weight))
        (tokens, scale, offsets), (steps, scales) = self.rounded[values], _round_weight(weight)
        matrix = constant(steps, np.int8), constant(1), constant(scales)
        products = node("Mul", node("MatMulIntegerToFloat", tokens, *matrix, domain=RUNTIME_OPS.domain), scale)
        rows = node("Gemm", offsets, constant([-steps.sum(0) * scales, bias]), products)
        return node("Reshape", rows, node("Concat", node("Shape", values, end=-1), constant([-1], np.int64), axis=0))

    def _round_tokens(self, values: str, width: int) -> tuple[str, str, str]:
        """Each token's bytes, its scale, and the pair of its scaled zero point and 1."""
        node, constant, last = self._node, self._constant, self._constant([1], np.int64)
        tokens = node("Reshape", values, constant([-1, width], np.int64))
        below = node("Relu", node("Neg", node("ReduceMin", tokens, last)))
        above = node("Max", node("ReduceMax", tokens, last), constant(1e-8))
        scale = node("Div", node("Add", above, below), constant(255))
        zero = node("Round", node("Div", below, scale))
        by_token = node("Squeeze", scale, last), node("Cast", node("Squeeze", zero, last), to=TensorProto.UINT8)
        offsets = node("Add", node("Mul", node("Mul", zero, scale), constant([1, 0])), constant([0, 1]))
        return node("QuantizeLinear", tokens, *by_token, axis=0), scale, offsets

    def _node(self, kind: str, *inputs: str, domain: str = "", **attributes: int) -> str:
        name = f"int8_{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, None, domain, **attributes))
        return name

    def _constant(self, values: object, kind: type = np.float32) -> str:
        name = f"int8_constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values).astype(kind), name))
        return name
