"""The default recipe and `train --folds`, on a tiny student with random weights."""

import json
import random

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from msgspec.structs import replace

from erisk_bench.evaluation.replay import replay_corpus
from erisk_distill.exporting import assemble_bundle, export_student
from erisk_distill.models.heads import Head, HeadShape, pool_messages, pool_ngram_scores
from erisk_distill.risks.decisions import iter_predictions
from erisk_distill.risks.ensemble import average_heads
from erisk_distill.risks.ngrams import NgramVectors, count_corpus_ngrams
from erisk_distill.risks.recipe import Recipe
from erisk_distill.risks.splits import split_for_validation
from erisk_distill.risks.trainer import encode_corpus, score_subjects, train_heads
from erisk_distill.training.recipe_files import load_recipe
from erisk_edge import Message, Monitor
from erisk_edge.cli import main
from erisk_edge.corpora import read_corpus
from erisk_edge.inference.bundle import Bundle
from erisk_edge.inference.ngrams import NgramScorer, count_ngrams
from erisk_edge.inference.sessions import Encoder
from erisk_export.weights import NgramPooling, Pooling

FILLERS = [f"palabra{index}" for index in range(30)]
KEYWORDS = ["neutro", "insomnio", "nervios"]
BINARY = [{"label": 0}, {"label": 1}]
DISORDERS = [
    {"label": "none", "contexts": []},
    {"label": "depression", "contexts": ["family"]},
    {"label": "anxiety", "contexts": ["work"]},
]


def write_corpus(path, labels, subject_count=36, keyword_rate=1.0):
    """Each class has a keyword. The file name seeds the text, so that two files share no message."""
    rng, rows = random.Random(path.name), []
    for index in range(subject_count):
        for _ in range(rng.randint(2, 5)):
            keyword = KEYWORDS[index % len(labels)] * (rng.random() < keyword_rate)
            text = " ".join([*rng.sample(FILLERS, 4), keyword])
            rows.append({"subject": f"{path.stem}-{index}", "text": text, **labels[index % len(labels)]})
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def run_command(*arguments, exit_code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output if exit_code else result.stdout


@pytest.fixture(autouse=True)
def reduce_resample_count(monkeypatch):
    monkeypatch.setattr("erisk_bench.metrics.bootstrap.RESAMPLE_COUNT", 20)


@pytest.fixture(scope="module")
def student_directory(tiny_bundle):
    return tiny_bundle()


def test_running_means_against_values_worked_out_separately():
    values = torch.tensor([[[4.0], [2.0]]])
    assert pool_messages(values, Pooling(0.5, 1)).flatten().tolist() == pytest.approx([4 / 2, 4 / 2.5])
    scores_and_norms = torch.tensor([[[6.0, 4.0], [1.0, 2.0]]])
    expected = [6 / 17**0.5, 4 / (0.75 * 8 + 0.25 * 16 + 1) ** 0.5]
    assert pool_ngram_scores(scores_and_norms, NgramPooling(0.5, 0.25)).flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("shape", [HeadShape(["a", "b"], 3), HeadShape(["a"], 0, pooling=Pooling(0.9, 2))])
def test_an_ensemble_gives_the_mean_of_its_members_logits(shape):
    torch.manual_seed(0)
    members, features = [Head(shape, 5) for _ in range(3)], torch.randn(2, 7, 5)
    expected = torch.stack([member(features) for member in members]).mean(dim=0)
    torch.testing.assert_close(average_heads(members, 5)(features), expected)


def test_the_runtime_computes_the_training_ngram_features_and_rare_ngrams_are_dropped(tmp_path):
    corpus = read_corpus(write_corpus(tmp_path / "data.jsonl", BINARY))
    corpus.subjects[0].messages.append(Message("data-0", "Fulanita"))
    vectors = NgramVectors(count_corpus_ngrams(corpus), corpus)
    weights = np.random.default_rng(0).normal(size=(len(vectors.buckets), 2))
    table = vectors.build_table(weights)
    actual = encode_corpus(corpus, NgramScorer(table))
    torch.testing.assert_close(
        list(actual.values()), vectors.compute_features(list(actual), weights), atol=1e-4, rtol=0
    )
    assert count_ngrams("INSOMNIO").keys() <= table.rows.keys()
    assert count_ngrams("Fulanita").keys().isdisjoint(table.rows)


@pytest.mark.parametrize(
    ("labels", "hidden"),
    [(DISORDERS, 0), (DISORDERS, 4), ([{"label": []}, {"label": ["suicide"]}, {"label": ["x", "suicide"]}], 0)],
)
def test_offline_predictions_equal_a_replay_through_the_runtime(tiny_student, tmp_path, labels, hidden):
    corpus, unseen = (read_corpus(write_corpus(tmp_path / name, labels, 24, 0.6)) for name in ("a.jsonl", "b.jsonl"))
    recipe, parts = load_recipe("default", Recipe), export_student(tiny_student)
    recipe = replace(recipe, folds=2, risks=replace(recipe.risks, hidden=hidden, epochs=3))
    encoder, vectors = Encoder(parts), NgramVectors(count_corpus_ngrams(corpus), corpus)
    heads = train_heads(
        split_for_validation(corpus, recipe, 0), encode_corpus(corpus, encoder), vectors, recipe, 0
    ).heads
    offline = iter_predictions(heads.config, unseen, score_subjects(heads, unseen, encode_corpus(unseen, encoder)))
    replayed = {(item.subject, item.round): item for item in replay_corpus(assemble_bundle(parts, heads, "b"), unseen)}
    assert len({item.label for item in replayed.values()}) > 1
    for item in offline:
        assert replayed.pop((item.subject, item.round)) == replace(item, score=pytest.approx(item.score, abs=1e-4))
    assert not replayed
    assert all(risk.acute == (risk.name == "suicide") for risk in heads.config.risks)


def test_a_trained_bundle_generalizes_and_recognizes_its_training_subjects(student_directory, tmp_path):
    data, unseen = (write_corpus(tmp_path / name, DISORDERS) for name in ("data.jsonl", "unseen.jsonl"))
    trained, exported, refitted = (tmp_path / name for name in ("trained", "exported", "refitted"))
    run_command(
        "train", data, "--student", student_directory, "--out", trained, "--weights", tmp_path / "w", "--seed", 3
    )
    run_command("export", tmp_path / "w", "--out", exported)
    result = json.loads(run_command("evaluate", unseen, "--model", exported, "--json"))
    assert result["macro_f1"] > 0.9
    assert result["classes"]["context work"]["f1"] > 0.9
    assert (result["training_overlap"], result["training_recipe"], result["training_seed"]) == (0, "default", 3)
    assert "out of fold, 5 folds" in (tmp_path / "trained-report.html").read_text()
    assert not any(word in path.read_bytes() for path in trained.iterdir() for word in (b"data-1", b"palabra1"))
    run_command("train", unseen, "--student", trained, "--thresholds-only", "--out", refitted)
    for path in (data, unseen):
        assert json.loads(run_command("evaluate", path, "--model", refitted, "--json"))["training_overlap"] == 36

    texts = ["insomnio otra vez", "", "nervios", "😭"]
    with Monitor(trained, tmp_path / "state.db") as monitor:
        monitor.observe("ana", texts[0])
    with Monitor(store=tmp_path / "state.db") as reopened, Monitor(trained) as uninterrupted:
        expected = [uninterrupted.observe("ana", text).risks for text in texts]
        assert [reopened.observe("ana", text).risks for text in texts[1:]] == expected[1:]

    run_command("train", data, "--student", trained, "--recipe", "paper-task3-run0", "--out", trained)
    assert "ngrams.json" not in Bundle.from_directory(trained).files


def test_cross_validation_reports_recipes_beside_both_baselines(student_directory, tmp_path):
    data = write_corpus(tmp_path / "data.jsonl", BINARY)
    options = ["train", data, "--student", student_directory, "--folds", 2]
    result = json.loads(run_command(*options, "--seeds", 2, "--seed", 4, "--json"))
    f1_scores = {name: metrics["macro_f1"] for name, metrics in result["systems"].items()}
    assert result["seeds"] == [4, 5]
    assert f1_scores["Flag everyone"]["values"] == pytest.approx([1 / 3] * 2)
    assert min(f1_scores["TF-IDF"]["mean"], f1_scores["Recipe default"]["mean"]) > 0.9
    assert list(tmp_path.iterdir()) == [data]
    assert "use at most 18" in run_command(*options, "--folds", 19, exit_code=1)
    assert "require --folds" in run_command("train", data, "--seeds", 2, exit_code=2)
    assert "--out is required" in run_command("train", data, exit_code=2)


def test_a_corpus_too_small_for_any_ngram_still_trains(student_directory, tmp_path):
    data = write_corpus(tmp_path / "data.jsonl", BINARY, 4)
    run_command("train", data, "--student", student_directory, "--out", tmp_path / "bundle")
    with Monitor(tmp_path / "bundle") as monitor:
        assert 0 < monitor.observe("ana", "hola").risks["risk"] < 1


def test_cross_validation_scores_random_labels_at_chance(student_directory, tmp_path):
    data = write_corpus(tmp_path / "data.jsonl", BINARY, 100, keyword_rate=0)
    result = json.loads(run_command("train", data, "--student", student_directory, "--folds", 2, "--json"))
    assert all(metrics["macro_f1"]["mean"] < 0.62 for metrics in result["systems"].values())


@pytest.mark.parametrize(
    ("labels", "metric"),
    [
        ([{"label": 0.1}, {"label": 0.8}], "rmse"),
        ([{"label": "betting"}, {"label": "trading"}], "accuracy"),
        ([{"label": []}, {"label": ["a"]}, {"label": ["a", "b"]}], "erde30"),
        ([{"control": 0.8, "x": 0.1, "y": 0.1}, {"control": 0.1, "x": 0.7, "y": 0.2}], "rmse"),
    ],
)
def test_cross_validation_beats_the_constant_baseline_on_other_tasks(student_directory, tmp_path, labels, metric):
    data = write_corpus(tmp_path / "data.jsonl", labels)
    options = ["--label-columns", ",".join(labels[0])] + ["--no-negative"] * (metric == "accuracy")
    output = run_command("train", data, "--student", student_directory, "--folds", 2, *options)
    header, _, *rows = ([cell.split() for cell in line.split("|")] for line in output.splitlines()[2:])
    constant, tfidf, recipe = (float(row[header.index([metric])][0]) for row in rows[:3])
    assert min(tfidf, recipe) > constant if metric == "accuracy" else max(tfidf, recipe) < constant
