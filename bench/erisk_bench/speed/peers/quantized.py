"""A BERT-style encoder with onnxruntime's fused operators and dynamic int8 quantization, run without a wrapper."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from .batches import MAX_TOKENS, MeanPooled, save_tokenizer

GRAPH = "model.onnx"


def _build_fused_graph(model: Any) -> Any:
    """Emit the fused operators directly: onnxruntime's optimizer doesn't recognize attention in a torch.onnx export."""
    import torch
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants, config = list[Any](), list[Any](), model.config

    def add_node(operator: str, *inputs: Any, **options: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                constants.append(numpy_helper.from_array(value.detach().numpy(), f"constant{len(constants)}"))
            names.append(value if isinstance(value, str) else constants[-1].name)
        domain = "" if operator in ("Gather", "MatMul") else "com.microsoft"
        nodes.append(
            helper.make_node(operator, names, [f"value{len(nodes)}"], f"node{len(nodes)}", domain=domain, **options)
        )
        return nodes[-1].output[0]

    def add_normalized_sum(first: str, second: str, norm: Any, *bias: Any) -> str:
        return add_node("SkipLayerNormalization", first, second, norm.weight, norm.bias, *bias, epsilon=norm.eps)

    def add_output_block(value: str, residual: str, block: Any) -> str:
        return add_normalized_sum(
            add_node("MatMul", value, block.dense.weight.T), residual, block.LayerNorm, block.dense.bias
        )

    embeddings = model.embeddings
    first_position = getattr(embeddings, "padding_idx", -1) + 1  # RoBERTa's positions start after the padding id
    positions = (
        embeddings.position_embeddings.weight[first_position:][:MAX_TOKENS] + embeddings.token_type_embeddings.weight[0]
    )
    words = add_node("Gather", embeddings.word_embeddings.weight, "ids")
    hidden = add_normalized_sum(words, add_node("Gather", positions, "positions"), embeddings.LayerNorm)
    for layer in model.encoder.layer:
        projections = layer.attention.self.query, layer.attention.self.key, layer.attention.self.value
        weight, bias = (
            torch.cat([part.weight for part in projections]).T,
            torch.cat([part.bias for part in projections]),
        )
        attended = add_node("Attention", hidden, weight, bias, "lengths", num_heads=config.num_attention_heads)
        hidden, dense = add_output_block(attended, hidden, layer.attention.output), layer.intermediate.dense
        expanded = add_node("BiasGelu", add_node("MatMul", hidden, dense.weight.T), dense.bias)
        hidden = add_output_block(expanded, hidden, layer.output)

    declare = helper.make_tensor_value_info
    inputs = [declare(name, TensorProto.INT64, ["batch", "length"]) for name in ("ids", "positions")]
    inputs.append(declare("lengths", TensorProto.INT32, ["batch"]))
    # ONNX can't infer types after a fused operator, and the quantizer needs them.
    *values, output = (declare(node.output[0], TensorProto.FLOAT, ["batch", "length", None]) for node in nodes)
    graph = helper.make_graph(nodes, "peer", inputs, [output], constants, value_info=values)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def build_files(source: str, directory: Path, texts: Sequence[str]) -> None:
    import onnx
    from onnxruntime.quantization import quantize_dynamic
    from transformers import AutoModel

    save_tokenizer(source, directory)
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        onnx.save(_build_fused_graph(AutoModel.from_pretrained(source)), fused := Path(scratch, GRAPH))
        # 7-bit weights use the fastest kernels and, on x86 without VNNI, don't saturate them.
        quantize_dynamic(fused, directory / GRAPH, per_channel=True, reduce_range=True)


class Features(MeanPooled):
    def __init__(self, directory: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        session = onnxruntime.InferenceSession(str(directory / GRAPH), options, providers=["CPUExecutionProvider"])

        def encode_tokens(ids: Any, mask: Any) -> Any:
            positions, lengths = mask.cumsum(axis=1) - 1, mask.sum(axis=1, dtype=np.int32)
            return session.run(None, {"ids": ids, "positions": positions, "lengths": lengths})[0]

        super().__init__(directory, encode_tokens)
