"""The recurrent layer that reads one statement typed as several messages."""

import msgspec
from torch import Tensor, nn

from erisk_export.weights import BurstWeights

from .arrays import to_linear_weights, to_lstm_weights


class BurstShape(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """It predicts the first `signs` sign logits from message vectors projected to `inputs` dimensions."""

    signs: int
    inputs: int = 96
    hidden: int = 128


class BurstReader(nn.Module):
    def __init__(self, shape: BurstShape, vector_size: int) -> None:
        super().__init__()
        self.shape = shape
        self.projection = nn.Linear(vector_size, shape.inputs)
        self.lstm = nn.LSTM(shape.inputs, shape.hidden, batch_first=True)
        self.output = nn.Linear(shape.hidden, shape.signs)
        nn.init.constant_(self.output.bias, -3.0)

    def forward(
        self, vectors: Tensor, state: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Map [subjects, messages, vector_size] to the logits of the statement that each message ends, and state."""
        hidden, next_state = self.lstm(self.projection(vectors), state)
        return self.output(hidden), next_state

    def to_weights(self) -> BurstWeights:
        return BurstWeights(
            to_linear_weights(self.projection), to_lstm_weights(self.lstm), to_linear_weights(self.output)
        )
