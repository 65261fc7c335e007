"""The shipped model's stored answers, on this CPU. scripts/small_cpus.py replays them on emulated ones."""

from copy import deepcopy

from small_cpus import compute_answers, compute_differences, find_violations, read_reference


def test_the_shipped_model_gives_its_reference_answers():
    rows = read_reference()
    assert find_violations(compute_differences(rows, compute_answers(rows))) == []


def test_the_reference_has_low_and_high_scores_of_every_risk():
    rows = read_reference()
    for name in rows[0]["risks"]:
        scores = [row["risks"][name] for row in rows]
        assert min(scores) < 0.1 and max(scores) > 0.9 and any(0.2 < score < 0.8 for score in scores)


def test_a_drifting_risk_and_changed_decisions_are_violations():
    rows = read_reference()
    actual = deepcopy(rows) + deepcopy(rows)
    actual[-1]["risks"]["suicide"] += 0.021
    for answer in actual[:20]:
        answer["mentions"] = [[0, 0]]
    assert find_violations(compute_differences(rows, actual)) == ["risks", "mentions"]
