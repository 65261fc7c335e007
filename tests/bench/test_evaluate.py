import json
import subprocess
import sys
from datetime import UTC, datetime
from math import exp
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from erisk_bench.evaluation import evaluate_bundle, evaluate_predictions
from erisk_bench.evaluation.decisions import Decider
from erisk_bench.evaluation.predictions import read_predictions, write_json_lines
from erisk_bench.evaluation.provenance import build_training_record, describe_bundle, write_training_record
from erisk_bench.evaluation.replay import replay_corpus
from erisk_bench.report import write_report
from erisk_distill.data.synthetic_corpus import load_sample_texts
from erisk_edge import Message, Monitor
from erisk_edge.cli import main
from erisk_edge.corpora.types import Corpus, LabelledSubject
from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import Bundle, Task
from erisk_edge.results import Alert, Assessment

DISORDERS = Task("multiclass", "none"), ["none", "anxiety", "depression"]
BINARY = Task("binary"), ["risk"]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def run_evaluate(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def score_predictions(tmp_path):
    """Return the metrics or the error message. Predictions are (subject, round, label[, score[, contexts]])."""

    def compute_metrics(gold, predictions, *options):
        (tmp_path / "gold.txt").write_text(gold)
        records = [
            dict(zip(("subject", "round", "label", "score", "contexts"), item, strict=False)) for item in predictions
        ]
        path = write_lines(tmp_path / "predictions.jsonl", records)
        result = run_evaluate("--gold", tmp_path / "gold.txt", "--predictions", path, "--json", *options)
        return result.output if result.exit_code else json.loads(result.stdout)

    return compute_metrics


def test_every_official_case(score_predictions):
    official = json.loads((Path(__file__).parents[1] / "fixtures/metric-cases.json").read_text())
    variants = {
        "expected": [],
        "expected_if_k_is_shifted_by_one": ["--delay-offset", 1],
        "expected_if_unalarmed_have_none_bit": ["--unalarmed-none"],
    }
    assert official["cases"]
    for case in official["cases"]:
        gold = "Subject,label,contexts\n" + "".join(
            f"{name},{label},{'#'.join(case.get('gold_contexts', {}).get(name, []))}\n"
            for name, label in case["gold"].items()
        )
        contexts = case.get("predicted_contexts")
        predictions = [(name, 1, 0, value) for name, value in case.get("scores", {}).items()] or [
            (name, index + 1, label, None, contexts and contexts[name][index])
            for name, labels in case["predictions"].items()
            for index, label in enumerate(labels)
        ]
        for key in variants.keys() & case.keys():
            actual = score_predictions(gold, predictions[::-1], "--p", case.get("p", "erisk"), *variants[key])
            for name, value in case[key].items():
                expected = None if value is None else pytest.approx(value, rel=1e-9, abs=1e-15)
                assert actual[name] == expected, (case["id"], key, name)


def test_the_first_alarm_is_final_and_the_wrong_disorder_is_still_on_time(score_predictions):
    gold = "Subject,label\na,depression\nb,depression\nc,none\nd,none"
    predictions = [("a", 6, "depression"), ("a", 5, "anxiety"), ("b", 1, "depression"), ("b", 2, "none")]
    actual = score_predictions(gold, [*predictions, ("c", 1, "none"), ("d", 3, "depression")])
    expected = {
        "accuracy": 0.5,
        "macro_f1": (2 / 3 + 0 + 0.5) / 3,
        "erde5": (0.5 + 1 / (1 + exp(4)) + 0.5) / 4,
        "latency_tp": 3,
        "false_alarms_per_100": 25,
        "false_alarms_per_100_negatives": 50,
    }
    assert {name: actual[name] for name in expected} == pytest.approx(expected)
    assert actual["classes"]["none"] == pytest.approx({"precision": 1, "recall": 0.5, "f1": 2 / 3, "support": 2})
    assert actual["classes"]["anxiety"] == {"precision": 0, "recall": 0, "f1": 0, "support": 0}
    assert actual["intervals"]["accuracy"][0] < 0.5 < actual["intervals"]["accuracy"][1]


def test_tasks_without_alarms_take_the_last_round(score_predictions):
    types = score_predictions(
        "Subject,Type\na,betting\nb,trading", [("a", 1, "trading"), ("a", 2, "betting"), ("b", 1, "trading")]
    )
    assert types["accuracy"] == 1
    assert "erde5" not in types
    real = score_predictions("Subject,label\na,0.9\nb,0.1", [("a", 1, 0), ("a", 2, 0.8), ("b", 1, 0.2)])
    assert (real["rmse"], real["pearson"], real["p_at_5"]) == pytest.approx((0.1, 1, 0.2))
    gold = "Subject,control,suffer_in_favour,suffer_against,suffer_other\na,0.1,0.9,0,0"
    shares = score_predictions(gold, [("a", 1, [0.9, 0, 0.4, 0.1])])
    assert (shares["rmse"], shares["rmse_suffer_other"]) == pytest.approx((0.1, 0.4))


def test_each_risk_of_a_multilabel_task_has_its_own_alarm(score_predictions):
    actual = score_predictions("subject,x,y\na,1,1\nb,0,0", [("a", 2, ["x"]), ("a", 3, "y"), ("b", 1, "none")])
    assert (actual["accuracy"], actual["latency_tp"]) == (1, 2)


def test_rankings_at_a_round_and_in_ties(score_predictions):
    truth = "".join(f"s{n:03} {int(n < 10)}\n" for n in range(100))
    early, late = (
        [(f"s{n:03}", round_number, 0, (round_number > 1) * -n) for n in range(100)] for round_number in (1, 50)
    )
    actual = score_predictions(truth, early + late)
    assert (actual["p"], actual["p_at_10_round_50"], actual["ndcg_at_100"]) == (0.0078, 1, pytest.approx(1))
    assert actual["p_at_10_round_1"] < 0.5  # equal scores gain nothing from a gold file that lists positives first
    assert "calibration_error" not in actual


@pytest.mark.parametrize(
    ("predictions", "error"),
    [
        ([("a", 1, "none")], "missing subjects"),
        ([("a", 1, "none"), ("b", 1, "none"), ("c", 1, "none")], "unknown subjects"),
        ([("a", 0, "none")], "line 1: rounds start at 1"),
        ([("a", 1, "none"), ("a", 1, "anxiety"), ("b", 1, "none")], "two predictions for round 1"),
        ([("a", 1, 0)], "among the gold classes"),
        ([("a", 1, "anxeity")], "among the gold classes"),
        ([("a", 1, "none", 0.1), ("b", 1, "none")], "all or none"),
    ],
)
def test_bad_predictions(score_predictions, predictions, error):
    assert error in score_predictions("Subject,label\na,anxiety\nb,none", predictions)


@pytest.fixture(scope="module")
def model(tiny_bundle):
    return Bundle.from_directory(tiny_bundle())


def build_assessment(messages_seen, alerts, work=0.0, **risks):
    now = datetime.now(UTC)
    raised = [Alert("", "a", risk, risks[risk], messages_seen, [], now, now) for risk in alerts]
    return Assessment(
        "a", messages_seen, {"depression": 0, "anxiety": 0, "suicide": 0} | risks, {"work": work, "none": 0}, raised
    )


def test_decisions(model):
    decider = Decider(replace(model.manifest, contexts={"work": 0.5, "none": 0.5}), *DISORDERS)
    no_alarm = decider.predict_round(build_assessment(1, ["suicide"], work=0.9, suicide=0.9))
    assert (no_alarm.label, no_alarm.contexts, no_alarm.score) == ("none", (), 0)
    alarm = decider.predict_round(
        build_assessment(2, ["depression", "anxiety"], work=0.5, depression=0.6, anxiety=0.7), no_alarm
    )
    later = decider.predict_round(build_assessment(3, ["depression"], depression=0.9), alarm)
    assert (later.round, later.label, later.contexts, later.score) == (3, "anxiety", ("work",), 0.9)
    assert decider.predict_round(build_assessment(1, ["anxiety"], anxiety=0.9)).contexts == ("none",)


def test_decisions_without_alarms(model):
    manifest, state = replace(model.manifest, contexts={}), build_assessment(1, [], depression=0.25, anxiety=0.5)
    assert Decider(manifest, Task("multiclass"), ["anxiety", "depression"]).predict_round(state).label == "anxiety"
    assert Decider(manifest, Task("regression"), ["risk"], ["depression"]).predict_round(state).label == 0.25
    shares = Decider(manifest, Task("shares", "none"), DISORDERS[1]).predict_round(state).label
    assert shares == {"none": 0.25, "depression": 0.25, "anxiety": 0.5}


def test_labels_must_match_the_model(model):
    with pytest.raises(InputError, match="--risk"):
        Decider(model.manifest, *BINARY)
    with pytest.raises(InputError, match="--risk gambling"):
        Decider(model.manifest, *BINARY, ["gambling"])
    with pytest.raises(InputError, match="the labels are betting, trading"):
        Decider(model.manifest, Task("multiclass"), ["betting", "trading"])


def make_corpus(task, labels):
    texts, subjects = [text for text in load_sample_texts() if len(text) < 200], []
    for n in range(12):
        name = f"<script>{n}"
        messages = [
            Message(name, f"{texts[(7 * n + index) % len(texts)]} secreto", "same id") for index in range(n + 1)
        ]
        targets = tuple(float(n % max(2, len(labels)) == index) for index in range(len(labels)))
        subjects.append(LabelledSubject(name, messages, targets))
    return Corpus(task, labels, subjects)


def test_replay_steps_every_message_as_the_monitor_does(tiny_bundle):
    directory, corpus = tiny_bundle(quantile=0.6), make_corpus(*BINARY)
    expected = {}
    with Monitor(directory) as monitor:
        for subject in corpus.subjects:
            alarmed = False
            for message in subject.messages:
                now = monitor.observe(subject.id, message.text)
                alarmed |= any(alert.risk == "anxiety" for alert in now.alerts)
                expected[subject.id, now.messages_seen] = alarmed, pytest.approx(now.risks["anxiety"], abs=1e-5)
    assert {
        (item.subject, item.round): (item.label, item.score) for item in replay_corpus(directory, corpus, ["anxiety"])
    } == expected
    assert len(expected) == 78
    assert any(alarmed for alarmed, _ in expected.values())


@pytest.mark.parametrize(
    ("task", "labels", "metric", "charts"),
    [
        (*BINARY, "erde5", 4),
        (*DISORDERS, "erde5", 4),
        (Task("multilabel"), ["x", "y"], "macro_f1", 4),
        (Task("multiclass"), ["x", "y"], "macro_f1", 0),
        (Task("regression"), ["risk"], "rmse", 1),
        (Task("shares", "control"), ["x", "<b>", "control"], "rmse", 1),
    ],
)
def test_every_task_gets_a_report_with_no_text_or_markup_from_the_data(
    tiny_bundle, tmp_path, task, labels, metric, charts
):
    evaluation = evaluate_bundle(tiny_bundle(task, labels), make_corpus(task, labels))
    write_report(evaluation, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert f"<th>{metric}</th><td>{evaluation.metrics[metric]:.3f}" in page
    assert page.count("<svg") == charts
    assert ("&lt;script&gt;3" in page) == (charts == 4)
    assert not any(forbidden in page for forbidden in ("secreto", "<script", "<b>", "http:", "https:"))
    write_json_lines([item for history in evaluation.outcomes.histories for item in history], tmp_path / "p.jsonl")
    reloaded = read_predictions(tmp_path / "p.jsonl", evaluation.corpus)
    assert evaluate_predictions(evaluation.corpus, reloaded).metrics == evaluation.metrics


def test_the_command_replays_a_corpus_with_no_extra_installed(model, tmp_path):
    records = [{"subject": n, "text": "hola", "label": DISORDERS[1][n % 3], "contexts": ["work"]} for n in range(6)]
    data = write_lines(tmp_path / "data.jsonl", records)
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'sklearn', 'matplotlib', 'httpx', 'psutil']));"
        "from erisk_edge.cli import main; main()"
    )
    options = ["evaluate", data, "--model", model.origin, "--report", tmp_path / "report.html"]
    output = subprocess.run(
        [sys.executable, "-c", program, *options], capture_output=True, text=True, check=True
    ).stdout
    assert "6 subjects, multiclass labels, 4 positive" in output
    assert "context_macro_f1" in output
    assert "Confusion matrix" in (tmp_path / "report.html").read_text()
    assert "must end in .html" in run_evaluate(data, "--report", data).output


def write_corpus(path, corpus):
    rows = [
        {"subject": subject.id, "text": message.text, "label": int(subject.targets[0]), "split": "test"}
        for subject in corpus.subjects
        for message in subject.messages
    ]
    return write_lines(path, rows)


def test_a_model_and_its_written_predictions_do_not_differ(tiny_bundle, model, tmp_path):
    data, path = write_corpus(tmp_path / "data.jsonl", make_corpus(*BINARY)), tmp_path / "predictions.jsonl"
    options = [data, "--model", model.origin, "--risk", "anxiety", "--split", "test", "--seed", 7, "--json"]
    result = json.loads(run_evaluate(*options, "--write-predictions", path).stdout)
    assert (result["model"], result["model_id"], result["split"], result["seed"]) == ("tiny-0", model.id, "test", 7)
    assert len(path.read_text().splitlines()) == 78
    assert "exists" in run_evaluate(*options, "--write-predictions", data).output
    assert "must end in .jsonl" in run_evaluate(*options, "--write-predictions", tmp_path / "p.csv").output
    compared = json.loads(run_evaluate(*options, "--compare", path, "--report", tmp_path / "r.html").stdout)
    assert compared["comparison"]["differences"]["erde5"] == {"difference": 0, "interval": [0, 0], "p_value": 1}
    assert all(text in (tmp_path / "r.html").read_text() for text in ("p-value", "support", model.id))
    assert (
        "A is tiny-0 and B is tiny-1" in run_evaluate(*options[:-1], "--compare", tiny_bundle(*BINARY, seed=1)).output
    )


def test_the_paired_bootstrap_detects_a_difference_within_the_separate_intervals(score_predictions, tmp_path):
    gold = "subject,label\n" + "".join(f"s{index},{index % 2}\n" for index in range(200))
    # The baseline repeats the first system's 70 errors and adds 10.
    baseline = [{"subject": f"s{index}", "round": 1, "label": (index + (index < 80)) % 2} for index in range(200)]
    predictions = [(f"s{index}", 1, (index + (index < 70)) % 2) for index in range(200)]
    result = score_predictions(gold, predictions, "--compare", write_lines(tmp_path / "baseline.jsonl", baseline))
    difference = result["comparison"]["differences"]["accuracy"]
    assert result["intervals"]["accuracy"][0] < result["comparison"]["baseline"]["accuracy"] == 0.6
    assert difference["difference"] == pytest.approx(0.05)
    assert difference["interval"] == pytest.approx([0.05 - 1.96 * 0.0154, 0.05 + 1.96 * 0.0154], abs=0.01)
    assert difference["p_value"] < 0.01


def test_training_subjects_are_flagged_without_their_ids_in_the_bundle(tiny_bundle, model, tmp_path):
    directory, corpus = tiny_bundle(*BINARY), make_corpus(*BINARY)
    bundle, long_text = Bundle.from_directory(directory), "una historia larga " * 40
    trained = [*corpus.subjects[:5], LabelledSubject("ana", [Message("ana", long_text)], (1,))]
    write_training_record(build_training_record(bundle, trained), directory)
    assert b"script" not in (directory / "training.json").read_bytes()
    data = write_corpus(tmp_path / "data.jsonl", corpus)
    result = run_evaluate(data, "--model", directory, "--json", "--report", tmp_path / "r.html")
    assert json.loads(result.stdout)["training_overlap"] == 5
    assert "trained on 5 of these 12" in result.stderr and "trained on 5" in (tmp_path / "r.html").read_text()

    def count_overlap(subject, *texts):
        subjects = [LabelledSubject(subject, [Message(subject, text) for text in texts], (1,))]
        return describe_bundle(bundle, Corpus(*BINARY, subjects)).training_overlap

    assert count_overlap("renamed", long_text, "un mensaje posterior") == 1
    assert count_overlap("ana", "otra persona con el mismo id") == 0
    write_training_record(build_training_record(model, trained), directory)  # left by an overwritten bundle
    assert count_overlap("ana", long_text) is None
