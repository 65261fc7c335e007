"""FLOPs of ONNX graphs, from the shapes that each node has at run time.

As in torch's counter, a multiply-add is 2, and only matrix products, convolutions, LSTMs and attention count.
"""

import json
import re
import tempfile
from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import Any
from unittest.mock import patch

import onnxruntime

from erisk_edge import EriskError

_PRODUCT_OPERATORS = re.compile("MatMul|Gemm|Conv|Attention|LSTM|GRU|RNN|Einsum")
Shape = list[int]


def compute_node_flops(operator: str, inputs: list[Shape], output: Shape) -> int:
    match operator:
        case "MatMul" | "MatMulInteger" | "QLinearMatMul" | "DynamicQuantizeMatMul" | "MatMulIntegerToFloat":
            return 2 * prod(output) * inputs[0][-1]
        case "Gemm" | "QGemm":  # with or without transA
            return 2 * prod(inputs[0]) * output[1]
        case "Conv" | "ConvInteger" | "QLinearConv":
            kernel = inputs[3 if operator == "QLinearConv" else 1]
            return 2 * prod(output) * prod(kernel[1:])
        case "Attention" | "QAttention":  # the three projections, then scores and their weighted sum
            batch, tokens, width = output
            return 2 * batch * tokens * (prod(inputs[1]) + 2 * tokens * width)
        case "LSTM" | "DynamicQuantizeLSTM" | "GRU" | "RNN":  # input and recurrent weights per step
            return 2 * prod(inputs[0][:2]) * (prod(inputs[1]) + prod(inputs[2]))
    if _PRODUCT_OPERATORS.search(operator):
        raise EriskError(f"can't count the FLOPs of the operator {operator}")
    return 0


def _extract_shapes(typed: list[dict[str, Shape]]) -> list[Shape]:
    return [shape for value in typed for shape in value.values()]


def count_flops(workload: Callable[[], object]) -> int:
    """Return the FLOPs of all graphs that `workload` opens and runs."""
    sessions: list[onnxruntime.InferenceSession] = []
    with tempfile.TemporaryDirectory() as directory:

        class ProfiledSession(onnxruntime.InferenceSession):
            def __init__(self, graph: bytes | str, *_: Any, **__: Any) -> None:
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads = 1
                options.enable_profiling, options.profile_file_prefix = True, f"{directory}/{len(sessions)}"
                # Optimization would replace operators, and prepacking would hide the weights' shapes.
                options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
                options.add_session_config_entry("session.disable_prepacking", "1")
                super().__init__(graph, options, providers=["CPUExecutionProvider"])
                sessions.append(self)

        with patch.object(onnxruntime, "InferenceSession", ProfiledSession):
            workload()
        events = [event for session in sessions for event in json.loads(Path(session.end_profiling()).read_bytes())]
    nodes = (event["args"] for event in events if event["name"].endswith("_kernel_time"))
    return sum(
        compute_node_flops(
            node["op_name"], _extract_shapes(node["input_type_shape"]), _extract_shapes(node["output_type_shape"])[0]
        )
        for node in nodes
    )
