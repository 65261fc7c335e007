"""Files that could lose a message, merge two people or exhaust memory."""

import gzip
import io
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from erisk_edge import InputError

from .test_chat_exports import EXPORTS, build_zip, list_texts, read_content

STATEMENT = "quiero suicidarme"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("thread.json", [("ana", "hola"), ("bea", STATEMENT)]),
        ("replies.json", [("ana", "hola"), ("bea", STATEMENT)]),
        ("wrapper.json", [("admin", "Grupo de apoyo"), ("ana", STATEMENT)]),
    ],
)
def test_nested_messages_keep_their_own_subjects(name, expected):
    assert list_texts(read_content((EXPORTS / name).read_bytes())[0]) == expected


def test_replies_are_read_at_any_depth_and_copies_are_not():
    def build_record(user, **fields):
        return {"user": user, "text": f"de {user}", **fields}

    thread = {"data": [build_record("bea", answers=[build_record("cris")]), build_record("dani")]}
    record = build_record("ana", thread=thread, reply_to=build_record("eva"), entities=[{"text": "de"}], tags=["a"])
    messages, notes = read_content([record])
    assert list_texts(messages) == [(user, f"de {user}") for user in ("ana", "bea", "cris", "dani")]
    assert "3 nested messages" in notes and "--no-nested" in notes
    assert list_texts(read_content([record], nested=False)[0]) == [("ana", "de ana")]


@pytest.mark.parametrize("replies", [["secreto"], [{"text": "secreto"}], [{"user": {"id": 1}, "text": "secreto"}]])
def test_replies_without_a_valid_subject_are_rejected(replies):
    with pytest.raises(InputError, match=r"record 1.*subject.*--no-nested"):
        read_content([{"user": "ana", "text": "hola", "replies": replies}])


@pytest.mark.parametrize("options", [{"nested": False}, {"columns": {"subject": "subject"}}])
def test_options_give_a_message_array_to_its_records_subject(options):
    record = {"subject": "u1", "messages": [{"author": "Ana", "user": "ana", "text": "hola"}]}
    assert list_texts(read_content(record, **options)[0]) == [("u1", "hola")]


@pytest.mark.parametrize("delimiter", [",", ";", "|", "\t", ", "])
def test_stray_quotation_marks_do_not_merge_rows(delimiter):
    content = (EXPORTS / "stray-quotes.csv").read_text("utf-8").replace(",", delimiter)
    with pytest.raises(InputError, match=r"line 2: .*--no-quotes"):
        read_content(content)
    assert ("bea", STATEMENT) in list_texts(read_content(content, quotes=False)[0])


@pytest.mark.parametrize("template", ["user,text\nana,{}", "text,user\n{},ana", "user,text,notes\nana,{},x"])
@pytest.mark.parametrize("text", ["hola\nbueno, adiós", "hola,\nqué tal,\nadiós", "sí, claro\n\nno, gracias"])
def test_multiline_prose_is_one_message(template, text):
    assert list_texts(read_content(template.format(f'"{text}"'))[0]) == [("ana", text)]


def test_topic_column_named_subject_is_rejected():
    content = (EXPORTS / "forum-subject.csv").read_bytes()
    with pytest.raises(InputError, match="--column subject=nombre or --column subject=subject"):
        read_content(content)
    assert list_texts(read_content(content, columns={"subject": "nombre"})[0]) == [
        ("ana", "buenas"),
        ("bea", STATEMENT),
    ]
    assert {message.subject for message in read_content(content, columns={"subject": "subject"})[0]} == {"Hola"}


@pytest.mark.parametrize("rows", ["Hola,ana,a\nHola,bea,b", "Necesito ayuda,ana,a", "tema1,ana,a\ntema1,bea,b"])
def test_topics_are_detected_in_any_column_order(rows):
    with pytest.raises(InputError, match="may hold a topic"):
        read_content(f"subject,name,text\n{rows}")


@pytest.mark.parametrize(
    "content", ["name,subject,text\nAna,u1,a\nAna,u2,b", "subject,name,text\nluna,Ana,a\nsol,Bea,b"]
)
def test_ids_beside_names_are_not_topics(content):
    assert len({message.subject for message in read_content(content)[0]}) == 2


def save_workbook(workbook):
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()


def build_ods(rows):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    header = f"<table:table-row>{build_ods_cell('user')}{build_ods_cell('text')}</table:table-row>"
    table = f'<table:table table:name="a">{header}{rows}</table:table>'
    body = f"<office:body><office:spreadsheet>{table}</office:spreadsheet></office:body>"
    return build_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {namespaces}>{body}</office:document-content>",
        }
    )


def build_ods_cell(text, attributes='office:value-type="string"'):
    return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"


def test_numbers_keep_their_displayed_padding():
    workbook = openpyxl.Workbook()
    workbook.active.append(["otra hoja"])
    sheet = workbook.create_sheet("chat")
    sheet["B2"], sheet["C2"] = "usuario", "mensaje"
    displayed = {"000": "007", "General": "7", "00000": "00007", '"U-"00': "U-07", "00\\-00": "00-07", "0.00": "7"}
    for row, number_format in enumerate(displayed, 3):
        sheet.cell(row, 2, 7).number_format = number_format
        sheet.cell(row, 3, "hola")
    sheet.cell(9, 2, 1234).number_format, sheet["C9"] = "000", "hola"
    assert [message.subject for message in read_content(save_workbook(workbook))[0]] == [*displayed.values(), "1234"]

    cells = [build_ods_cell(text, 'office:value-type="float" office:value="7"') for text in ("007", "7")]
    rows = "".join(f"<table:table-row>{cell}{build_ods_cell('hola')}</table:table-row>" for cell in cells)
    assert [message.subject for message in read_content(build_ods(rows))[0]] == ["007", "7"]


def build_stray_cell_workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["usuario", "mensaje"])
    workbook.active.append(["ana", "hola"])
    workbook.active.cell(1_000_000, 80, "x")
    return save_workbook(workbook)


def build_stray_cell_ods():
    gap = '<table:table-row table:number-rows-repeated="1000000"><table:table-cell/></table:table-row>'
    cells = f'<table:table-cell table:number-columns-repeated="80"/>{build_ods_cell("x")}'
    return build_ods(f"{gap}<table:table-row>{cells}</table:table-row>")


def build_shared_string_workbook():
    rows = "".join(f'<row r="{row}"><c r="A{row}" t="s"><v>0</v></c></row>' for row in range(1, 5000))
    with zipfile.ZipFile(io.BytesIO(save_workbook(openpyxl.Workbook()))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["xl/sharedStrings.xml"] = f"<sst><si><t>{'a' * 400_000}</t></si></sst>"
    members["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    return build_zip(members)


def build_gzip_bomb(start, repeated):
    """Return about 2 GiB as concatenated gzip members."""
    return gzip.compress(start) + gzip.compress(repeated * (2**22 // len(repeated))) * 512


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")
def test_small_files_that_expand_are_rejected_within_1_gb(tmp_path):
    cases = {
        "stray.xlsx": (build_stray_cell_workbook(), "row 1,000,000 and column 80"),
        "stray.ods": (build_stray_cell_ods(), "spans too many cells"),
        "shared.xlsx": (build_shared_string_workbook(), "the text of"),
        "text.jsonl.gz": (build_gzip_bomb(b'{"subject": "a", "text": "', b"a"), "exceeds the limit"),
        "array.jsonl.gz": (build_gzip_bomb(b'{"subject": "a", "text": "b", "c": [', b"0,"), "exceeds the limit"),
        "blank.jsonl.gz": (build_gzip_bomb(b'{"subject": "a", "text": "b"}\n', b" "), "100 times its size"),
        "chat.zip": (build_zip({"_chat.txt": b"\n" * 2**27}), "100 times its size"),
    }
    for name, (content, _) in cases.items():
        (tmp_path / name).write_bytes(content)
    script = """
import resource, sys
from pathlib import Path
from erisk_edge import InputError
from erisk_edge.corpora import read_corpus
from erisk_edge.reading import read_messages
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
for name in sys.argv[1:]:
    for read in (read_messages, read_corpus)[: 1 + name.endswith("gz")]:
        try:
            list(read(Path(name)))
        except InputError as error:
            print(name, error)
"""
    result = subprocess.run([sys.executable, "-c", script, *cases], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    errors = result.stdout.splitlines()
    assert len(errors) == len(cases) + 3
    for name, (_, cause) in cases.items():
        assert any(error.startswith(name) and cause in error for error in errors), name
