"""Each peer matches its library's output, with tiny random transformers as the models."""

import gzip
import json

import numpy as np
import onnx
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from transformers import AutoModel, AutoTokenizer

from erisk_bench.speed.flops import count_flops
from erisk_bench.speed.peers import PEERS, building, pipeline, quantized, static, tfidf
from erisk_bench.speed.peers.linear import HEAD
from erisk_bench.speed.processes import BenchmarkTarget, Worker
from erisk_distill.data.synthetic_corpus import load_sample_texts

TEXTS = [text for text in load_sample_texts() if 0 < len(text) < 200][:40]


def compute_reference_vectors(source):
    tokenizer, model = AutoTokenizer.from_pretrained(source), AutoModel.from_pretrained(source)
    with torch.no_grad():
        return np.array([model(torch.tensor([tokenizer(text)["input_ids"]]))[0][0].mean(dim=0) for text in TEXTS])


def test_padding_and_sorting_do_not_change_the_pipelines_vectors(stub_teacher_directories, tmp_path):
    source = str(stub_teacher_directories["robertuito"])
    pipeline.build_files(source, tmp_path, [])
    assert pipeline.Features(tmp_path)(TEXTS) == pytest.approx(compute_reference_vectors(source), abs=1e-4)


@pytest.mark.parametrize(("alias", "width"), [("beto", 32), ("robertuito", 24)])
def test_the_quantized_peer_is_fused_and_has_the_transformers_vectors_and_flops(
    stub_teacher_directories, tmp_path, alias, width
):
    model, source = AutoModel.from_pretrained(stub_teacher_directories[alias]), str(tmp_path / "source")
    torch.manual_seed(0)
    for parameter in model.encoder.parameters():  # the initial weights are too small to affect the vectors
        parameter.data += 0.15 * torch.randn_like(parameter)
    model.save_pretrained(source)
    AutoTokenizer.from_pretrained(stub_teacher_directories[alias]).save_pretrained(source)
    for module in (quantized, pipeline):
        module.build_files(source, tmp_path, [])
    assert quantized.Features(tmp_path)(TEXTS) == pytest.approx(compute_reference_vectors(source), abs=0.05)
    operators = {node.op_type for node in onnx.load(tmp_path / quantized.GRAPH).graph.node}
    assert {"QAttention", "MatMulInteger"} <= operators and operators.isdisjoint({"MatMul", "Attention"})
    np.savez(tmp_path / HEAD, weights=np.zeros(width), bias=0)
    in_torch = pipeline.Classifier(pipeline.Features(tmp_path), tmp_path).count_flops(TEXTS[:1])
    lstm_and_output = 2 * (4 * 128 * (width + 128) + 128 * 3)
    assert count_flops(lambda: quantized.Features(tmp_path)(TEXTS[:1])) == in_torch - lstm_and_output


def test_tfidf_round_trips_through_its_directory(tmp_path):
    tfidf.build_files("words", tmp_path, TEXTS)
    expected = TfidfVectorizer(strip_accents="unicode", sublinear_tf=True, ngram_range=(1, 2), min_df=2)
    actual = tfidf.Features(tmp_path)(TEXTS).toarray()
    assert actual == pytest.approx(expected.fit_transform(TEXTS).toarray(), abs=1e-6)


def test_static_vectors_are_a_mean_that_ignores_order(stub_teacher_directories, tmp_path):
    static.build_files(str(stub_teacher_directories["beto"]), tmp_path, ["hola mundo"] * 3)
    both, reordered, first, second, empty = static.Features(tmp_path)(["Hola mundo", "mundo hola", "hola", "mundo", ""])
    assert both == pytest.approx(reordered)
    assert both == pytest.approx((first + second) / 2)
    assert np.abs(first - second).max() > 0.01 and not empty.any()


def test_a_peer_is_fitted_measured_and_then_taken_from_the_cache(tmp_path):
    def write_dataset(name, flip=False):
        words = [(a + b, index % 2) for a in "bcdfgh" for index, b in enumerate("aeiouy")]
        rows = [{"text": f"{word} {'triste' if sad else 'fiesta'}", "ideation": sad ^ flip} for word, sad in words]
        (tmp_path / f"{name}.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))

    (
        write_dataset("boamente-pt"),
        write_dataset("suicide-comments-es"),
        write_dataset("eval-only-ideation-es", flip=True),
    )
    peer, directory = PEERS["tfidf-words"], building.get_peer_directory("tfidf-words", tmp_path, tmp_path)
    directory.mkdir(parents=True)
    building.build_peer(peer, directory, tmp_path)
    # The measured set's labels are the opposite, so a head that had seen them could not score 0.
    assert building.load_or_build_peer("tfidf-words", tmp_path, tmp_path, "no-such-python") == (directory, 0)
    assert building.get_peer_directory("tfidf-words", tmp_path, None) != directory
    with Worker(BenchmarkTarget("tfidf-words", directory)) as worker:
        assert len(worker("time_calls", [[(0, "hola")], [(0, "a"), (1, "b")]], 60)[0]) == 2
        assert set(worker("collect_garbage")) == {"sklearn"}
