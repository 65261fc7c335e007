import csv
import gzip
import io
import json
import random
import tempfile
import tracemalloc
from datetime import UTC, date, datetime, time

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from erisk_edge import InputError
from erisk_edge.reading import ReadOptions, progress, read_messages, read_rows, read_texts, spool, tables
from erisk_edge.reading.formats import json_stream
from erisk_edge.reading.sorting import SortedMessageBuffer

deterministic_settings = settings(max_examples=80, derandomize=True, deadline=None)
EXPECTED = [
    ("007", "NA", datetime(2025, 3, 4, 9, 5, tzinfo=UTC)),
    ("José", "año, sí", datetime(2025, 3, 14, 21, 40, tzinfo=UTC)),
]
ROWS = '007,NA,2025-03-04 09:05\nJosé,"año, sí",2025-03-14 21:40\n'
RECORDS = [{"subject": subject, "text": text, "time": timestamp.isoformat()} for subject, text, timestamp in EXPECTED]


def build_workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


@pytest.fixture(scope="module")
def save_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")

    def write_file(content, name="chat"):
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
        (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return directory / name

    return write_file


@pytest.fixture(scope="module")
def read_tuples(save_file):
    def read_content(content, name="chat", **options):
        messages_read = read_messages(save_file(content, name), ReadOptions(**options))
        return [(message.subject, message.text, message.time) for message in messages_read]

    return read_content


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffsep=;\r\nUSUARIO;Mensaje ;Fecha\r\n\r\n007;NA;04/03/2025 9:05\r\n;;\r\nJosé;año, sí;14/03/2025 21:40",
        f'Exportación "marzo\nUsuario,admin\n\nNick,Texto,Fecha y hora (UTC)\n{ROWS}Total,,2\n',
        f"user_id,message,createdAt\n{ROWS}".replace("\n", "\r").replace("é", "e\u0301"),
        "subject,text,time\n" + ROWS.replace("\n", "\n\ufeffsubject,text,time\n"),
        "subject,text,time\n" + ROWS.replace("\n", ",\n"),
        f"subject,text,time,\n{ROWS}",
        ',subject, text, time\n0, 007 , NA, 3/4/25 9:05 AM\n1, José, "año, sí", 3/14/25 9:40 PM',
        "fecha\thora\tautor\tcontenido\n4 mar 2025\t9:05\t007\tNA\n14 mar 2025\t9:40 p. m.\tJosé\taño, sí",
        RECORDS,
        {"exported": 1, "data": RECORDS},
        "\r\n\r\n".join(map(json.dumps, RECORDS)),
        "".join(json.dumps(record, indent=2) for record in RECORDS),
        [
            {"Usuario": record["subject"], "messages": [{"Mensaje": record["text"], "fecha": record["time"]}]}
            for record in RECORDS
        ],
        build_workbook(
            notas=[["Exportado ayer"]],
            vacía=[],
            chat=[
                ["Marzo"],
                [],
                [None, "Usuario", "Mensaje", "Fecha", "Hora"],
                [None, "007", "NA", date(2025, 3, 4), time(9, 5)],
                [],
                [None, "José", "año, sí", datetime(2025, 3, 14, 21, 40)],
            ],
        ),
    ],
    ids=lambda content: "",
)
def test_format_variants_parse_to_the_same_messages(read_tuples, content):
    assert read_tuples(content) == EXPECTED


def test_gzip_is_decompressed(read_tuples):
    assert read_tuples(gzip.compress(f"subject,text,time\n{ROWS}".encode()), "chat.csv.gz") == EXPECTED


@pytest.mark.parametrize(
    "spelling",
    [
        "2025-03-14T22:40:00+01:00",
        "2025/03/14 21:40:00",
        "14.03.2025 21:40",
        "14-3-25, 9:40\u202fp.\xa0m.",
        "14/03/2025 22:40 GMT+1",
        "2025-03-14 22:40:00 CET",
        "viernes, 14 de marzo de 2025 a las 21:40 h",
        "14-mar-25 21:40",
        "March 14, 2025 9:40 PM",
        "Fri Mar 14 21:40:00 +0000 2025",
        "20250314214000",
        "1741988400",
        "1741988400000",
        "45730,90277778",
    ],
)
def test_timestamp_formats_parse_to_the_same_time(read_tuples, spelling):
    assert read_tuples(f"subject;text;time\na;b;{spelling}") == [("a", "b", EXPECTED[1][2])]


@pytest.mark.parametrize("spelling", ["marzo 2025", "4 marzo", "31/02/2025", "14/03/2025 10.30", "14/3/25 9:00 CST"])
def test_partial_or_ambiguous_timestamp_is_rejected(read_tuples, spelling):
    with pytest.raises(InputError, match=r"line 2: time must be.*--column time="):
        read_tuples(f"subject;text;time\na;b;{spelling}")


SHEETS = build_workbook(enero=[["usuario", "mensaje"], ["a", "secreto"]], febrero=[["nick", "texto"], ["b", "secreto"]])
SINGLE_MESSAGE = [("a", "secreto", None)]


@pytest.mark.parametrize(
    ("content", "error", "options", "expected"),
    [
        (
            "subject,text,time\na,secreto,03/04/2025",
            "line 2: 03/04/2025 .*--dates day-first",
            {"dates": "day-first"},
            [("a", "secreto", datetime(2025, 4, 3, tzinfo=UTC))],
        ),
        (
            "subject,text,time\na,secreto,45000\na,secreto,9",
            "line 3: .*--dates seconds",
            {"dates": "seconds"},
            [("a", "secreto", datetime.fromtimestamp(seconds, UTC)) for seconds in (45000, 9)],
        ),
        (
            ("subject,text\n" + "a,secreto\n" * 3000 + "a,secreto año").encode("cp1252"),
            "line 3002: not UTF-8.*--encoding",
            {"encodings": {"": "cp1252"}},
            [*SINGLE_MESSAGE * 3000, ("a", "secreto año", None)],
        ),
        (
            "subject\ttext\na\tsecreto".encode("utf-16"),
            "line 1: .*--encoding",
            {"encodings": {"chat": "utf-16"}},
            SINGLE_MESSAGE,
        ),
        (
            "nick,texto,mensaje\na,x,secreto",
            "line 1: 'texto' .*--column text=",
            {"columns": {"text": "Mensaje"}},
            SINGLE_MESSAGE,
        ),
        ("nick,text,text\na,x,secreto", "line 1: .*text=NUMBER", {"columns": {"text": "3"}}, SINGLE_MESSAGE),
        ("nick,opinión\na,secreto", "line 1: .*--column text=", {"columns": {"text": "opinion"}}, SINGLE_MESSAGE),
        ("secreto;a", "line 1: .*subject=NUMBER", {"columns": {"subject": "2", "text": "1"}}, SINGLE_MESSAGE),
        (
            "nick,text,hora\na,secreto,9:05",
            "line 2: .*no date.*--column time=",
            {"columns": {"time": ""}},
            SINGLE_MESSAGE,
        ),
        (
            "nick,text,fecha alta\na,secreto,x",
            "line 1: .*--column time=fecha_alta",
            {"columns": {"time": ""}},
            SINGLE_MESSAGE,
        ),
        (SHEETS, "--sheet.*'enero', 'febrero'", {"sheets": ["Enero"]}, SINGLE_MESSAGE),
        (SHEETS, "--sheet", {"sheets": ["enero", "febrero"]}, [*SINGLE_MESSAGE, ("b", "secreto", None)]),
        (
            'nick\ttext\na\t"secreto\nb\tfin"',
            "line 2: .*--no-quotes",
            {"quotes": False},
            [("a", '"secreto', None), ("b", 'fin"', None)],
        ),
        ('nick\ttext\na\t"secreto\nb\tfin"', "--quotes", {"quotes": True}, [("a", "secreto\nb\tfin", None)]),
        ("nick,text\na,secreto\nA,secreto", "line 3: .*--subject-case", {"subject_case": "ignore"}, SINGLE_MESSAGE * 2),
        (
            "nick,text\na,secreto\nA,x",
            "--subject-case keep",
            {"subject_case": "keep"},
            [*SINGLE_MESSAGE, ("A", "x", None)],
        ),
    ],
    ids=lambda value: "",
)
def test_ambiguity_error_names_location_and_option(read_tuples, content, error, options, expected):
    with pytest.raises(InputError, match=f"chat.*{error}") as raised:
        read_tuples(content)
    assert "secreto" not in str(raised.value)
    assert read_tuples(content, **options) == expected


@pytest.mark.parametrize(
    ("content", "error", "options"),
    [
        ("nick,text,time\na,secreto,14/03/2025\na,x,03/14/2025", "line 3: this date has the month first", {}),
        ("nick,text,time\na,secreto,14/03/2025", "line 2: this date has the day first", {"dates": "month-first"}),
        ("nick,text,\na,secreto, y más", "line 2: the cell after the text", {}),
        ("nick,text\na,hola\na,secreto,\n", "line 3: 3 fields", {}),
        ("nick,text\n1.23457E+18,secreto", "line 2: a spreadsheet has converted", {}),
        (
            build_workbook(a=[[], ["nick", "text"], [1234567890123456789, "secreto"]]),
            "'a', row 3: a spreadsheet has",
            {},
        ),
        (build_workbook(a=[["nick", "text"], ["#N/A", "secreto"]]), "row 2: a spreadsheet has", {}),
        ("nick,text\na,secreto", "no column 'cuando'", {"columns": {"time": "cuando"}}),
        (SHEETS, "no sheet 'marzo'", {"sheets": ["marzo"]}),
        (SHEETS[:-40], "damaged", {}),
        (json.dumps(RECORDS, indent=1)[:-2], "line 11: not valid JSON: the file is truncated", {}),
        ('{"subject": "a", "text": ["secreto"]}', "line 1: text must be a string", {}),
        ("[" * 100_000, "nested too deeply", {}),
        ("<!DOCTYPE html><p>secreto", "export a Telegram chat as JSON", {}),
        ("nick,text\na," + "secreto " * 600_000, "line 2: longer than", {}),
        (" \n", "is empty", {}),
    ],
    ids=lambda value: "",
)
def test_invalid_input_is_rejected(read_tuples, content, error, options):
    with pytest.raises(InputError, match=error) as raised:
        read_tuples(content, **options)
    assert "secreto" not in str(raised.value)


def test_skipped_rows_are_reported(read_tuples):
    notes = []
    rows = [["Título"], ["nick", "text"], ["Total", "total"], ["nick", "text"], ["a", "#NAME?"], ["Total", None, 2]]
    messages_read = read_tuples(build_workbook(chat=rows, notas=[["x"]]), notify=notes.append)
    assert messages_read == [("Total", "total", None), ("a", "#NAME?", None)]
    for note, part in zip(notes, ["1 row above", "repeats the header", "totals", "'notas'", "row 5: "], strict=True):
        assert part in note


def build_telegram_chat(name="Apoyo", number=1):
    def build_entry(id, text, **extra_fields):
        sent = {"date": "2025-03-04T10:05:00", "date_unixtime": "1741079100"}
        return {"id": id, "type": "message", **sent, "from": "Ana", "from_id": "user7", "text": text, **extra_fields}

    messages = [
        {"id": 1, "type": "service", "date": "2025-03-04T10:00:00", "actor_id": "user7", "text": ""},
        build_entry(2, ["no ", {"type": "bold", "text": "puedo"}, " más"]),
        build_entry(3, "", photo="photos/1.jpg"),
        build_entry(4, "mi perro", photo="photos/2.jpg", from_id="user8"),
    ]
    return {"name": name, "type": "private_supergroup", "id": number, "messages": messages}


def test_telegram_export_is_parsed(read_tuples, save_file):
    chat, notes = build_telegram_chat(), []
    expected = [("user7", "no puedo más", EXPECTED[0][2]), ("user8", "mi perro", EXPECTED[0][2])]
    for content in (chat, json.dumps(chat), dict(reversed(chat.items())), chat["messages"]):
        assert read_tuples(content, notify=notes.append) == expected
        assert notes.pop().endswith("skipped 1 service message and 1 media-only message")
    assert {subject for subject, _, _ in read_tuples(chat, columns={"subject": "name"})} == {"Ana"}

    account = {"about": "", "chats": {"list": [chat, build_telegram_chat("Mamá", 2)]}}
    with pytest.raises(InputError, match=r"--chat.*'Apoyo', 'Mamá'"):
        read_tuples(account)
    assert read_tuples(account, sheets=["apoyo"]) == expected
    both = read_messages(save_file(account), ReadOptions(sheets=["Apoyo", "Mamá"]))
    assert [message.message_id for message in both] == ["1/2", "1/4", "2/2", "2/4"]


def test_read_rows_needs_no_subject_column(save_file):
    path = save_file("ID\tTweet\tEtiqueta\tMore Notes\n007\t tengo asma\tself\tNA\n")
    (row,) = read_rows(path, ["text", "label"])
    assert row.fields == {"id": "007", "text": " tengo asma", "label": "self", "more_notes": "NA"}
    assert row.location == f"{path}, line 2"
    assert list(read_texts(path)) == [" tengo asma"]


texts = st.lists(st.text("añ😭,;|\t\"'\\ \n\r\u2028#=0{[", max_size=10), min_size=1, max_size=5)


@deterministic_settings
@given(texts, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.booleans())
def test_text_round_trips_through_delimited_file(read_tuples, texts, separator, quoting, titled):
    content, texts = io.StringIO(), [*texts, "fin"]
    rows = [*[["Chat de marzo"], []] * titled, ["Usuario", "Mensaje"], [], *(["007", text] for text in texts)]
    csv.writer(content, delimiter=separator, quoting=quoting).writerows(rows)
    assert read_tuples(content.getvalue().encode("utf-8-sig"), quotes=True) == [("007", text, None) for text in texts]


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('a"\\ñ😭\n]}', max_size=40),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=2), inner, max_size=3),
    max_leaves=8,
)


@deterministic_settings
@given(st.lists(values, min_size=1, max_size=8), st.integers(3, 50), st.sampled_from([None, 1]), st.booleans())
def test_json_parsing_is_independent_of_chunk_size(save_file, values, chunk, indent, as_array):
    records = [{"value": value} for value in values]
    parts = [records] if as_array else records
    path = save_file("\n".join(json.dumps(part, indent=indent) for part in parts), "chat.json")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "MAX_LINE_LENGTH", chunk)
        patch.setattr(json_stream, "CHUNK_SIZE", chunk)
        assert [row.fields for row in read_rows(path)] == records


@deterministic_settings
@given(st.lists(st.dates(date(1970, 1, 1), date(2069, 1, 1)), min_size=1, max_size=4), st.booleans(), st.booleans())
def test_dates_are_parsed_correctly_or_rejected(read_tuples, days, day_first, short_year):
    pattern = ("%d/%m/" if day_first else "%m/%d/") + ("%y" if short_year else "%Y")
    content = "nick,text,date\n" + "".join(f"a,b,{day:{pattern}}\n" for day in days)
    options = {}
    if all(day.day <= 12 for day in days) and any(day.day != day.month for day in days):
        with pytest.raises(InputError, match="--dates"):
            read_tuples(content)
        options = {"dates": "day-first" if day_first else "month-first"}
    assert [timestamp.date() for _, _, timestamp in read_tuples(content, **options)] == days


def test_corrupt_file_errors_contain_no_message_text(read_tuples):
    rng, refused = random.Random(0), 0
    lines = "\n".join(map(json.dumps, RECORDS))
    for sample in (f"nick,text,time\n{ROWS}", lines, json.dumps(RECORDS), json.dumps(build_telegram_chat(), indent=1)):
        for _ in range(150):
            content = bytearray(sample.replace("NA", "secreto").replace("mi perro", "secreto").encode())
            index = rng.randrange(len(content))
            content[index : index + rng.randrange(9)] = rng.choice(
                [b"", b'"', b",", b"\n", b"{", b"[]", b"9999", b"\xff"]
            )
            try:
                read_tuples(bytes(content))
            except InputError as error:
                assert "secreto" not in str(error)
                refused += 1
    assert 100 < refused < 600


@pytest.fixture
def small_spool(monkeypatch):
    for name, value in {"MEMORY_BYTES": 200, "RUN_BYTES": 20_000, "BLOCK_BYTES": 2000, "FAN_IN": 4}.items():
        monkeypatch.setattr(spool, name, value)


@pytest.mark.parametrize("sort", [False, True])
def test_spool_preserves_order_and_encrypts_its_file(small_spool, monkeypatch, tmp_path, sort):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    rng = random.Random(0)
    items = [(rng.randrange(500), f"secreto {index} \ud83d") for index in range(3000)]
    with spool.Spool(sort) as buffer:
        for item in items:
            buffer.add(item, 100)
        assert list(buffer) == (sorted(items) if sort else items)
        buffer._file.seek(0)
        on_disk = buffer._file.read()
        assert len(on_disk) > 30_000 and b"secreto" not in on_disk
        assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("as_array", [False, True])
def test_sorting_uses_bounded_memory(small_spool, save_file, as_array):
    def measure_peak_memory(count):
        records = [
            {"subject": index % 7, "text": "x" * 200, "message_id": index, "time": -index} for index in range(count)
        ]
        path = save_file(records if as_array else "\n".join(map(json.dumps, records)))
        tracemalloc.start()
        with SortedMessageBuffer(path, ReadOptions()) as buffer:
            lines = buffer.restore_file_order(
                (item.file_index, b"%d" % item.file_index) for item in buffer.iter_sorted()
            )
            assert all(int(line) == index for index, line in enumerate(lines))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(500)  # imports
    assert (
        measure_peak_memory(3000) - measure_peak_memory(1000) < 2000 * 100
    )  # holding them would take over 400 bytes each


def test_progress_bar_appears_only_after_delay(monkeypatch, capsys):
    assert list(progress.show_progress(range(5), "reading", "row")) == [0, 1, 2, 3, 4]
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "DELAY_SECONDS", -1)
    assert list(progress.show_progress(range(5), "reading", "row", 5)) == [0, 1, 2, 3, 4]
    assert "1/5" in capsys.readouterr().err
