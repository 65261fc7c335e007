import copy
import random

import numpy as np
import pytest
import torch

from erisk_distill.data.synthetic_corpus import load_sample_texts
from erisk_distill.exporting import assemble_bundle, export_student
from erisk_distill.models.bursts import BurstShape
from erisk_distill.models.heads import Heads, HeadsConfig, HeadShape
from erisk_edge import BundleError, InputError, Monitor
from erisk_edge.inference.bundle import Risk, Task
from erisk_edge.inference.sessions import Encoder, RecurrentScorer
from erisk_export import bundles
from erisk_export.verification import verify_encoder

CLASSES = HeadShape(["depression", "none", "anxiety"], 12, softmax=True)
LAYOUTS = {
    "linear": ([HeadShape(["risk"], 0)], [], 0, "total"),
    "argmax": ([CLASSES], [HeadShape(["work"], 5), HeadShape(["family"], 7)], 0, "argmax"),
    "total": ([CLASSES], [], 0, "total"),
    "linear beside an LSTM": ([HeadShape(["risk"], 0)], [HeadShape(["work", "family"], 5)], 0, "total"),
    "acute": ([HeadShape(["a", "b"], 6), HeadShape(["c"], 4, acute_feature=16, fade=0.9)], [], 3, "total"),
    "bursts": ([HeadShape(["a", "b"], 6, fade=0.8), HeadShape(["c"], 0, fade=0.9)], [], 3, "total"),
}


def build_random_heads(width, layout):
    torch.manual_seed(1)
    risk_heads, context_heads, signs, rule = LAYOUTS[layout]
    config = HeadsConfig(width, signs, Task("multiclass", "none"), risk_heads, context_heads, rule)
    if layout == "bursts":
        config.burst, config.floors = BurstShape(2, 5, 7), {1: (17, -0.5)}
    heads = Heads(config)
    if heads.burst:
        torch.nn.init.normal_(heads.burst.output.bias)
    for head in heads.members:
        head.scale.uniform_(1, 4)
        head.shift.normal_()
    heads.config.risks = [Risk(name, 0.5, 0.2) for name in heads.risk_names]
    heads.config.contexts = {label: 0.5 for shape in context_heads for label in shape.labels}
    return heads


@pytest.mark.parametrize("layout", LAYOUTS)
def test_500_onnx_steps_match_the_torch_sequence(tiny_student, layout):
    heads = build_random_heads(tiny_student.encoder_config.feature_size, layout)
    bundle = assemble_bundle(export_student(tiny_student), heads, "test")
    features = torch.randn(500, tiny_student.encoder_config.feature_size)
    expected = heads(features[None])[0].numpy()
    assert expected.std(axis=0).min() > 1e-3
    np.testing.assert_allclose(RecurrentScorer(bundle).score_sequence(features.numpy()), expected, atol=1e-5)


def test_features_do_not_depend_on_the_batch(tiny_student):
    encode, texts = Encoder(export_student(tiny_student)), load_sample_texts()
    alone = {text: encode([text])[0] for text in texts}
    for seed in range(5):
        batch = random.Random(seed).choices(texts, k=150)
        np.testing.assert_allclose(encode(batch), [alone[text] for text in batch], atol=2e-6)


def test_an_encoder_that_disagrees_is_refused(tiny_student):
    verify_encoder(export_student(tiny_student), load_sample_texts())
    clipped = copy.copy(tiny_student)
    clipped.config = copy.deepcopy(tiny_student.config)
    clipped.config.ranges["sum0"] = (-0.1, 0.1)
    with pytest.raises(BundleError, match="encoder graph disagrees"):
        verify_encoder(export_student(clipped), load_sample_texts())


def test_a_step_that_disagrees_is_refused(tiny_student, monkeypatch):
    monkeypatch.setattr("erisk_export.step_graph._GATE_ORDER", (1, 0, 3, 2))
    with pytest.raises(BundleError, match="step graph disagrees"):
        assemble_bundle(
            export_student(tiny_student), build_random_heads(tiny_student.encoder_config.feature_size, "total"), "test"
        )


def test_a_folder_of_other_files_is_not_written_over(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match="other than a bundle"):
        bundles.check_destination(tmp_path)


def test_labels_come_from_the_manifest(tiny_bundle):
    with Monitor(tiny_bundle(Task("binary"), ["gambling"], [])) as monitor:
        assessment = monitor.observe("ana", "otra vez la ruleta")
    assert list(assessment.risks) == ["gambling"]
    assert assessment.contexts == {}
