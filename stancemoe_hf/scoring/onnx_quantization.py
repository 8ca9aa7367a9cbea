"""Turns a graph's weight matrices into int8, with a scale and a zero point for each token.

ONNX Runtime's own quantiser has one scale for a whole batch, which is coarser and ties a post to its neighbours.
"""

import copy
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

# Seven-bit weights cannot overflow on processors without VNNI, so a graph that is checked here holds elsewhere too.
WEIGHT_LIMIT = 63
RUNTIME_OPS = helper.make_opsetid("com.microsoft", 1)


def quantize_products(graph: GraphProto, folder: Path) -> None:
    """Rewrite each product with a constant matrix, and the addition of its bias. The model needs `RUNTIME_OPS`.

    `folder` holds the graph's external data.
    """
    constants = {tensor.name: tensor for tensor in graph.initializer}

    def read(name: str) -> NDArray:
        return numpy_helper.to_array(copy.copy(constants[name]), str(folder))  # reading would change the tensor

    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    builder, written = _Builder(graph), set()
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


class _Builder:
    def __init__(self, graph: GraphProto) -> None:
        self.graph = graph
        self.nodes: list[NodeProto] = []
        self.rounded: dict[str, tuple[str, str, str]] = {}  # query, key and value read one input

    def product(self, values: str, weight: NDArray, bias: NDArray, output: str) -> None:
        """scale · (bytes @ W) − scale · zero · ΣW + bias"""
        if values not in self.rounded:
            self.rounded[values] = self._round_tokens(values, len(weight))
        tokens, scale, offsets = self.rounded[values]
        scales = np.maximum(np.abs(weight).max(0) / WEIGHT_LIMIT, 1e-12)
        steps = np.round(weight / scales)
        matrix = self._constant(steps, np.int8), self._constant(1), self._constant(scales)
        products = self._node("Mul", self._node("MatMulIntegerToFloat", tokens, *matrix, domain="com.microsoft"), scale)
        rows = self._node("Gemm", offsets, self._constant([-steps.sum(0) * scales, bias]), products)
        shape = self._node("Concat", self._node("Shape", values, end=-1), self._constant([-1], np.int64), axis=0)
        self.nodes.append(helper.make_node("Reshape", [rows, shape], [output]))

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
