import gzip
import json
import random
import re
import shutil
import tarfile
from itertools import starmap

import pytest
from click.testing import CliRunner

from erisk_distill.data import synthetic_corpus
from erisk_edge import Monitor
from erisk_edge.cli import main
from erisk_edge.inference.bundle import SUICIDE_LEVELS

from .test_analyzer_training import write_socialdisner

RECIPE = """
extends = "shipped"
teacher = "{teacher}"
labelled_repeats = 0.1
recombinations = 600
bursts = 200
paragraphs = 200
head_steps = 10
swaps = 50
mention_text = {{ tico19-es = 50 }}
text = [{{ name = "emoji-tweets-es", chat = true }}]
[fine_tuning]
layers = 1
epochs = 1
batch = 256
[student]
epochs = 1
batch = 256
shape = {{ vocabulary = 600, channels = 16, dilations = [1], vector = 16 }}
[mentions]
teacher = "{teacher}"
fine_tuning = {{ layers = 1, epochs = 1, batch = 256 }}
tagger = {{ epochs = 1, batch = 128, shape = {{ rows = 1024, spelling = 8, width = 8, hidden = 8 }} }}
"""
SETS = "boamente-pt boamente-es suicide-comments-es emoji-tweets-es tatoeba-es profner-es sad-en tico19-es"
SETS += " reddit-mental-health-en eval-only-ideation-es validation-only-risk-es validation-only-streams-es"


def build_public_row(index, line):
    labels = {"ideation": int(line.level > 1), "level": SUICIDE_LEVELS[line.level], "concern": line.concern}
    labels |= {"sign": min(line.disorders, default="none"), "row": index, "subject": index % 20}
    return {"text": line.text, "topic": "Work", "stressor": 1, "covid": 0, "subreddit": "anxiety", **labels}


@pytest.fixture
def small_corpus(tmp_path, monkeypatch):
    """The synthetic corpus with every eighth training file."""
    directory = shutil.copytree(synthetic_corpus.CORPUS_DIRECTORY, tmp_path / "corpus")
    for index, path in enumerate(sorted(directory.glob("train/*.txt"))):
        if index % 8:
            path.unlink()
    monkeypatch.setattr(synthetic_corpus, "CORPUS_DIRECTORY", directory)
    synthetic_corpus.read_synthetic_corpus.cache_clear()
    yield
    synthetic_corpus.read_synthetic_corpus.cache_clear()


@pytest.mark.usefixtures("small_corpus")
def test_one_command_rebuilds_a_bundle_and_its_measured_card(stub_teacher_directories, tmp_path, monkeypatch):
    monkeypatch.setattr("erisk_bench.metrics.bootstrap.RESAMPLE_COUNT", 20)
    lines = [line for block in synthetic_corpus.read_synthetic_corpus("train") for line in block.lines]
    for name in SETS.split():
        rows = starmap(build_public_row, enumerate(random.Random(0).sample(lines, 800)))
        (tmp_path / f"{name}.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    chat = random.Random(0).sample(synthetic_corpus.read_health_chat(), 900)
    voices = {synthetic_corpus.hash_text(message.text.strip()): voice for voice, message in chat}
    monkeypatch.setattr("erisk_distill.default_model.voices.read_tweet_voices", lambda: voices)
    annotated = [message for _, message in chat]
    with tarfile.open(tmp_path / "socialdisner.tar.gz", "w:gz") as archive:
        archive.add(
            write_socialdisner(tmp_path / "marked", {"training": annotated[:800], "validation": annotated[800:]}),
            "corpus",
        )
    (tmp_path / "wikidata-diseases-es.txt").write_text("zumbitis aguda\n")
    treebank = "1\tcanto\tcantar\tVERB\t_\tPerson=1\t0\n"
    (tmp_path / "eval-only-ud-es.conllu.gz").write_bytes(gzip.compress(treebank.encode()))
    (tmp_path / "small.toml").write_text(RECIPE.format(teacher=stub_teacher_directories["beto"]))

    options = ["--recipe", tmp_path / "small.toml", "--out", tmp_path / "bundle", "--cache", tmp_path]
    result = CliRunner().invoke(main, list(map(str, ["rebuild", tmp_path, *options])), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    with Monitor(tmp_path / "bundle") as monitor:
        assessment = monitor.observe("ana", "hola")
    assert (list(assessment.risks), len(assessment.contexts)) == (
        ["depression", "anxiety", "suicide", "self_harm", "third_party"],
        7,
    )
    card = (tmp_path / "bundle" / "README.md").read_text("utf-8")
    rows = ("| ROC AUC | 800 | **0.", "| farewell | 54 | **", "| Teacher: plain | 0.", "| Teacher: hybrid | 0.")
    assert all(row in re.sub(" +", " ", card) for row in rows)
    assert assessment.suicide_level in SUICIDE_LEVELS
    assert assessment.voice in ("self", "other", "news")
