"""Edits of an ONNX graph: cutting it after a layer, and making it give words' vectors."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from streaming_bls.encoders.encoder import IDS, POOLING, VECTORS
from streaming_bls.encoders.whitening import Whitening
from streaming_bls.errors import SettingsError

# Every sentence runs alone, with no padding, so these inputs are constant.
_CONSTANT_INPUTS = {"attention_mask": 1, "token_type_ids": 0}


def hidden_name(layer: int) -> str:
    """What an export calls the output of a layer, counted from 1."""
    return f"hidden.{layer}"


def layer_output(graph: GraphProto, layer: int) -> str:
    """The tensor that a layer gives. In another's export, it is that of its last normalisation."""
    if any(output.name == hidden_name(layer) for output in graph.output):
        return hidden_name(layer)
    bias = re.compile(rf"\blayer\.{layer - 1}\..*layer_?norm\.bias$", re.IGNORECASE)
    for node in reversed(graph.node):
        if any(map(bias.search, node.input)):
            return node.output[0]
    raise SettingsError(
        f"cannot find layer {layer} in the model's ONNX graph, and it has no safetensors to export"
    )


def cut(graph: GraphProto, outputs: Sequence[str]) -> None:
    """Keep only what `outputs` need, and leave the pieces as the only input."""
    constants = [helper.make_node("Shape", [IDS], ["ids_shape"])]
    for given in graph.input:
        if given.name in _CONSTANT_INPUTS:
            value = numpy_helper.from_array(np.array([_CONSTANT_INPUTS[given.name]], np.int64))
            constants.append(
                helper.make_node("ConstantOfShape", ["ids_shape"], [given.name], value=value)
            )
    needed, kept = set(outputs), []
    for node in reversed([*constants, *graph.node]):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    set_nodes(graph, kept[::-1])
    for at in reversed(range(len(graph.initializer))):
        if graph.initializer[at].name not in needed:
            del graph.initializer[at]
    del graph.input[:], graph.value_info[:]
    graph.input.append(helper.make_tensor_value_info(IDS, TensorProto.INT64, [1, "pieces"]))
    set_outputs(graph, outputs)


def add_word_vectors(graph: GraphProto, hidden: str, whitening: Whitening) -> None:
    """Make the first output each word's whitened mean. A word with no pieces gets zeros."""
    shape = ["words", "pieces"]
    graph.input.append(helper.make_tensor_value_info(POOLING, TensorProto.FLOAT, shape))
    mean = add_constant(graph, "whitening.mean", whitening.mean)
    matrix = add_constant(graph, "whitening.matrix", whitening.matrix)
    graph.node.extend(
        [
            helper.make_node("Sub", [hidden, mean], ["centred"]),
            helper.make_node("MatMul", [POOLING, "centred"], ["pooled"]),
            helper.make_node("MatMul", ["pooled", matrix], [VECTORS]),
        ]
    )
    set_outputs(graph, [VECTORS, *(output.name for output in graph.output[1:])])


def add_constant(graph: GraphProto, name: str, value: NDArray[Any]) -> str:
    graph.initializer.append(numpy_helper.from_array(value, name))
    return name


def set_nodes(graph: GraphProto, nodes: Sequence[NodeProto]) -> None:
    copies = GraphProto(node=nodes)  # Some of them may be the graph's own.
    del graph.node[:]
    graph.node.extend(copies.node)


def set_outputs(graph: GraphProto, names: Sequence[str]) -> None:
    del graph.output[:]
    graph.output.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names
    )
