"""Converts torch layers to the arrays that erisk_export takes."""

from torch import nn

from erisk_export.weights import LinearWeights, LstmWeights


def to_linear_weights(layer: nn.Module) -> LinearWeights:
    return LinearWeights(*(parameter.numpy(force=True) for parameter in layer.parameters()))


def to_lstm_weights(lstm: nn.LSTM, direction: int = 0) -> LstmWeights:
    input_weight, recurrent_weight, *biases = (parameter.numpy(force=True) for parameter in lstm.all_weights[direction])
    return LstmWeights(input_weight, recurrent_weight, biases[0] + biases[1])
