import csv
import io
import json
import random
import re

import pytest
from click.testing import CliRunner

from erisk_edge import Monitor
from erisk_edge.cli import main, score_jobs, score_output
from erisk_edge.inference.bundle import Bundle
from erisk_edge.reading import ReadOptions
from erisk_edge.reading.sorting import SortedMessageBuffer
from erisk_edge.results import Alert, Assessment

from .conftest import generate_messages
from .test_chat_exports import EXPORTS, build_telegram_export


def run_score(*arguments, **options):
    return CliRunner().invoke(main, ["score", *map(str, arguments)], catch_exceptions=False, **options)


def format_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_messages_are_scored_in_time_order_and_printed_in_input_order(tmp_path):
    texts = ["hola", "llevo meses sin ganas de nada", "todo me da igual y no salgo de la cama", "jaja"]
    records = [
        {"subject": name, "text": text, "time": index} for index, text in enumerate(texts) for name in ("007", "ana")
    ]
    with Monitor() as monitor:
        expected = [(record, monitor.observe(**record)) for record in records]
    for seed in range(3):
        (tmp_path / "chat.jsonl").write_text(format_json_lines(record for record, _ in expected))
        output = [json.loads(line) for line in run_score(tmp_path / "chat.jsonl", "--json").stdout.splitlines()]
        for actual, (_, expected_assessment) in zip(output, expected, strict=True):
            assert (actual["subject"], actual["messages_seen"]) == (
                expected_assessment.subject,
                expected_assessment.messages_seen,
            )
            assert actual["risks"] == pytest.approx(expected_assessment.risks, abs=1e-5)
        random.Random(seed).shuffle(expected)


def test_the_summary_puts_alerts_first_and_escapes_control_characters():
    records = [{"subject": "\x1b[2Jluis", "text": "buenos días"}, {"subject": "ana", "text": "pienso en suicidarme"}]
    _, first, second, *_ = run_score("-", input=format_json_lines(records)).stdout.splitlines()
    assert first.startswith("ana") and "suicide at line 2" in first
    assert second.startswith("'\\x1b[2Jluis'")


def test_empty_emoji_and_broken_unicode_messages_are_scored():
    result = run_score(
        "-", "--json", input=format_json_lines({"subject": 1, "text": text} for text in ["", "😂", "adiós \ud83d"])
    )
    assert [json.loads(line)["messages_seen"] for line in result.stdout.splitlines()] == [1, 2, 3]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"subject": "a", "text": "secreto"', "line 2: not valid JSON"),
        (b'{"text": "secreto"}', "line 2: the field 'subject'"),
        (b'{"subject": "a", "text": "x", "time": "secreto"}', "line 2: time must be"),
        (b'{"subject": "a", "text": "secreto a\xf1o"}', "UTF-8"),
    ],
)
def test_invalid_line_aborts_without_echoing_text(tmp_path, line, cause):
    (tmp_path / "chat.jsonl").write_bytes(b'{"subject": "a", "text": "hola"}\n' + line)
    result = run_score(tmp_path / "chat.jsonl", "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr
    assert "secreto" not in result.stderr


def test_repeated_id_with_different_text_is_rejected():
    rows = "usuario,mensaje,id_mensaje\nana,hola,1\nluis,hola,1\nana,hola,1\n"
    result = run_score("-", "--json", input=rows)
    assert [json.loads(line)["duplicate"] for line in result.stdout.splitlines()] == [False, False, True]
    assert "1 row with an earlier row's" in result.stderr
    rows += "ana,pienso en suicidarme,1.0\n"
    assert "line 5: the subject and message_id of line 4" in run_score("-", input=rows).stderr
    assert "suicide at line 5" in run_score("-", "--column", "message_id=", input=rows).stdout


def test_reading_options_are_applied_and_names_are_printed():
    rows = "quién;name;opinión;fecha\nA;Begoña;hola;03/04/2025\na;Begoña;adiós;04/03/2025\n".encode("cp1252")
    options = ["--encoding", "cp1252", "--column", "subject=quien", "--column", "text=3", "--subject-case", "ignore"]
    for dates, order in (("day-first", [2, 1]), ("month-first", [1, 2])):
        output = run_score("-", "--json", *options, "--dates", dates, input=rows).stdout
        assert [json.loads(line)["messages_seen"] for line in output.splitlines()] == order
    assert run_score("-", *options, "--dates", "day-first", input=rows).stdout.split("\n")[1].split()[:2] == [
        "a",
        "Begoña",
    ]


@pytest.mark.parametrize("options", [["--encoding", "hex"], ["--column", "texto"], ["--json", "--csv"]])
def test_a_bad_option_is_a_usage_error(options):
    assert run_score("-", *options, input="").exit_code == 2


@pytest.mark.parametrize(("options", "separator"), [([], ","), (["--semicolons"], ";")])
def test_csv_output_stays_text_in_a_spreadsheet(options, separator):
    cells = {
        "=1+1": "'=1+1",
        "@ana": "'@ana",
        "-2+3": "'-2+3",
        'a;"=1,+2': "a;'\"=1,'+2",
        "007": "'007",
        "1234567890123456789": "'1234567890123456789",
        "1-2": "'1-2",
        "mar3": "'mar3",
        "42": "42",
        "José": "José",
    }
    records = [{"subject": name, "text": "pienso en suicidarme", "message_id": name} for name in cells]
    output = run_score("-", "--csv", *options, input=format_json_lines(records)).stdout
    assert output.startswith("\ufeff") and "suicidarme" not in output
    rows = list(csv.DictReader(io.StringIO(output[1:]), delimiter=separator))
    assert [(row["subject"], row["message_id"]) for row in rows] == [(cell, cell) for cell in cells.values()]
    with Monitor() as monitor:
        risk = monitor.observe("ana", records[0]["text"]).risks["suicide"]
    assert rows[1]["suicide"] == f"{risk:.4f}".replace(".", "," if options else ".")
    assert rows[1]["row"] == "2" and "suicide" in rows[1]["alerts"]


@pytest.mark.parametrize("command", ["score", "train", "evaluate"])
def test_every_command_that_reads_files_has_the_options_that_errors_name(command):
    help_text = CliRunner().invoke(main, [command, "--help"]).stdout
    for option in ("--column", "--encoding", "--dates", "--sheet", "--chat", "--no-quotes", "--subject-case"):
        assert option in help_text


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("telegram-rich-message.json", [], {"user7002", "user7003"}),
        ("telegram-quote.json", [], {"user7001"}),
        ("telegram-forward.json", [], {"user7001"}),
        ("telegram-anonymous-admins.json", [], set()),
        ("telegram-old-escapes.json", [], {"user7002"}),
        ("telegram-no-sender.json", [], {"user7001"}),
        ("stray-quotes.csv", ["--no-quotes"], {"bea"}),
        ("forum-subject.csv", ["--column", "subject=nombre"], {"bea"}),
        ("thread.json", [], {"bea"}),
        ("wrapper.json", [], {"ana"}),
        ("replies.json", [], {"bea"}),
    ],
)
def test_exports_alert_only_the_author(name, options, expected):
    assessments = map(json.loads, run_score(EXPORTS / name, "--json", "--no-mentions", *options).stdout.splitlines())
    alerts = [alert for assessment in assessments for alert in assessment["alerts"]]
    assert {alert["subject"] for alert in alerts} == expected
    assert {alert["subject"] for alert in alerts if alert["risk"] == "suicide"} == expected


def test_summary_shows_the_peak_with_its_date_and_link():
    texts = ["hola", "he decidido suicidarme", *["mañana hay partido"] * 60]
    entries = [
        {"id": 10 + index, "text": text, "date_unixtime": 1788300000 + 60 * index} for index, text in enumerate(texts)
    ]
    export = json.dumps(build_telegram_export(*entries))
    scores = [
        json.loads(line)["risks"]["suicide"] for line in run_score("-", "--json", input=export).stdout.splitlines()
    ]
    headings, cells = (re.split(r"\s{2,}", line) for line in run_score("-", input=export).stdout.splitlines()[:2])
    row = dict(zip(headings, cells, strict=True))
    assert row["suicide"] == f"{max(scores):.2f}" != f"{scores[-1]:.2f}"
    assert (row["name"], row["date"], row["link"]) == ("Ana Gil", "2026-09-01 22:01", "https://t.me/c/7001000/11")
    assert row["alerts"].startswith("suicide at record 2")
    assert next(csv.DictReader(io.StringIO(run_score("-", "--csv", input=export).stdout)))["url"].endswith("/10")


def test_summary_orders_by_urgency_and_points_to_the_imminent_message(model, tmp_path):
    cases = [  # subject, alerting risk, score, the message's level, the alert's urgency
        ("none", None, 0.99, "none", None),
        ("routine", "depression", 0.98, "none", "routine"),
        ("passive", "suicide", 0.97, "passive", "acute"),
        ("active", "suicide", 0.6, "active", "acute"),
        ("imminent", "suicide", 0.5, "imminent", "imminent"),
        ("imminent", "suicide", 0.9, "active", "imminent"),
    ]
    (path := tmp_path / "chat.csv").write_text("subject,text\n" + "".join(f"{case[0]},x\n" for case in cases))
    manifest, collector = Bundle.from_directory(model).manifest, score_output.SummaryCollector()
    with SortedMessageBuffer(path, ReadOptions()) as buffer:
        for item, (subject, risk, score, level, urgency) in zip(buffer.iter_sorted(), cases, strict=True):
            alert_level = level if risk == "suicide" else None
            alert = Alert("a", subject, risk, score, 1, [], None, None, urgency=urgency, suicide_level=alert_level)
            risks, contexts = {other.name: score for other in manifest.risks}, dict.fromkeys(manifest.contexts, 0)
            collector(item, Assessment(subject, 1, risks, contexts, [alert] if risk else [], suicide_level=level))
        lines = score_output.format_summary(collector.subjects, manifest, buffer).splitlines()[1:6]
    assert [line.split()[0] for line in lines] == ["imminent", "active", "passive", "routine", "none"]
    assert lines[0].split()[-7:] == ["0.90", "imminent", "imminent", "suicide", "at", "line", "6"]


def test_operator_phrases_alert(tmp_path):
    (tmp_path / "phrases.txt").write_text("código naranja\n", "utf-8")
    output = run_score(
        "-", "--alert-phrases", tmp_path / "phrases.txt", input="user,text\na,hola\nb,Codigo naranja"
    ).stdout
    assert re.match(r"b .* acute +phrase at line 3", output.splitlines()[1])


def test_mentions_are_computed_only_when_printed(monkeypatch):
    content = "user,text\na,mi madre tiene diabetes"
    assert json.loads(run_score("-", "--json", input=content).stdout)["mentions"][0]["text"] == "diabetes"
    monkeypatch.setattr("erisk_edge.inference.mentions.finder.MentionFinder.__init__", None)
    for options in ([], ["--csv"], ["--json", "--no-mentions"]):
        assert run_score("-", *options, input=content).exit_code == 0


@pytest.mark.parametrize(("options", "is_shuffled"), [([], True), (["--csv"], False), (["--json"], True)])
def test_jobs_do_not_change_the_output(model, monkeypatch, options, is_shuffled):
    monkeypatch.setattr(score_jobs, "_BATCH_MESSAGES", 7)  # more batches than may be pending
    records = [
        {"subject": message.subject, "text": message.text, "message_id": message.message_id, "time": index}
        for index, message in enumerate(generate_messages(300, subjects=7))
    ]
    records.append(records[-1])
    if is_shuffled:
        random.Random(0).shuffle(records)
    outputs = []
    for job_count in (1, 2):
        result = run_score("-", "--model", model, "--jobs", job_count, *options, input=format_json_lines(records))
        assert "1 row with an earlier row's" in result.stderr
        outputs.append(re.sub(r'"(id|created|updated)":"[^"]*"', "", result.stdout))  # these differ in every run
    assert outputs[0] == outputs[1] and outputs[0].count("\n") > 7
