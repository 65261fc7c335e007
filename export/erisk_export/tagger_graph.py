"""The tagger graph: an int8 embedding table and fp16 weights, computed in fp32 for one text at a time."""

import numpy as np
from onnx import TensorProto

from erisk_edge.inference.mentions.features import AFFIX_FEATURE_COUNT

from .graph_builder import GraphBuilder
from .weights import LinearWeights, TaggerWeights

_GATE_ORDER = [0, 3, 1, 2]  # torch orders gates as input, forget, cell, output; ONNX as input, output, forget, cell


def build_tagger_graph(tagger: TaggerWeights) -> bytes:
    graph, hidden_size = GraphBuilder(), tagger.lstm[0].recurrent_weight.shape[1]

    def cast_to_float(value: str | np.ndarray) -> str:
        return graph("Cast", value if isinstance(value, str) else value.astype(np.float16), to=TensorProto.FLOAT)

    def add_linear(value: str, layer: LinearWeights) -> str:
        return graph("Gemm", value, cast_to_float(layer.weight.T), layer.bias)

    scale = np.float32(np.abs(tagger.embedding).max() / 127)
    rows = cast_to_float(graph("Gather", np.round(tagger.embedding / scale).astype(np.int8), "marks"))
    groups = graph.add_node("Split", 2, rows, [AFFIX_FEATURE_COUNT, 2], axis=1)
    embedded = graph("Concat", *(graph("ReduceSum", group, [1], keepdims=0) for group in groups), axis=1)
    standardized = graph("Div", graph("Sub", cast_to_float("vectors"), tagger.mean), tagger.deviation)
    inputs = graph("Concat", standardized, graph("Mul", embedded, scale), axis=1)
    segments = graph("Tanh", add_linear(inputs, tagger.projection))
    gate_rows = np.arange(4 * hidden_size).reshape(4, -1)[_GATE_ORDER].ravel()
    input_weight, recurrent_weight, bias = (np.stack(pair)[:, gate_rows] for pair in zip(*tagger.lstm, strict=True))
    parameters = cast_to_float(input_weight), cast_to_float(recurrent_weight), np.hstack([bias, np.zeros_like(bias)])
    sequence = graph("Unsqueeze", segments, [1])
    states = graph("LSTM", sequence, *parameters, hidden_size=hidden_size, direction="bidirectional")
    joined = graph("Concat", segments, graph("Reshape", states, [-1, 2 * hidden_size]), axis=1)
    graph("Softmax", add_linear(graph("Relu", add_linear(joined, tagger.mix)), tagger.output), name="chances")
    return graph.serialize(
        {"marks": ["pieces", AFFIX_FEATURE_COUNT + 2], "vectors": ["pieces", len(tagger.mean)]},
        {"chances": ["pieces", 3]},
    )
