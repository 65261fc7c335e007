"""Merges the heads of several folds into one head, which the step graph runs as usual."""

from collections.abc import Sequence

import torch
from msgspec.structs import replace

from ..models.heads import Head


@torch.no_grad()
def average_heads(members: Sequence[Head], feature_size: int) -> Head:
    """Return a head whose logits are the mean of those of `members`, which must not be calibrated yet.

    Linear layers are averaged. LSTMs become the diagonal blocks of one wider LSTM.
    """
    merged = Head(replace(members[0].shape, hidden=sum(member.shape.hidden for member in members)), feature_size)
    states = [member.state_dict() for member in members]
    for name, target in merged.state_dict().items():
        values = [state[name] for state in states]
        if name.startswith("lstm."):
            gates = zip(*(value.chunk(4) for value in values), strict=True)
            is_recurrent = name == "lstm.weight_hh_l0"
            target.copy_(torch.cat([torch.block_diag(*gate) if is_recurrent else torch.cat(gate) for gate in gates]))
        elif name == "output.weight" and merged.lstm:
            target.copy_(torch.cat(values, dim=1) / len(members))
        else:
            target.copy_(torch.stack(values).mean(dim=0))
    return merged
