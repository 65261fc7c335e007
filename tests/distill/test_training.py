import math
import random

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from erisk_distill.risks.augmentation import Sample, join_subjects, soften_labels, vary_histories
from erisk_distill.risks.calibration import fit_scale, fit_stacking
from erisk_distill.risks.losses import GroupDro, compute_inverse_frequencies, compute_prefix_weights
from erisk_distill.risks.recipe import Decision, Recipe, RiskFitting
from erisk_distill.risks.splits import iter_folds, split_corpus
from erisk_distill.risks.stopping import find_first_alarms, fit_rule
from erisk_distill.training.recipe_files import load_recipe
from erisk_edge import InputError, Message
from erisk_edge.corpora.types import Corpus, LabelledSubject
from erisk_edge.inference.bundle import Task


def test_groupdro_against_values_worked_out_separately():
    dro = GroupDro(3)
    losses = torch.tensor([1.0, 3.0, 0.5], requires_grad=True)
    # Group means 2, 0.5 and (absent) 0: q is (e^0.2, e^0.05, 1) / 3.272674.
    loss = dro(losses, torch.tensor([0, 0, 1]))
    assert dro.weights.tolist() == pytest.approx([0.373213, 0.321227, 0.305561], abs=1e-6)
    assert loss.item() == pytest.approx(0.907039, abs=1e-5)
    loss.backward()
    assert losses.grad.tolist() == pytest.approx([0.186606, 0.186606, 0.321227], abs=1e-6)
    # Then 0, 1 and 4: q is (e^0.2, e^0.15, e^0.4) / 3.875062.
    loss = dro(torch.tensor([1.0, 4.0]), torch.tensor([1, 2]))
    assert dro.weights.tolist() == pytest.approx([0.315196, 0.299823, 0.384981], abs=1e-6)
    assert loss.item() == pytest.approx(1.839747, abs=1e-5)


def test_soft_labels_go_to_the_other_disorder_only():
    assert soften_labels(torch.tensor([0.0, 1, 0]), 0, 0.9).tolist() == pytest.approx([0, 0.9, 0.1])
    assert soften_labels(torch.tensor([1.0, 0, 0]), 0, 0.9).tolist() == [1, 0, 0]


def test_histories_are_cut_and_prefixed_as_published():
    negative = Sample(-torch.arange(1.0, 21)[:, None], torch.zeros(1), False)
    positive = Sample(torch.ones(5, 1), torch.ones(1), True)
    rng, settings = random.Random(0), RiskFitting(cut_negatives=True, prepend_probability=0.3)
    epochs = [vary_histories([negative, positive], settings, rng) for _ in range(2000)]
    assert {len(cut.features) for cut, _ in epochs} == set(range(1, 21))
    assert {len(longer.features) - 5 for _, longer in epochs} == set(range(11))
    assert np.mean([len(longer.features) > 5 for _, longer in epochs]) == pytest.approx(0.3, abs=0.03)
    assert all(longer.features[-5:].eq(1).all() and longer.features[:-5].lt(0).all() for _, longer in epochs)


def test_joined_subjects_or_their_contexts_but_and_none():
    samples = [Sample(torch.full((1, 1), float(index)), targets, True) for index, targets in enumerate(torch.eye(3))]
    rng = random.Random(0)
    joined = (sample for _ in range(50) for sample in join_subjects(samples, 1.0, 2, rng))
    seen = {tuple(sample.features[:, 0].tolist()): sample.targets.tolist() for sample in joined}
    assert (seen[0, 1], seen[2, 0], seen[2, 2]) == ([1, 1, 0], [1, 0, 0], [0, 0, 1])


def test_class_weights_are_inverse_frequencies():
    assert compute_inverse_frequencies(torch.tensor([[1.0, 1], [0, 1], [0, 0], [0, 0]])).tolist() == [4, 2]


def test_early_messages_weigh_most_and_each_subject_the_same():
    weights = compute_prefix_weights(40)
    assert weights.sum().item() == pytest.approx(1)
    assert weights[0] > 5 * weights[-1] > 0


@pytest.mark.parametrize(
    ("run", "task1", "task2", "task3"),
    [
        (0, (False, 96, 96), (1e-4, 96, True), (128, 5e-3, "macro-f1", "negative-subjects")),
        (1, (False, 64, 128), (3e-4, 128, True), (32, 1e-3, "precision", "all-subjects")),
        (2, (True, 32, 128), (1e-4, 96, False), (64, 1e-3, "recall", "all-subjects")),
    ],
)
def test_recipes_hold_the_published_runs(run, task1, task2, task3):
    item, two, three = (load_recipe(f"paper-task{task}-run{run}", Recipe) for task in (1, 2, 3))
    assert (bool(item.preprocess), item.risks.batch, item.risks.hidden) == task1
    assert (item.risks.epochs, item.risks.rate, item.risks.loss, item.risks.soft_label) == (100, 1e-3, "groupdro", 0.9)
    assert (two.contexts.rate, two.contexts.hidden, two.contexts.separate_models) == task2
    assert (two.risks, two.teacher, item.teacher) == (item.risks, "beto", "robertuito")
    assert (three.risks.batch, three.risks.rate, three.risks.choose, three.negatives) == task3
    assert (three.risks.hidden, three.risks.epochs, bool(three.preprocess)) == (0, 50, True)
    assert [len(list(part.iter_candidates())) for part in (item.risks, two.contexts, three.risks)] == [1, 1, 1]


def test_grids_have_the_published_sizes():
    item, two, three = (load_recipe(f"paper-task{task}-grid", Recipe) for task in (1, 2, 3))
    assert [len(list(part.iter_candidates())) for part in (item.risks, two.contexts, three.risks)] == [12, 9, 9]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[risks]\nhiden = 3", "hiden"), ("[risks]\nepochs = 0", "epochs"), ('extends = "r.toml"', "itself")],
)
def test_a_bad_recipe_names_its_fault(tmp_path, text, cause):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_recipe(str(tmp_path / "r.toml"), Recipe)


def test_splits_share_no_subject_and_keep_each_class():
    subjects = [LabelledSubject(str(index), [Message(index, "hola")], (float(index < 5),)) for index in range(40)]
    corpus = Corpus(Task("binary"), ["risk"], subjects)
    for first, second in [split_corpus(corpus, 0.2, 1), *iter_folds(corpus, 5, 1)]:
        assert sorted(int(subject.id) for subject in first.subjects + second.subjects) == list(range(40))
        assert (len(second.subjects), sum(map(corpus.is_positive, second.subjects))) == (8, 1)
    with pytest.raises(InputError, match="two classes"):
        split_corpus(Corpus(Task("binary"), ["risk"], subjects[5:]), 0.2, 1)


def test_temperature_undoes_overconfidence():
    torch.manual_seed(0)
    true_logits = torch.randn(20_000, 1) * 2
    outcomes = torch.bernoulli(true_logits.sigmoid())
    scale = fit_scale(3 * true_logits, lambda logits: binary_cross_entropy_with_logits(logits, outcomes))
    assert math.isclose(scale, 1 / 3, rel_tol=0.05)


def test_stacking_recovers_the_true_scales_and_shift():
    torch.manual_seed(0)
    sources = torch.randn(2, 20_000, 1) * torch.tensor([5, 0.1])[:, None, None] + 1
    outcomes = torch.bernoulli((0.2 * sources[0] + 20 * sources[1] - 21).sigmoid())
    scales, shift = fit_stacking(sources, lambda logits: binary_cross_entropy_with_logits(logits, outcomes), 20_000)
    assert [*scales.tolist(), shift.item()] == pytest.approx([0.2, 20, -21], rel=0.1)


def test_first_alarms_wait_and_name_the_highest_risk():
    triggers = [np.array([[0.9, 0.1], [0.2, 0.3], [0.5, 0.7]]), np.array([[0.6, 0.1]])]
    delays, risks = find_first_alarms(triggers, np.array([0.5, 0.8]), min_messages=2)
    assert (delays.tolist(), risks.tolist()) == ([[3, 0], [0, 0]], [[2, 0], [0, 0]])


def test_the_stopping_rule_follows_its_goal():
    rng, gold = np.random.default_rng(0), (np.arange(400) < 200)[:, None]
    rising = np.linspace(0, 1, 20)[:, None]
    triggers = [
        (0.3 + 0.5 * rising * positive + rng.normal(0, 0.1) + rng.normal(0, 0.03, (20, 1))) for positive in gold
    ]

    def compute_outcome(decision):
        rule = fit_rule(triggers, gold, decision)
        delays = find_first_alarms(triggers, np.array([rule.threshold]), rule.min_messages)[0][0]
        return 100 * (delays[200:] > 0).mean(), delays[:200][delays[:200] > 0].mean()

    assert compute_outcome(Decision(goal="false-alarms", false_alarms=1))[0] <= 1
    assert compute_outcome(Decision(goal="erde5"))[1] < compute_outcome(Decision(goal="macro-f1"))[1] - 2
