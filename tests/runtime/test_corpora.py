import gzip
import json
import shutil
import zipfile

import pytest

from erisk_edge.corpora import read_corpus, read_gold
from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import Task
from erisk_edge.reading import ReadOptions, sources

FLAGS = "addiction,emergency,family,work,social,other,none"


def write_tree(root, tree):
    for name, content in tree.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def write_table(tmp_path, content, name="table.csv"):
    return write_tree(tmp_path, {name: content}) / name


def build_record(text, day=1, **extra_fields):
    return {"id_message": 40000000001, "message": text, "date": f"2021-03-{day:02} 08:15:00", **extra_fields}


def summarize_corpus(corpus):
    return {
        subject.id: ([message.text for message in subject.messages], subject.targets) for subject in corpus.subjects
    }


@pytest.fixture(params=["directory", "zip"])
def archive(request, tmp_path):
    rounds = {
        f"test/data/round_{n}.json": [build_record(f"r{n}", 20 - n, nick="subject1", round=n)] for n in range(1, 12)
    }
    rounds["test/data/round_1.json"].append(build_record("solo", nick="subject2", round=1))
    tree = {
        "train/data/subject1.json": [
            build_record("después", 2),
            build_record("antes"),
            build_record(float("nan"), 3),
            build_record(15, 3),
        ],
        "train/gold/gold_a.txt": "Subject,label\nsubject1,1\n",
        "train/gold/gold_b.txt": "Subject,label\nsubject1,0.7\n",
        "trial/data/User9.json": [build_record("hola")],
        "trial/data/._User9.json": b"\0\5",
        "trial/gold/gold_a.txt": "Subject,label\nUser9,0\n",
        "test/gold/gold_a.txt": "Subject,label\nsubject2,1\nsubject1,0\n",
        **rounds,
    }
    directory = write_tree(tmp_path / "mentalriskes2023_task1", tree)
    return (
        directory if request.param == "directory" else shutil.make_archive(directory, "zip", tmp_path, directory.name)
    )


def test_subject_files_are_sorted_by_time_and_keep_non_string_messages(archive):
    corpus = read_corpus(archive, "gold_a.txt", split=["train"])
    assert (corpus.task, corpus.labels) == (Task("binary"), ["risk"])
    assert summarize_corpus(corpus) == {"subject1": (["antes", "después", "", "15"], (1,))}
    assert read_corpus(archive, "gold_b.txt", split=["train"]).task == Task("regression")


def test_round_files_are_sorted_by_number_and_use_the_nearest_gold_file(archive):
    expected = {"subject1": ([f"r{n}" for n in range(1, 12)], (0,)), "subject2": (["solo"], (1,))}
    assert summarize_corpus(read_corpus(archive, split=["test"])) == expected


def test_splits_and_gold_files_must_be_unambiguous(archive):
    with pytest.raises(InputError, match=r"--split among .*test/data.*train/data"):
        read_corpus(archive)
    with pytest.raises(InputError, match=r"--gold among gold_a\.txt, gold_b\.txt"):
        read_corpus(archive, split=["train"])
    with pytest.raises(InputError, match=r"gold_b\.txt is neither"):
        read_corpus(archive, "gold_b.txt", split=["test"])
    with pytest.raises(InputError, match="'subject1' is in two files"):
        read_corpus(archive, "gold_a.txt", split=["train", "test"])
    assert set(summarize_corpus(read_corpus(archive, "gold_a.txt", split=["train", "trial"]))) == {"subject1", "User9"}


def test_a_missing_round_is_an_error(tmp_path):
    rounds = {f"round{n}.json": [build_record("hola", nick="a")] for n in (1, 3)}
    with pytest.raises(InputError, match="round 2 is missing"):
        read_corpus(write_tree(tmp_path, {**rounds, "gold.txt": "Subject,label\na,1"}))


def test_2025_layout_is_read(tmp_path):
    tree = {
        "task1/train/subjects/user1.json": [{"message": "hola", "date": "2024-01-05 10:00:00.5+01:00"}],
        "task1/train/gold_task1.txt": "Subject,Risk\nuser1,0\n",
        "task1/train/gold_task2.txt": "Subject,Type\nuser1,trading\n",
    }
    assert summarize_corpus(read_corpus(write_tree(tmp_path, tree), "gold_task1.txt")) == {"user1": (["hola"], (0,))}
    assert read_corpus(tmp_path, "gold_task2.txt").task == Task("multiclass", None)


def test_stand_alone_layout_is_read(tmp_path):
    for directory in ("raw/Depress", "processed/Depress"):
        gold = "nick\tbs\tbc\trbs\trbc\nsubject1\t1\t0\t0.8\t0.2\n"
        write_tree(tmp_path / directory, {"data/subject1.json": [build_record(directory)], "gold/gold_label.csv": gold})
    with pytest.raises(InputError, match="--split"):
        read_corpus(tmp_path, split=["Depress"])
    assert summarize_corpus(read_corpus(tmp_path, split=["raw/Depress"])) == {"subject1": (["raw/Depress"], (1,))}
    assert read_corpus(tmp_path, split=["raw"], label_columns=["rbs"]).subjects[0].targets == (0.8,)


def test_erisk_layout_is_read(tmp_path):
    xml = """<INDIVIDUAL><ID> subject42 </ID>
    <WRITING><TITLE> Title </TITLE><DATE> 2020-05-02 22:10:03 </DATE><TEXT> a &amp; b </TEXT></WRITING>
    <WRITING><TITLE> </TITLE><DATE> 2020-05-01 22:10:03 </DATE><TEXT> first </TEXT></WRITING></INDIVIDUAL>"""
    corpus = read_corpus(write_tree(tmp_path, {"data/x.xml": xml, "risk_golden_truth.txt": "\nsubject42 \t 1\r\n\n"}))
    assert summarize_corpus(corpus) == {"subject42": (["first", "Title\na & b"], (1,))}
    assert corpus.from_erisk


@pytest.mark.parametrize(
    ("content", "options", "task", "labels", "targets"),
    [
        ("label\na,1.0\nb,FALSE", {}, Task("binary"), ["risk"], [(1,), (0,)]),
        ('label\na,"0,25"\nb,1', {}, Task("regression"), ["risk"], [(0.25,), (1,)]),
        ("label\na,Anxiety\nb, None", {}, Task("multiclass", "none"), ["none", "anxiety"], [(0, 1), (1, 0)]),
        ("label\na,2\nb,0", {}, Task("multiclass", "0"), ["0", "2"], [(0, 1), (1, 0)]),
        ("label\na,ill\nb,well", {"negative": "Well"}, Task("multiclass", "well"), ["well", "ill"], [(0, 1), (1, 0)]),
        ("label\na,x\nb,y", {"no_negative": True}, Task("multiclass"), ["x", "y"], [(1, 0), (0, 1)]),
        ("label\na,x\nb,y\nc,z", {"positive": ["x", "z"]}, Task("binary"), ["risk"], [(1,), (0,), (1,)]),
        ("label\na,x#y\nb,none\nc,y", {}, Task("multilabel"), ["x", "y"], [(1, 1), (0, 0), (0, 1)]),
        ("x,y\na,1,1\nb,0,0", {}, Task("multilabel"), ["x", "y"], [(1, 1), (0, 0)]),
        ("x,control\na,0.7,0.3", {}, Task("shares", "control"), ["x", "control"], [(0.7, 0.3)]),
        ("x,control\na,1,0", {}, Task("multiclass", "control"), ["x", "control"], [(1, 0)]),
    ],
)
def test_task_is_inferred_from_labels(tmp_path, content, options, task, labels, targets):
    corpus = read_gold(write_table(tmp_path, f"Subject,{content}"), **options)
    assert (corpus.task, corpus.labels, [subject.targets for subject in corpus.subjects]) == (task, labels, targets)


def test_contexts_are_parsed_from_flags_or_names(tmp_path):
    flags = read_gold(write_table(tmp_path, f"Subject,label,{FLAGS}\na,anxiety,0,0,1,1,0,0,0\nb,none,0,0,0,0,0,0,0"))
    assert flags == read_gold(write_table(tmp_path, "subject,label,contexts\na,anxiety,work#family\nb,none,"))
    assert flags.contexts == FLAGS.split(",")
    assert [subject.contexts for subject in flags.subjects] == [(0, 0, 1, 1, 0, 0, 0), (0,) * 7]


def test_message_arrays_are_flattened(tmp_path):
    lines = '{"subject": 7, "label": ["x"], "messages": ["a", {"text": "b"}]}\n{"subject": 8, "label": [], "text": "c"}'
    corpus = read_corpus(write_table(tmp_path, gzip.compress(lines.encode()), "subjects.jsonl.gz"))
    assert summarize_corpus(corpus) == {"7": (["a", "b"], (1,)), "8": (["c"], (0,))}


def test_split_column_filters_rows(tmp_path):
    path = write_table(tmp_path, "subject,text,label,split\na,x,1,train\nb,y,0,test")
    with pytest.raises(InputError, match="--split"):
        read_corpus(path)
    assert list(summarize_corpus(read_corpus(path, split=["test"]))) == ["b"]


@pytest.mark.parametrize(
    ("rows", "options", "error"),
    [
        ("a,secreto,x\nb,secreto,y", {}, "--negative.*--positive.*--no-negative"),
        ("a,secreto,x\nb,secreto,y", {"positive": ["z"]}, "not among the classes: x, y"),
        ("a,secreto,1\na,secreto,0", {}, "line 3.*another label"),
        ("a,secreto,1\nb,secreto,NA", {}, "line 3.*no label"),
        ("a,secreto, y más,1", {}, "line 2: 4 fields"),
        ('a,"secreto,1\nb,secreto,0', {}, "line 2: broken quoting"),
        ("a,secreto,1.5", {}, "from 0 to 1, and that of 'a'"),
        ("a,secreto,depresión\nb,secreto,Depresion.\nc,secreto,none", {}, "differ only in accents"),
        ("a,secreto,0\nb,secreto,1\nc,secreto,maybe", {}, "mix numbers and names"),
        ("a,secreto,1", {"label_columns": ["text"]}, "holds messages"),
        ("", {}, "no rows"),
    ],
)
def test_errors_name_the_cause_and_no_text(tmp_path, rows, options, error):
    with pytest.raises(InputError, match=error) as raised:
        read_corpus(write_table(tmp_path, f"subject,text,label\n{rows}"), **options)
    assert "secreto" not in str(raised.value)


def test_subjects_must_match_the_gold(tmp_path):
    with pytest.raises(InputError, match=r"unknown subjects.*'a'; missing subjects.*'b'"):
        read_corpus(
            write_table(tmp_path, "subject,text\na,hola"), write_table(tmp_path, "Subject,label\nb,1", "gold.txt")
        )


def test_corrupt_and_oversized_archives_are_rejected(tmp_path, monkeypatch):
    packed = gzip.compress(b"subject,text,label\n" + b"a,hola,1\n" * 200)
    with pytest.raises(InputError, match="damaged"):
        read_corpus(write_table(tmp_path, packed[:-12], "cut.csv.gz"))
    with pytest.raises(InputError, match="not a zip"):
        read_corpus(write_table(tmp_path, "hola", "corpus.zip"))
    monkeypatch.setattr(sources, "MAX_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "big.zip", "w") as big:
        big.writestr("a.json", " " * 2000)
    for path in (write_table(tmp_path, packed, "big.csv.gz"), tmp_path / "big.zip"):
        with pytest.raises(InputError, match="limit"):
            read_corpus(path)


def test_real_sequences_are_read(shared):
    corpus = read_corpus(shared / "data/cssrs-users-en.jsonl.gz", positive=["ideation", "behavior", "attempt"])
    assert (len(corpus.subjects), sum(map(corpus.is_positive, corpus.subjects))) == (500, 293)


def test_unix_times_and_float_ids_are_parsed(tmp_path):
    corpus = read_corpus(write_table(tmp_path, "subject,text,label,time\na,dos\0,1,1614672900\na,uno,,1614672800.5"))
    assert summarize_corpus(corpus) == {"a": (["uno", "dos\0"], (1,))}
    corpus = read_corpus(
        write_table(tmp_path, '{"subject": "a", "text": "x", "label": 1, "message_id": 7.0}', "a.jsonl")
    )
    assert corpus.subjects[0].messages[0].message_id == "7"


def test_missing_label_or_text_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no column is named label"):
        read_gold(write_table(tmp_path, f"Subject,{FLAGS}\na,0,0,1,1,0,0,0"))
    with pytest.raises(InputError, match="is empty"):
        read_corpus(write_table(tmp_path, "subject,text,label\na,,1"))


def test_a_gold_file_may_differ_from_its_table_in_encoding_and_headings(tmp_path):
    data = write_table(tmp_path, "quien;mensaje\nJosé;año")
    gold = write_table(tmp_path, "Tabla 1\nparticipante 2;Etiqueta\nJosé;sí\nTotal;1".encode("cp1252"), "gold.csv")
    columns = {"subject": "quien|participante 2"}
    with pytest.raises(InputError, match=r"gold\.csv, line 3: .*--encoding gold\.csv=cp1252"):
        read_corpus(data, gold, reading=ReadOptions(columns))
    corpus = read_corpus(data, gold, reading=ReadOptions(columns, {"gold.csv": "cp1252"}))
    assert summarize_corpus(corpus) == {"José": (["año"], (1,))}


def test_one_file_determines_the_date_order_of_a_directory(tmp_path):
    tree = {
        "a.json": [{"message": "abril", "date": "03/04/2025"}, {"message": "marzo", "date": "04/03/2025"}],
        "b.json": [{"message": "hola", "date": "14/03/2025"}],
        "gold.txt": "a 1\nb 0",
    }
    assert summarize_corpus(read_corpus(write_tree(tmp_path, tree)))["a"] == (["marzo", "abril"], (1,))


def test_pandas_list_cells_are_parsed(tmp_path):
    printed = read_gold(write_table(tmp_path, "subject;label;contexts\na;['x', 'y'];['work', 'family']\nb;[];[]"))
    assert printed == read_gold(write_table(tmp_path, "subject;label;contexts\na;x#y;work#family\nb;none;"))
