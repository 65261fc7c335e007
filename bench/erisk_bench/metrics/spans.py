"""SocialDisNER's scores: micro precision, recall and F1 of mentions."""

from collections.abc import Iterable, Sequence

from erisk_edge.inference.mentions.spans import Span


def _compute_scores(kind: str, hit_count: int, predicted_count: int, gold_count: int) -> dict[str, float]:
    precision, recall = (
        hit_count / predicted_count if predicted_count else 0.0,
        hit_count / gold_count if gold_count else 0.0,
    )
    f1 = 2 * precision * recall / (precision + recall) if hit_count else 0.0
    return {f"{kind}_precision": precision, f"{kind}_recall": recall, f"{kind}_f1": f1}


def compute_span_scores(texts: Iterable[tuple[Sequence[Span], Sequence[Span]]]) -> dict[str, float]:
    """Score pairs of gold and predicted spans, one pair per text.

    As in the official scorer, overlap uses inclusive ends and counts every matching pair, so it can exceed 1.
    """
    strict = overlap = predicted_count = gold_count = 0
    for gold, predicted in ((set(gold), set(predicted)) for gold, predicted in texts):
        strict += len(gold & predicted)
        overlap += sum(start <= stop and first <= end for start, end in gold for first, stop in predicted)
        predicted_count, gold_count = predicted_count + len(predicted), gold_count + len(gold)
    return _compute_scores("strict", strict, predicted_count, gold_count) | _compute_scores(
        "overlap", overlap, predicted_count, gold_count
    )
