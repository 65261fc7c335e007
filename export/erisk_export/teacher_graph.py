"""A Hugging Face encoder as a mean-pooled fp32 graph."""

from collections.abc import Sequence

import torch


class _MeanPooled(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids).last_hidden_state.mean(dim=1)


def build_teacher_graph(model: torch.nn.Module, sample_ids: Sequence[int]) -> bytes:
    program = torch.onnx.export(
        _MeanPooled(model.float().cpu()).eval(),
        (torch.tensor([sample_ids] * 2),),
        input_names=["ids"],
        output_names=["features"],
        dynamic_shapes=({0: "batch", 1: "tokens"},),
        verbose=False,
    )
    assert program is not None
    return program.model_proto.SerializeToString()
