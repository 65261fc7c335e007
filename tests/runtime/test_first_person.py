import gzip
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from erisk_distill.default_model.first_person_metrics import predict_first_person_flags
from erisk_edge.inference.voice.first_person import classify_verb_persons, is_first_person

# "+" marks a first-person verb and "-" any other verb.
ANNOTATED = [
    "Hoy +tengo fiebre y no +puedo -respirar",
    "+Fuimos al médico y nos -dijo que +descansáramos",
    "+Elijo , +sigo , +conozco , +venzo , +huyo , +juego al tenis , +confío y +averigüé",
    "+Mantuve , +deshice , +traduje , +supimos , +saldré , +durmamos y +busqué",
    "No +he -dormido porque -estaba -lloviendo",
    "+Stalkeamos su perfil y lo +googleé",
    "Los últimos tramos -son larguísimos y los ramos -pesan cien gramos",
    "+Trabajo en un taller , pero el trabajo me -agota",
    "Te +cuento un cuento",
    "No +recuerdo aquel recuerdo",
    "Ya no +como , -es como un nudo",
    "No +se si se -fue",
    "El vino no -vino",
    "Yo +tenía tos",
    "Ella -tenía tos",
    "Me +sentía fatal",
    "Me -dolía la espalda",
    "+Llegué tarde porque +estaba mareada",
    "+Estaba tan cansada que me +dormí",
    "+Creo que mi hijo -tenía gripe",
    "+Salí aunque -había niebla",
    "+Quiero que -pueda -venir",
    "Ojalá yo +pueda",
    "ayer me +desmaye y no +comi nada",
    "mi abuela se -desmayo y no me -gusto",
    "la vecina -llamo al hospital",
    "anoche +tome muchas pastillas",
    "no le +importo a nadie",
    "-Espere un momento",
    "Vos -tenés razón y -sabés que te +quiero",
    "NO +AGUANTO MÁS",
    "me +muerooooo",
    "Leo Vidal -estudia el siglo VI con Marco",
    "pues yo yo +iba al campo y +segaba",
]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("annotated", ANNOTATED)
def test_each_word_gets_its_person(annotated, form):
    words = [unicodedata.normalize(form, word.lstrip("+-")) for word in annotated.split()]
    signs = {True: "+", False: "-", None: ""}
    predicted = " ".join(signs[person] + word for person, word in zip(classify_verb_persons(words), words, strict=True))
    assert unicodedata.normalize("NFC", predicted) == annotated


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Creo que tose y estornuda", True),  # exactly a third
        ("Creo que tose, estornuda y tiembla", False),
        ("me duele todo", True),
        ("quiere matarme", True),
        ("😭😭estoy fatal😭", True),
        (unicodedata.normalize("NFD", "Vomité"), True),
        ("Mi madre tiene covid", False),
        ("Suben los contagios @yo #estoy https://example.org/yo/soy", False),
        ("Buenos días", False),
        ("", False),
    ],
)
def test_a_third_of_the_flags_decides(text, expected):
    assert is_first_person(text) is expected


@pytest.mark.parametrize("filler", ["tenía ", "me ", "a", "\u0301\u0323", ". "])
def test_a_long_text_is_read_to_its_end(filler):
    assert is_first_person(filler * 5000 + " . " + "yo " * 2500)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=8) | st.sampled_from(re.findall(r"\w+", " ".join(ANNOTATED)))))
def test_any_words_get_one_result_each(words):
    assert len(classify_verb_persons(words)) == len(words)


def test_the_metric_pairs_gold_with_predicted_flags(tmp_path):
    rows = [
        ("1-2", "Vámonos", "_", "_"),
        ("1", "Vamos", "VERB", "Number=Plur|Person=1"),
        ("2", "nos", "PRON", "Person=1"),
        ("3", "yo", "PRON", "Person=1"),
        ("3.1", "voy", "VERB", "Person=1"),
        ("4", "soy", "AUX", "Person=3"),
        ("5", "zzz", "AUX", "Person=1"),
    ]
    lines = [f"{number}\t{form}\t_\t{tag}\t_\t{features}\t_\t_\t_\t_\n" for number, form, tag, features in rows]
    (tmp_path / "eval-only-ud-es.conllu.gz").write_bytes(gzip.compress("".join(["# text\n", *lines, "\n"]).encode()))
    gold, predicted = predict_first_person_flags(tmp_path)
    assert (gold.tolist(), predicted.tolist()) == ([True, False, True], [True, True, False])
