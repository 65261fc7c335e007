"""The heads as one pure fp32 step: features and state in, scores and state out.

The heads' LSTMs are merged block-diagonally, so the operator count is independent of the head count.
The state is the hidden and cell values of the burst reader, then those of the heads, then the sums and
counts of the running means, then the running n-gram sums, then the previous scores.
"""

import numpy as np
from scipy.linalg import block_diag

from erisk_edge.inference.sessions import Floats

from .graph_builder import GraphBuilder, Shapes
from .weights import BurstWeights, LinearWeights, LstmWeights, NgramPooling, StepWeights

EPSILON = 1e-12
_GATE_ORDER = (0, 1, 3, 2)  # torch orders gates as input, forget, cell, output; the three sigmoid gates go first here


def _count_units(weights: StepWeights) -> tuple[int, int]:
    """Return the LSTM unit counts of the burst reader and of the heads."""
    head_units = sum(head.lstm.recurrent_weight.shape[1] for head in weights.heads if head.lstm)
    return weights.burst.lstm.recurrent_weight.shape[1] if weights.burst else 0, head_units


def _get_state_sizes(weights: StepWeights) -> list[int]:
    pooled_count = len(weights.decays) if any(any(head.pooling) for head in weights.heads) else 0
    pairs = [size for size in (*_count_units(weights), pooled_count) if size for _ in range(2)]
    return [*pairs, *([len(weights.decays), 1, 1] if weights.ngram_pooling else []), len(weights.decays)]


def compute_state_size(weights: StepWeights) -> int:
    return sum(_get_state_sizes(weights))


def _add_linear(graph: GraphBuilder, inputs: str, layer: LinearWeights) -> str:
    return graph("Gemm", inputs, layer.weight.T, layer.bias)


def _add_lstm_cell(graph: GraphBuilder, lstms: list[LstmWeights], inputs: str, hidden: str, cell: str) -> list[str]:
    """Return the next hidden and cell values of `lstms`, which share `inputs`."""
    matrices, biases = [], []
    for gate in _GATE_ORDER:
        parts = [LstmWeights(*(np.split(array, 4)[gate] for array in lstm)) for lstm in lstms]
        recurrent = block_diag(*(part.recurrent_weight for part in parts))
        matrices.append(np.hstack([np.vstack([part.input_weight for part in parts]), recurrent]))
        biases += [part.bias for part in parts]
    unit_count = len(matrices[0])
    gates = graph("Gemm", graph("Concat", inputs, hidden, axis=1), np.vstack(matrices).T, np.concatenate(biases))
    sigmoid_gates, candidate = graph.add_node("Split", 2, gates, [3 * unit_count, unit_count], axis=1)
    input_gate, forget_gate, output_gate = graph.add_node("Split", 3, graph("Sigmoid", sigmoid_gates), axis=1)
    cell = graph("Add", graph("Mul", forget_gate, cell), graph("Mul", input_gate, graph("Tanh", candidate)))
    return [graph("Mul", output_gate, graph("Tanh", cell)), cell]


def _merge_output_layers(weights: StepWeights) -> list[Floats]:
    """Return a, b, floor, c and d of the calibrated logits = max(hidden @ a + b, floor) + features @ c + d."""
    from_hidden, biases, floors, from_features = [], [], [], []
    for head in weights.heads:
        weight = head.output.weight.T * head.scale
        direct = np.zeros((weights.feature_size, len(head.scale)), np.float32) if head.lstm else weight
        if head.acute_feature is not None:
            direct[head.acute_feature] = head.scale
        from_hidden.append(weight if head.lstm else weight[:0])
        biases.append(head.output.bias * head.scale)
        floors.append(np.full_like(head.scale, -1e30 if head.acute_feature is None else 0.0))
        from_features.append(direct)
    shifts = np.hstack([head.shift for head in weights.heads])
    return [block_diag(*from_hidden), np.hstack(biases), np.hstack(floors), np.hstack(from_features), shifts]


def _add_probabilities(graph: GraphBuilder, weights: StepWeights, logits: str) -> tuple[str, str]:
    """Return every output's probability, and each risk's trigger."""
    if not (size := weights.softmax_size):
        probabilities = graph("Sigmoid", logits)
        return probabilities, graph("Gather", probabilities, weights.risk_columns, axis=1)
    classes = graph("Softmax", graph("Slice", logits, [0], [size], [1]))
    others = graph("Sigmoid", graph("Slice", logits, [size], [len(weights.decays)], [1]))
    probabilities, risks = (
        graph("Concat", classes, others, axis=1),
        graph("Gather", classes, weights.risk_columns, axis=1),
    )
    if weights.rule == "argmax":
        return probabilities, graph("Div", risks, graph("ReduceMax", classes, axes=[1]))
    largest = graph("Add", graph("ReduceMax", risks, axes=[1]), np.float32(EPSILON))
    return probabilities, graph("Div", graph("Mul", risks, graph("ReduceSum", risks, [1])), largest)


def _add_burst_reader(graph: GraphBuilder, burst: BurstWeights, features: str, size: int, *state: str) -> list[str]:
    """Return the features with the burst's lower bounds applied, then the next hidden and cell values."""
    vector_size, sign_count = burst.projection.weight.shape[1], len(burst.output.bias)
    sizes = [vector_size, sign_count, size - vector_size - sign_count]
    vector, signs, other_signs = graph.add_node("Split", 3, features, sizes, axis=1)
    memory = _add_lstm_cell(graph, [burst.lstm], _add_linear(graph, vector, burst.projection), *state)
    signs = graph("Max", signs, _add_linear(graph, memory[0], burst.output))
    return [graph("Concat", vector, signs, other_signs, axis=1), *memory]


def _add_pooling(graph: GraphBuilder, weights: StepWeights, logits: str, sums: str, counts: str) -> list[str]:
    """Return the pooled logits, then the next sums and counts."""
    decays, prior_counts = np.array([head.pooling for head in weights.heads for _ in head.scale], np.float32).T
    shift = np.hstack([head.shift for head in weights.heads])
    sums = graph("Add", graph("Mul", sums, decays), graph("Sub", logits, shift))
    counts = graph("Add", graph("Mul", counts, decays), np.float32(1))
    return [graph("Add", graph("Div", sums, graph("Add", counts, prior_counts)), shift), sums, counts]


def _add_ngram_pooling(graph: GraphBuilder, pooling: NgramPooling, scores: str, norm: str, *state: str) -> list[str]:
    """Return the n-gram term of the logits, then the next sums of scores, of norms and of squared norms."""
    decay, similarity = map(np.float32, pooling)
    updates = zip(state, (decay, decay, decay**2), (scores, norm, graph("Mul", norm, norm)), strict=True)
    sums, norms, squares = (graph("Add", graph("Mul", total, factor), value) for total, factor, value in updates)
    estimate = graph("Add", graph("Mul", squares, 1 - similarity), graph("Mul", graph("Mul", norms, norms), similarity))
    return [graph("Div", sums, graph("Sqrt", graph("Add", estimate, np.float32(1)))), sums, norms, squares]


def build_step_graph(weights: StepWeights) -> bytes:
    graph, features, memory = GraphBuilder(), "features", list[str]()
    sizes = _get_state_sizes(weights)
    *state, previous = graph.add_node("Split", len(sizes), "state", sizes, axis=1)
    input_sizes, ngram_term, ngram_state = [weights.feature_size], None, list[str]()
    if weights.ngram_pooling:
        input_sizes += [len(weights.decays), 1]
        features, *ngram_inputs = graph.add_node("Split", 3, features, input_sizes, axis=1)
        ngram_term, *ngram_state = _add_ngram_pooling(graph, weights.ngram_pooling, *ngram_inputs, *state[-3:])
        state = state[:-3]
    if weights.burst:
        features, *memory = _add_burst_reader(graph, weights.burst, features, weights.feature_size, *state[:2])
    from_hidden, bias, floor, from_features, shift = _merge_output_layers(weights)
    if len(from_hidden):
        inputs = features
        if weights.sign_count:
            inputs = graph("Sigmoid", graph("Slice", inputs, [-weights.sign_count], [weights.feature_size], [1]))
        lstms = [head.lstm for head in weights.heads if head.lstm]
        memory += _add_lstm_cell(graph, lstms, inputs, *state[len(memory) :][:2])
        recurrent = graph("Add", graph("Max", graph("Gemm", memory[-2], from_hidden, bias), floor), shift)
        logits = graph("Gemm", features, from_features, recurrent)
    else:
        logits = graph("Gemm", features, from_features, bias + shift)
    if pooling_state := state[len(memory) :]:
        logits, *pooling_state = _add_pooling(graph, weights, logits, *pooling_state)
    if ngram_term:
        logits = graph("Add", logits, ngram_term)
    if weights.floor:
        logits = graph("Max", logits, _add_linear(graph, features, weights.floor))

    probabilities, triggers = _add_probabilities(graph, weights, logits)
    held = probabilities
    if weights.decays.any():
        factors = graph("Add", graph("Mul", probabilities, weights.hold_slopes), weights.decays)
        held = graph("Max", probabilities, graph("Min", previous, graph("Mul", previous, factors)))
    graph("Concat", *memory, *pooling_state, *ngram_state, held, axis=1, name="next_state")
    scores = graph("Gather", held, weights.reported_columns, axis=1) if weights.softmax_size else held
    graph("Concat", scores, triggers, axis=1, name="scores")

    shapes: Shapes = {"features": ["batch", sum(input_sizes)], "state": ["batch", sum(sizes)]}
    score_count = len(weights.reported_columns) + len(weights.risk_columns)
    return graph.serialize(shapes, {"scores": ["batch", score_count], "next_state": shapes["state"]})
