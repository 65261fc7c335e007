"""`train --thresholds-only` and `evaluate`, on a bundle with the shipped model's risks and suicide levels."""

import json

import pytest
from click.testing import CliRunner

from erisk_distill.data.synthetic_corpus import load_sample_texts
from erisk_edge import Message, Monitor
from erisk_edge.cli import main
from erisk_edge.inference.bundle import Bundle

RISKS = ("depression", "anxiety", "suicide", "self_harm", "third_party")


@pytest.fixture(scope="module")
def model(tiny_bundle):
    """Its thresholds are so low that every message alerts."""
    return tiny_bundle(labels=RISKS, quantile=0, levels=True)


def write_corpus(directory, groups):
    records = (
        {"subject": f"{index}-{number}", "text": text, "label": label, "contexts": ["work"] * (label != "none")}
        for index, (label, text) in enumerate(groups)
        for number in range(5)
    )
    (directory / "corpus.jsonl").write_text("\n".join(map(json.dumps, records)))
    return directory / "corpus.jsonl"


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("risk", ["depression", "self_harm"])
def test_thresholds_follow_the_labels_and_acute_ones_never_rise(model, tmp_path, risk):
    texts = [text for text in load_sample_texts() if 0 < len(text) < 200]
    with Monitor(model) as monitor:
        assessments = monitor.observe_many(Message(index, text) for index, text in enumerate(texts))
    ranked = sorted(zip((assessment.risks[risk] for assessment in assessments), texts, strict=True))
    (low_score, low_text), (high_score, high_text) = ranked[len(ranked) // 2], ranked[-1]
    data = write_corpus(tmp_path, [(risk, high_text), ("none", low_text)])
    result = run_command("train", data, "--student", model, "--thresholds-only", "--out", tmp_path / "fitted")
    assert result.exit_code == 0, result.output
    before, after = Bundle.from_directory(model), Bundle.from_directory(tmp_path / "fitted")
    assert (after.id, after.manifest.suicide_levels) == (before.id, before.manifest.suicide_levels)
    for old, new in zip(before.manifest.risks, after.manifest.risks, strict=True):
        assert new.acute == old.acute
        if old.name == risk == "depression":
            assert old.threshold < low_score < new.threshold <= high_score
        else:
            assert (new.threshold, new.min_messages) == (old.threshold, old.min_messages)


def test_labels_that_the_model_lacks_are_refused(model, tmp_path):
    data = write_corpus(tmp_path, [("gambling", "otra apuesta"), ("none", "hola")])
    result = run_command("train", data, "--student", model, "--thresholds-only", "--out", tmp_path / "fitted")
    assert ", ".join(RISKS) in result.output
    assert not (tmp_path / "fitted").exists()


@pytest.mark.parametrize("options", [[], ["--positive", "depression,anxiety", "--risk", "suicide"]])
def test_evaluate_reads_the_2024_tasks(model, tmp_path, monkeypatch, options):
    monkeypatch.setattr("erisk_bench.metrics.bootstrap.RESAMPLE_COUNT", 20)
    data = write_corpus(tmp_path, zip(["depression", "anxiety", "none"], load_sample_texts(), strict=False))
    result = json.loads(run_command("evaluate", data, "--model", model, "--json", *options).stdout)
    assert result["recall"] == 1
    assert result["classes"]["context work"]["support"] == 10
    assert result["classes"].keys().isdisjoint(RISKS[2:])
