"""The student as an integer-only graph. Scales are static, so a message's features are independent of its batch."""

from typing import Any, NamedTuple

import numpy as np

from .graph_builder import GraphBuilder, Shapes
from .weights import LinearWeights, StudentWeights

# 7 bits: on x86 without VNNI, the sum of two u8 * s8 products can saturate 16 bits.
_WEIGHT_LIMIT = 63
_EMBEDDING_CLIP_PERCENTILE = 99.999


class _Quantized(NamedTuple):
    name: str
    scale: np.float32
    zero_point: np.uint8


def _compute_quantization_parameters(low: float, high: float) -> tuple[np.float32, np.uint8]:
    scale = (high - low) / 255
    return np.float32(scale), np.uint8(round(-low / scale))


def build_student_graph(student: StudentWeights) -> bytes:
    graph = GraphBuilder()
    parameters = {name: _compute_quantization_parameters(*bounds) for name, bounds in student.activation_ranges.items()}

    def add_convolution(value: _Quantized, layer: LinearWeights, activation: str, dilation: int = 0) -> _Quantized:
        """The ReLU is implicit: the output's zero point is 0, so quantization clamps negative values."""
        scales = np.maximum(np.abs(layer.weight).max(axis=1), 1e-8) / _WEIGHT_LIMIT
        kernel = np.round(layer.weight / scales[:, None]).astype(np.int8).reshape(len(scales), 3 if dilation else 1, -1)
        weights, output = (kernel.transpose(0, 2, 1), scales.astype(np.float32), np.int8(0)), parameters[activation]
        bias = np.round(layer.bias / (scales * value.scale)).astype(np.int32)
        layout: dict[str, Any] = {"channels_last": 1, "dilations": [dilation or 1], "pads": [dilation, dilation]}
        return _Quantized(graph("com.microsoft.QLinearConv", *value, *weights, *output, bias, **layout), *output)

    def add_sum(first: _Quantized, second: _Quantized, activation: str, name: str = "") -> _Quantized:
        output = parameters[activation]
        return _Quantized(graph("com.microsoft.QLinearAdd", *first, *second, *output, name=name), *output)

    def add_mean(value: _Quantized, output: tuple[np.float32, np.uint8]) -> _Quantized:
        return _Quantized(graph("com.microsoft.QLinearGlobalAveragePool", *value, *output, channels_last=1), *output)

    limit = float(np.percentile(np.abs(student.embedding), _EMBEDDING_CLIP_PERCENTILE))
    scale, zero_point = _compute_quantization_parameters(-limit, limit)
    embedding = np.clip(np.round(student.embedding / scale) + zero_point, 0, 255).astype(np.uint8)
    tokens = _Quantized(graph("Gather", embedding, "ids"), scale, zero_point)
    for index, (convolution, dilation) in enumerate(zip(student.convolutions, student.dilations, strict=True)):
        if is_last := index == len(student.dilations) - 1:
            context = add_convolution(add_mean(tokens, parameters["mean"]), student.context, "context")
            tokens = add_sum(tokens, context, "informed")
        update = add_convolution(tokens, convolution, f"update{index}", dilation)
        tokens = add_sum(tokens, update, f"sum{index}", "tokens" if is_last else "")

    pooled = graph("Concat", graph("ReduceMax", tokens.name, axes=[1]), add_mean(tokens, tokens[1:]).name, axis=2)
    vector = add_convolution(tokens._replace(name=pooled), student.mix, "vector")
    sign_count = len(student.signs.bias)
    flat = graph("DequantizeLinear", graph("Flatten", vector.name), *vector[1:], name="" if sign_count else "features")
    if sign_count:
        graph("Concat", flat, graph("Gemm", flat, student.signs.weight.T, student.signs.bias), axis=1, name="features")
    feature_size = len(student.mix.bias) + sign_count
    outputs: Shapes = {"features": ["batch", feature_size], "tokens": ["batch", "length", embedding.shape[1]]}
    return graph.serialize({"ids": ["batch", "length"]}, outputs)
