import csv
import json
import random
import tarfile

import pytest
from click.testing import CliRunner

from erisk_bench.metrics.spans import compute_span_scores
from erisk_distill.data.synthetic_corpus import read_health_chat
from erisk_edge import BundleError, InputError, Monitor
from erisk_edge.cli import main
from erisk_edge.corpora.socialdisner import AnnotatedText, read_socialdisner, write_extractions
from erisk_edge.inference.bundle import Bundle
from erisk_edge.inference.mentions.lexicon import normalize_term

SMALL_TEACHER = "[fine_tuning]\nepochs = 1\nrate = 1e-3\n"


def run_command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def write_socialdisner(directory, parts):
    for part, texts in parts.items():
        (directory / "texts" / part).mkdir(parents=True)
        for annotated in texts:
            (directory / "texts" / part / f"{annotated.id}.txt").write_bytes(annotated.text.encode())
    (directory / "texts" / "ids_dev_set.txt").write_text("1\n")
    write_extractions([annotated for texts in parts.values() for annotated in texts], directory / "mentions.tsv")
    return directory


@pytest.fixture(scope="module")
def chat():
    """Distinct texts, so that a slice for evaluation contains no training text."""
    distinct = {normalize_term(annotated.text): (voice, annotated) for voice, annotated in read_health_chat()}
    return random.Random(0).sample(list(distinct.values()), 700)


def test_span_scores_follow_the_official_definition():
    # One exact, one that only touches an inclusive end, and one long prediction over two gold mentions.
    gold, predicted = [(0, 4), (10, 14), (20, 24), (26, 30), (50, 55)], [(0, 4), (14, 16), (20, 30), (40, 44)]
    scores = compute_span_scores([(gold, predicted)])
    assert [scores[f"strict_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx([1 / 4, 1 / 5, 2 / 9])
    assert [scores[f"overlap_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx([1, 4 / 5, 8 / 9])


def test_the_layout_reads_the_same_archived_or_with_crlf(tmp_path):
    parts = {
        "training": [AnnotatedText("007", '😷 hola\ntengo "asma" rara', [(14, 24)]), AnnotatedText("8", "nada", [])]
    }
    directory = write_socialdisner(tmp_path / "corpus", parts)
    with tarfile.open(tmp_path / "corpus.tar.gz", "w:gz") as archive:
        archive.add(directory, "corpus")
    assert read_socialdisner(directory) == read_socialdisner(tmp_path / "corpus.tar.gz") == parts
    for file in (directory / "mentions.tsv", directory / "texts/training/007.txt"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert read_socialdisner(directory) == parts


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1\t3\t7\tE\tasma", "not at these offsets"),
        ("2\t0\t1\tE\ta", "no text with this id"),
        ("1\t4\t2\tE\t", "begin"),
        ("1\t00000000009\t2\tE\t", "begin"),
    ],
)
def test_a_gold_row_that_does_not_fit_is_refused(tmp_path, row, cause):
    directory = write_socialdisner(tmp_path, {"training": [AnnotatedText("1", "😷 asma ya", [])]})
    with (directory / "mentions.tsv").open("a") as file:
        file.write(row + "\n")
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read_socialdisner(directory)


def test_mentions_go_from_the_layout_through_a_teacher_to_a_bundle_and_its_tsv(
    chat, tiny_bundle, stub_teacher_directories, tmp_path
):
    texts = [annotated for _, annotated in chat]
    data, base, output_path = (
        write_socialdisner(tmp_path / "data", {"training": texts[:550], "validation": texts[550:]}),
        tiny_bundle(),
        tmp_path / "out",
    )
    recipe, extra, tsv = tmp_path / "small.toml", tmp_path / "extra.jsonl", tmp_path / "found.tsv"
    small_tagger = "[tagger]\nepochs = 8\nrate = 1e-2\nshape = { rows = 4096, spelling = 16, width = 32, hidden = 16 }"
    recipe.write_text(f'extends = "paper-mentions"\n{SMALL_TEACHER}{small_tagger}')
    extra.write_text('{"text": "hola a todos"}\n{"text": ""}\n')
    teacher_options = ["--teacher", stub_teacher_directories["robertuito"], "--unlabelled", extra, "--cache", tmp_path]
    output = run_command("train", data, "--student", base, "--out", output_path, "--recipe", recipe, *teacher_options)
    assert all(f"| {row} " in output for row in ("Lexicon", "Teacher: tagger", "Teacher: hybrid", "Student: tagger"))
    assert Bundle.from_directory(output_path).id == Bundle.from_directory(base).id

    scores = json.loads(run_command("evaluate", data, "--model", output_path, "--write-predictions", tsv, "--json"))
    assert scores["texts"] == 150
    assert scores["strict_f1"] > 0.6
    assert json.loads(run_command("evaluate", data, "--predictions", tsv, "--json")) == scores
    assert tsv.read_text("utf-8").startswith("tweets_id\tbegin\tend\ttype\textraction\n")

    retry = CliRunner().invoke(main, ["train", str(data), "--out", str(output_path)])  # on another base
    assert "holds another model" in retry.output

    (output_path / "tagger.onnx").write_bytes(b"")
    with pytest.raises(BundleError, match=r"tagger\.onnx"):
        Monitor(output_path)


def test_voice_goes_from_the_tasks_tsv_through_both_teachers_to_a_bundle(chat, stub_teacher_directories, tmp_path):
    names = {"self": "Self_reports", "other": "Nonpersonal_reports", "news": "Lit-News_mentions"}
    data, recipe, output_path = tmp_path / "task5.tsv", tmp_path / "small.toml", tmp_path / "out"
    rows, test_data = [(annotated.id, annotated.text, names[voice]) for voice, annotated in chat], tmp_path / "test.tsv"
    for path, part in ((data, rows[:550]), (test_data, rows[550:])):
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="\t").writerows([("tweet_id", "text", "label"), *part])
    recipe.write_text(f'extends = "paper-voice"\n{SMALL_TEACHER}')
    teacher_options = ["--recipe", recipe, "--teacher", stub_teacher_directories["robertuito"], "--cache", tmp_path]
    output = run_command("train", data, "--out", output_path, *teacher_options)
    assert all(row in output for row in ("Teacher: plain", "Teacher: hybrid", "Student: plain", "Student: hybrid"))
    assert (
        json.loads(run_command("evaluate", test_data, "--task", "voice", "--model", output_path, "--json"))["macro_f1"]
        > 0.8
    )
    with Monitor(output_path) as monitor:
        assert monitor.observe("ana", "tengo asma").mentions[0].text == "asma"

    with test_data.open("a") as file:
        file.write("9\tsecreto\tmaybe\n")
    result = CliRunner().invoke(main, ["evaluate", str(test_data), "--task", "voice"])
    assert "the label must be self, other or news" in result.output
    assert "secreto" not in result.output
