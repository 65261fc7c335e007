"""The training commands, from teachers to a Monitor."""

import json
import os
import random

import numpy as np
import pytest
import torch
import transformers
from click.testing import CliRunner

from erisk_distill import distillation
from erisk_distill.data.synthetic_corpus import read_synthetic_corpus
from erisk_distill.distillation import Distillation, distill_texts
from erisk_distill.models.student import Student, StudentShape
from erisk_distill.teachers.teacher import Teacher
from erisk_edge import InputError, Message, Monitor
from erisk_edge.cli import main
from erisk_export.teacher_graph import build_teacher_graph


def load_texts(part):
    """Return ordinary chat (key None) and the texts of each sign, from one part of the corpus."""
    lines = [line for block in read_synthetic_corpus(part) for line in block.lines]
    groups = {sign: [line.text for line in lines if sign in line.tags] for sign in ("chat", "depression", "anxiety")}
    groups["ideation"] = [
        line.text for line in lines if not line.tags.isdisjoint({"ideation", "passive", "active", "imminent"})
    ]
    groups[None] = groups.pop("chat")
    return {
        sign: random.Random(0).sample(texts, min(len(texts), 150 if sign else 300)) for sign, texts in groups.items()
    }


SIGNS = load_texts("train")
CHAT = SIGNS[None]
UNSEEN = {sign: [text for text in texts if text not in SIGNS[sign]] for sign, texts in load_texts("test").items()}
SMALL_STUDENT = "[student]\nepochs = 6\nbatch = 32\nshape = { vocabulary = 1500, channels = 48, vector = 48 }\n"
TINY = Distillation(StudentShape(400, 16, (1,), 16), epochs=3, batch=32)


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    """These tests read point estimates, not confidence intervals."""
    monkeypatch.setattr("erisk_bench.metrics.bootstrap.RESAMPLE_COUNT", 20)


@pytest.fixture(scope="module")
def teacher_graphs():
    return {}


@pytest.fixture
def cached_teacher_export(teacher_graphs, monkeypatch):
    """Export each teacher to ONNX once. Every use still verifies the graph against the torch model."""

    def get_graph(model, sample_ids):
        if model.name_or_path not in teacher_graphs:
            teacher_graphs[model.name_or_path] = build_teacher_graph(model, sample_ids)
        return teacher_graphs[model.name_or_path]

    monkeypatch.setattr("erisk_distill.exporting.build_teacher_graph", get_graph)


def run_command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def write_file(path, text):
    path.write_text(text, "utf-8")
    return path


def write_corpus(path, labels, count=60, pool=SIGNS):
    """`labels` maps the kind of sign that a subject shows (None: no sign) to its label fields."""
    rng, rows = random.Random(0), []
    for index in range(count):
        kind = list(labels)[index % len(labels)]
        texts = [rng.choice(pool[kind if rng.random() < 0.7 else None]) for _ in range(8)]
        rows += [{"subject": f"{path.stem}{index}", "text": text, **labels[kind]} for text in texts]
    return write_file(path, "".join(json.dumps(row) + "\n" for row in rows))


DISORDERS = {
    None: {"label": "none", "contexts": []},
    "depression": {"label": "depression", "contexts": ["family"]},
    "anxiety": {"label": "anxiety", "contexts": ["work", "social"]},
}
BINARY = {None: {"label": 0}, "ideation": {"label": 1}}


def test_a_real_teacher_through_distill_train_and_export_to_a_monitor(tmp_path):
    text = write_file(tmp_path / "chat.txt", "\n".join(CHAT + SIGNS["depression"] + SIGNS["anxiety"]))
    recipe, student, weights = (
        write_file(tmp_path / "small.toml", SMALL_STUDENT),
        tmp_path / "student",
        tmp_path / "weights",
    )
    run_command("distill", text, "--teacher", "minilm", "--recipe", recipe, "--out", student, "--cache", tmp_path)
    data = write_corpus(tmp_path / "train.jsonl", DISORDERS, 120)
    run_command("train", data, "--student", student, "--out", tmp_path / "trained", "--weights", weights)
    run_command("export", weights, "--out", tmp_path / "exported")

    with Monitor(tmp_path / "trained") as trained, Monitor(tmp_path / "exported") as exported:
        messages = [Message(kind, text) for kind in ("depression", "anxiety") for text in UNSEEN[kind][:8]]
        assert [a.risks for a in trained.observe_many(messages)] == [a.risks for a in exported.observe_many(messages)]
        assert all(exported.get(kind).risks[kind] > 0.5 for kind in ("depression", "anxiety"))
        assert exported.get("anxiety").contexts["work"] > exported.get("depression").contexts["work"]
    unseen = write_corpus(tmp_path / "fresh.jsonl", DISORDERS, pool=UNSEEN)
    assert json.loads(run_command("evaluate", unseen, "--model", tmp_path / "exported", "--json"))["macro_f1"] > 0.6
    assert "<svg" in (tmp_path / "trained-report.html").read_text("utf-8")


@pytest.mark.parametrize(("alias", "limit"), [("robertuito", 128), ("beto", 512)])
@pytest.mark.parametrize("named", [True, False])
def test_long_text_stays_within_a_teachers_positions(stub_teacher_directories, tmp_path, alias, limit, named):
    teacher = Teacher(
        f"{alias}={stub_teacher_directories[alias]}" if named else str(stub_teacher_directories[alias]), tmp_path
    )
    long = " ".join(CHAT[:100])
    assert {len(window) for window in teacher.split_windows(long)} == {limit}
    first, second = teacher.embed_texts([long, long + " " + SIGNS["ideation"][0]])
    assert np.isfinite(first).all()
    assert (first != second).any()


def test_one_student_of_both_published_teachers_carries_their_licences(stub_teacher_directories, tmp_path):
    recipe = write_file(tmp_path / "both.toml", 'extends = "robertuito-beto"\n' + SMALL_STUDENT)
    teachers = [f"--teacher={alias}={directory}" for alias, directory in stub_teacher_directories.items()]
    data = write_corpus(tmp_path / "data.jsonl", BINARY)
    run_command("distill", data, "--recipe", recipe, *teachers, "--out", tmp_path / "student", "--cache", tmp_path)
    run_command("train", data, "--student", tmp_path / "student", "--out", tmp_path / "first")
    run_command("train", data, "--student", tmp_path / "first", "--out", tmp_path / "second")
    assert len(Student.load(tmp_path / "student").config.teachers) == 2
    assert "non-commercial" in (tmp_path / "second" / "README.md").read_text("utf-8")


@pytest.mark.skipif(
    not os.environ.get("ERISK_EDGE_REAL_TEACHERS"), reason="set ERISK_EDGE_REAL_TEACHERS=1 to download them"
)
def test_the_real_robertuito_and_beto(tmp_path):
    text = write_file(tmp_path / "chat.txt", "\n".join(CHAT + SIGNS["ideation"]))
    run_command("distill", text, "--recipe", "robertuito-beto", "--out", tmp_path / "student", "--cache", tmp_path)
    data = write_corpus(tmp_path / "data.jsonl", BINARY)
    for encoder in ("--teacher=robertuito", "--teacher=beto", f"--student={tmp_path / 'student'}"):
        assert float(run_command("probe", data, encoder, "--cache", tmp_path).split()[1]) > 0.8


def test_an_interrupted_run_resumes_to_the_same_student(stub_teacher_directories, tmp_path, monkeypatch):
    def train_weights(directory):
        return distill_texts(
            CHAT, [str(stub_teacher_directories["beto"])], TINY, 3, tmp_path / directory
        ).network.mix.weight

    def count_epochs(*arguments):
        epochs.append(None)
        if len(epochs) == 3:
            raise KeyboardInterrupt
        return batches(*arguments)

    expected, epochs, batches = train_weights("a"), [], distillation.batch_by_similar_length
    monkeypatch.setattr(distillation, "batch_by_similar_length", count_epochs)
    with pytest.raises(KeyboardInterrupt):
        train_weights("b")
    monkeypatch.setattr(transformers.BertModel, "forward", None)  # every embedding must come from the cache
    assert torch.equal(train_weights("b"), expected)
    assert len(epochs) == 4


def test_an_unknown_teacher_is_a_clear_error(tmp_path):
    with pytest.raises(InputError, match="can't load the teacher"):
        Teacher(str(tmp_path), tmp_path)


@pytest.mark.parametrize(
    ("name", "alias"), [("task1-run2", "robertuito"), ("task2-run0", "beto"), ("task3-grid", "robertuito")]
)
@pytest.mark.parametrize("full", [True, False])
@pytest.mark.usefixtures("cached_teacher_export")
def test_the_published_recipes_run_on_a_teacher_or_a_student(stub_teacher_directories, tmp_path, name, alias, full):
    shorter = "[risks]\nepochs = 2\n" + "[contexts]\nepochs = 2\n" * name.startswith("task2")
    recipe = write_file(tmp_path / "short.toml", f'extends = "paper-{name}"\n{shorter}{SMALL_STUDENT}')
    data = [write_corpus(tmp_path / "task1.jsonl", DISORDERS, 18)]
    if name.startswith("task3"):
        data = [write_corpus(tmp_path / "outside.jsonl", {"ideation": {"label": 1}}, 9), "--negatives", *data]
    encoder = ["--teacher", f"{alias}={stub_teacher_directories[alias]}", *["--full-teacher"] * full]
    run_command("train", *data, "--recipe", recipe, *encoder, "--out", tmp_path / "bundle", "--cache", tmp_path)
    with Monitor(tmp_path / "bundle") as monitor:
        assessment, reading = monitor.observe("ana", " ".join(CHAT[:100])), monitor.manifest.encoder_config
    assert set(assessment.risks) == ({"risk"} if name.startswith("task3") else {"depression", "anxiety"})
    assert len(assessment.contexts) == (7 if name.startswith("task2") else 0)
    assert ("mentalriskes_o" in reading.steps) == (name != "task2-run0")
    assert (reading.feature_size == 48) != full


@pytest.mark.parametrize(
    ("labels", "kind", "metric", "is_acceptable"),
    [
        (BINARY, "binary", "macro_f1", lambda value: value > 0.9),
        (DISORDERS, "multiclass", "macro_f1", lambda value: value > 0.8),
        ({None: {"label": 0.1}, "depression": {"label": 0.8}}, "regression", "rmse", lambda value: value < 0.2),
        (
            {None: {"label": []}, "anxiety": {"label": ["a"]}, "ideation": {"label": ["a", "b"]}},
            "multilabel",
            "macro_f1",
            lambda value: value > 0.8,
        ),
    ],
)
def test_train_on_the_shipped_student_takes_its_labels_from_the_data(tmp_path, labels, kind, metric, is_acceptable):
    run_command("train", write_corpus(tmp_path / "train.jsonl", labels, 120), "--out", tmp_path / "bundle")
    assert json.loads((tmp_path / "bundle" / "manifest.json").read_text())["task"]["kind"] == kind
    unseen = write_corpus(tmp_path / "fresh.jsonl", labels, pool=UNSEEN)
    assert is_acceptable(json.loads(run_command("evaluate", unseen, "--model", tmp_path / "bundle", "--json"))[metric])


def test_the_probe_ranks_a_trained_encoder_above_a_random_one(stub_teacher_directories, tmp_path):
    data = write_corpus(tmp_path / "data.jsonl", DISORDERS)
    shipped = float(run_command("probe", data).split()[1])
    assert shipped > max(
        0.9,
        float(
            run_command("probe", data, "--teacher", stub_teacher_directories["beto"], "--cache", tmp_path).split()[1]
        ),
    )
