"""Turning an encoder's weights into 8-bit integers: a quarter of the size, at twice the speed.

ONNX Runtime's own quantiser gives a whole sentence one scale, and BERT's few huge activations then
cost a classifier one span in twenty. Here each piece has its own scale, and each channel's range
is shared between activations and weights, as in SmoothQuant (Xiao et al. 2023).
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from streaming_bls.encoders.encoder import IDS, open_session
from streaming_bls.encoders.graph import add_constant, set_nodes, set_outputs

_DOMAIN = "com.microsoft"
# AVX2 adds two products of a weight and an 8-bit activation in 16 bits, which larger ones overflow.
_LARGEST_WEIGHT = 64
_LARGEST_EMBEDDING = 127
_LEAST_COLUMNS = 128  # A narrower matrix, such as a classifier's head, is not worth the error.
_LEAST_WORDS = 1024  # Nor is a table of positions.
_RANGE_FLOOR = 0.05
_LEAST_SIZE = np.array(1e-20, np.float32)  # A row may be all zeros, as after a ReLU.
_AXES_AS_INPUT = 18  # The opset from which ReduceMax takes its axes as an input.


def quantise_tables(graph: GraphProto) -> None:
    """This needs no run, so it can bring a graph under the size that a run can take."""
    weights, nodes = _matrices(graph), list[NodeProto]()
    for node in graph.node:
        table = weights.get(node.input[0]) if node.op_type == "Gather" else None
        is_large = table is not None and table.dims[0] >= _LEAST_WORDS
        nodes += _look_up(graph, node, weights[node.input[0]]) if is_large else [node]
    set_nodes(graph, nodes)


def quantise_products(model: ModelProto, samples: Sequence[NDArray[np.int64]]) -> None:
    """`samples` are a few sentences' pieces, which show the range of each channel."""
    graph, weights = model.graph, _matrices(model.graph)

    def is_product(node: NodeProto) -> bool:
        matrix = weights.get(node.input[1]) if node.op_type == "MatMul" else None
        return matrix is not None and matrix.dims[1] >= _LEAST_COLUMNS

    inputs = sorted({node.input[0] for node in graph.node if is_product(node)})
    if not inputs:
        return
    ranges = _channel_ranges(model, inputs, samples)
    opset = next(each.version for each in model.opset_import if not each.domain)
    nodes: list[NodeProto] = []
    for node in graph.node:
        if is_product(node):
            if node.input[0] in inputs:
                inputs.remove(node.input[0])
                nodes += _normalised(graph, node.input[0], ranges[node.input[0]], opset)
            nodes += _product(graph, node, weights[node.input[1]], ranges[node.input[0]])
        else:
            nodes.append(node)
    set_nodes(graph, nodes)
    model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))


def _matrices(graph: GraphProto) -> dict[str, TensorProto]:
    """Those of floats that one node alone uses."""
    uses = Counter(name for node in graph.node for name in node.input)
    return {
        each.name: each
        for each in graph.initializer
        if len(each.dims) == 2 and each.data_type == TensorProto.FLOAT and uses[each.name] == 1
    }


def _channel_ranges(
    model: ModelProto, tensors: list[str], samples: Sequence[NDArray[np.int64]]
) -> dict[str, NDArray[np.float32]]:
    """For each tensor, what to divide its channels by: the root of their largest share of a row."""
    outputs = [output.name for output in model.graph.output]
    set_outputs(model.graph, tensors)
    session = open_session(model.SerializeToString())
    set_outputs(model.graph, outputs)
    largest: dict[str, NDArray[np.float32]] = {}
    for ids in samples:
        for name, values in zip(tensors, session.run(None, {IDS: ids}), strict=True):
            sizes = np.abs(values.reshape(-1, values.shape[-1]))
            shares = (sizes / (sizes.max(axis=1, keepdims=True) + _LEAST_SIZE)).max(axis=0)
            largest[name] = np.maximum(largest.get(name, shares), shares)
    return {name: np.sqrt(shares + np.float32(_RANGE_FLOOR)) for name, shares in largest.items()}


def _normalised(
    graph: GraphProto, name: str, ranges: NDArray[np.float32], opset: int
) -> list[NodeProto]:
    """Split a tensor into `name/unit`, whose rows reach 1, and their `name/size`."""
    smooth, sizes, most, size = (f"{name}/{part}" for part in ("smooth", "sizes", "most", "size"))
    if opset < _AXES_AS_INPUT:
        largest = helper.make_node("ReduceMax", [sizes], [most], axes=[-1])
    else:
        axes = add_constant(graph, f"{name}/axes", np.array([-1], np.int64))
        largest = helper.make_node("ReduceMax", [sizes, axes], [most])
    return [
        helper.make_node("Mul", [name, add_constant(graph, f"{name}/by", 1 / ranges)], [smooth]),
        helper.make_node("Abs", [smooth], [sizes]),
        largest,
        helper.make_node("Add", [most, add_constant(graph, f"{name}/least", _LEAST_SIZE)], [size]),
        helper.make_node("Div", [smooth, size], [f"{name}/unit"]),
    ]


def _product(
    graph: GraphProto, node: NodeProto, matrix: TensorProto, ranges: NDArray[np.float32]
) -> list[NodeProto]:
    given, result = node.input[0], node.output[0]
    values = numpy_helper.to_array(matrix) * ranges[:, None]
    scales = _store_integers(matrix, values, 0, _LARGEST_WEIGHT)[0]
    inputs = [f"{given}/unit", matrix.name, add_constant(graph, f"{result}/scales", scales)]
    return [
        helper.make_node("DynamicQuantizeMatMul", inputs, [f"{result}/of_unit"], domain=_DOMAIN),
        helper.make_node("Mul", [f"{result}/of_unit", f"{given}/size"], [result]),
    ]


def _look_up(graph: GraphProto, node: NodeProto, table: TensorProto) -> list[NodeProto]:
    ids, result = node.input[1], node.output[0]
    scales = _store_integers(table, numpy_helper.to_array(table), 1, _LARGEST_EMBEDDING)
    rows, floats, by = f"{result}/rows", f"{result}/floats", f"{result}/by"
    return [
        helper.make_node("Gather", [table.name, ids], [rows]),
        helper.make_node("Cast", [rows], [floats], to=TensorProto.FLOAT),
        helper.make_node("Gather", [add_constant(graph, f"{result}/scales", scales), ids], [by]),
        helper.make_node("Mul", [floats, by], [result]),
    ]


def _store_integers(
    tensor: TensorProto, values: NDArray[np.float32], axis: int, largest: int
) -> NDArray[np.float32]:
    """Replace a tensor by `values` in whole multiples of a scale along `axis`, which it returns."""
    scales = np.abs(values).max(axis=axis, keepdims=True) / np.float32(largest) + _LEAST_SIZE
    tensor.CopyFrom(numpy_helper.from_array(np.rint(values / scales).astype(np.int8), tensor.name))
    return scales
