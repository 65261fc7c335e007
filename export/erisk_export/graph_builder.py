"""A minimal ONNX graph builder."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

type Shapes = dict[str, list[int | str]]
_DTYPES = dict.fromkeys(["ids", "marks"], TensorProto.INT64) | dict.fromkeys(["tokens", "vectors"], TensorProto.UINT8)


def _declare_tensors(shapes: Shapes) -> list[Any]:
    return [helper.make_tensor_value_info(name, _DTYPES.get(name, TensorProto.FLOAT), shapes[name]) for name in shapes]


class GraphBuilder:
    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def _resolve_input(self, value: object) -> str:
        if isinstance(value, str):
            return value
        self._constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self._constants)}"))
        return self._constants[-1].name

    def add_node(self, operator: str, output_count: int, *inputs: object, name: str = "", **options: Any) -> list[str]:
        """Return the output names. `inputs` are tensor names or constants; `operator` may be "domain.Operator"."""
        domain, _, op_type = operator.rpartition(".")
        outputs = [name or f"v{len(self._nodes)}_{index}" for index in range(output_count)]
        input_names = list(map(self._resolve_input, inputs))
        self._nodes.append(helper.make_node(op_type, input_names, outputs, domain=domain, **options))
        return outputs

    def __call__(self, operator: str, *inputs: object, name: str = "", **options: Any) -> str:
        return self.add_node(operator, 1, *inputs, name=name, **options)[0]

    def serialize(self, inputs: Shapes, outputs: Shapes) -> bytes:
        interface = _declare_tensors(inputs), _declare_tensors(outputs)
        graph = helper.make_graph(self._nodes, "erisk-edge", *interface, self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
