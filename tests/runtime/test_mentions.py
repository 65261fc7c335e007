import copy
import gc
import json
import pickle
import random
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from erisk_edge import InputError, Message, Monitor, to_json
from erisk_edge.inference.mentions.excerpts import CleanedText, split_blocks
from erisk_edge.inference.mentions.finder import MentionFinder
from erisk_edge.inference.mentions.lexicon import MAX_CONFIDENCE_LEVEL, Lexicon, Term, build_user_term
from erisk_edge.inference.mentions.segments import segment_text
from erisk_edge.inference.mentions.spans import (
    BEGINS,
    INSIDE,
    OUTSIDE,
    decode_bio_spans,
    merge_lexicon_matches,
    to_character_spans,
)
from erisk_edge.inference.mentions.user_terms import read_user_terms

LEXICON = Lexicon(map(build_user_term, ["cáncer", "cáncer de mama", "sida", "covid-19", "ELA", "fibrosis", "asma"]))
CHAT = st.lists(
    st.sampled_from([*"#@_- \n😷ﬁİß\u0301\u200d\ud83d\ufe0f", "asma", "CÁNCER", "de", "Mama", "19", "covid", "www.a"])
).map("".join)


@pytest.fixture(scope="module")
def monitor():
    with Monitor() as monitor:
        yield monitor


def match_terms(text):
    segments, matches = LEXICON.match_text(text)
    return [text[start:end] for start, end in to_character_spans(segments, [match[:2] for match in matches])]


def find_mention_texts(monitor, text):
    mentions = monitor.observe("ana", text).mentions
    assert all(text[mention.start : mention.end] == mention.text for mention in mentions)
    return [mention.text for mention in mentions]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("👩‍👧 tengo CANCER de mama", ["CANCER de mama"]),
        ("ca\u0301ncer, sí", ["ca\u0301ncer"]),
        ("#diadelcancerdemamaya y @VivirConAsma", ["cancerdemama", "Asma"]),
        ("#contralaﬁbrosisquistica", ["ﬁbrosis"]),
        ("cáncer de #mama", ["cáncer de #mama"]),
        ("COVID19, covid 19 y #Covid_19", ["COVID19", "covid 19", "Covid_19"]),
        ("si da tiempo, un fantasma", []),
        ("ela dijo que es ELA", ["ELA"]),
        ("https://example.org/asma", []),
        ("cansad@sida", ["sida"]),
    ],
)
def test_the_lexicon_finds_terms_as_people_write_them(text, expected):
    assert match_terms(text) == expected


def test_a_hashtag_is_checked_for_uppercase_once_for_all_its_acronyms():
    class SliceCountingText(str):
        sliced_length = 0

        def __getitem__(self, index):
            self.sliced_length += len(part := super().__getitem__(index))
            return part

    text = SliceCountingText("#" + "EPOC" * 500)
    assert len(Lexicon([build_user_term("EPOC")]).match_text(text)[1]) == 500
    assert text.sliced_length <= 3 * len(text)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(CHAT)
def test_segments_and_matches_stay_in_order_and_inside_the_text(text):
    segments, matches = LEXICON.match_text(text)
    for offsets in (
        [index for segment in segments for index in (segment.start, segment.end)],
        [index for match in matches for index in match[:2]],
    ):
        assert offsets == sorted(offsets)
    assert (
        "".join(text[segment.start : segment.end] for segment in segments).split()
        == "".join(text[segment.start : segment.end] for segment in segment_text(text)).split()
    )
    assert all(first < stop <= len(segments) for first, stop, _ in matches)


def test_a_span_needs_no_begin_tag_and_excludes_trailing_punctuation():
    tags = [OUTSIDE, INSIDE, INSIDE, INSIDE, INSIDE, BEGINS, OUTSIDE]
    assert decode_bio_spans(segment_text("con covid - 19 , asma ya"), np.eye(3)[tags]) == [(1, 4), (5, 6)]


def test_reliable_terms_fill_gaps_and_only_user_terms_override_the_tagger():
    terms = [Term("asma", MAX_CONFIDENCE_LEVEL), Term("tos", 1), Term("gripe aviar", MAX_CONFIDENCE_LEVEL)]
    lexicon = Lexicon([*terms, build_user_term("mal de ojo")])
    _, matches = lexicon.match_text("asma tos gripe aviar mal de ojo")
    assert merge_lexicon_matches([(2, 3), (6, 7)], matches, MAX_CONFIDENCE_LEVEL) == [(0, 1), (2, 3), (4, 7)]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_the_shipped_model_returns_offsets_into_the_original_text(monitor, form):
    text = unicodedata.normalize(form, "😭👩‍👧 mi tía tiene cáncer de pulmón y yo depresión #DíaMundialDelAsma")
    actual = [unicodedata.normalize("NFC", name) for name in find_mention_texts(monitor, text)]
    assert actual == ["cáncer de pulmón", "depresión", "Asma"]


def test_mentions_are_found_at_every_offset_in_a_long_message(monitor):
    filler = "hoy fuimos al parque con los niños y luego a cenar. "
    text = "".join(f"{filler * count}Tengo esclerosis múltiple. " for count in range(1, 14))
    assert find_mention_texts(monitor, text) == ["esclerosis múltiple"] * 13


def test_a_disease_that_the_lexicon_lacks_is_found_and_small_talk_has_none(monitor):
    assert find_mention_texts(monitor, "ayer me diagnosticaron queratoglositis y estoy asustada") == ["queratoglositis"]
    for text in ["", "😂", "\ud83d", "les mando un abrazo a mi mamá y a todos", "si da tiempo vamos al cine"]:
        assert find_mention_texts(monitor, text) == []


@settings(derandomize=True, max_examples=150, deadline=None)
@given(text=CHAT)
def test_any_text_gives_ordered_mentions_that_json_can_hold(monitor, text):
    mentions = json.loads(to_json(monitor.observe("ana", text)))["mentions"]
    offsets = [index for mention in mentions for index in (mention["start"], mention["end"])]
    assert offsets == sorted(offsets)
    assert all(0 <= mention["start"] < mention["end"] <= len(text) for mention in mentions)


@pytest.mark.parametrize(
    "invisible", ["\u00ad", "\u200b", "\u200c", "\u200d", "\u2060", "\ufeff", pytest.param("\u200b" * 30, id="run")]
)
def test_invisible_characters_do_not_hide_a_mention(monitor, invisible):
    text, rng = "mi tía tiene cáncer de pulmón y yo DIABETES #DíaMundialDelAsma", random.Random(0)
    expected = find_mention_texts(monitor, text)
    assert len(expected) == 3
    for rate in (0.05, 0.2, 0.5, 1):
        split_text = "".join(character + invisible * (rng.random() < rate) for character in text)
        assert [name.replace(invisible, "") for name in find_mention_texts(monitor, split_text)] == expected
    assert find_mention_texts(monitor, f"tengo {invisible}dia{invisible}betes{invisible}") == [f"dia{invisible}betes"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(["a", "é", " ", "\u00ad", "." * 20, "😭" * 30, "ﷺ", "b" * 300])).map("".join))
def test_cleaning_and_blocks_keep_every_latin_letter_with_its_offset(source):
    cleaned = CleanedText(source)
    letters = [(index, index + 1) for index, character in enumerate(cleaned.text) if character in "aéb"]
    expected = [(index, index + 1) for index, character in enumerate(source) if character in "aéb"]
    assert cleaned.to_source_spans(letters) == expected
    assert "".join(cleaned.text[start:end] for start, end in split_blocks(cleaned.text)) == cleaned.text


@pytest.mark.parametrize("unit", ["😭", "gripe ", "#gripe", "ﷺ﷽", "gripe a.b,c😭 ", "#AsmaGripe", "aA", "мир "])
def test_the_taggers_work_is_bounded_by_the_texts_length(monitor, monkeypatch, unit):
    segment_counts, predict = [], MentionFinder.predict_tag_probabilities

    def count_segments(finder, text, segments, matches):
        segment_counts.append(len(segments))
        return predict(finder, text, segments, matches)

    monkeypatch.setattr(MentionFinder, "predict_tag_probabilities", count_segments)
    text = ("tengo gripe " + unit * 12_000)[:12_000]
    assert find_mention_texts(monitor, text)[0].startswith("gripe")
    assert sum(segment_counts) <= 128 + len(text) // 24


def test_the_end_of_a_long_message_is_read_after_any_number_of_mentions_or_emoji(monitor):
    assert find_mention_texts(monitor, "tengo gripe. " * 1000 + "Y diabetes") == ["gripe"] * 1000 + ["diabetes"]
    assert find_mention_texts(monitor, "😭" * 9000 + " tengo queratoglositis") == ["queratoglositis"]


def test_a_mention_across_a_block_boundary_is_found_once(monitor):
    for length in range(290, 325):
        text = ("hoy fuimos al parque. " * 20)[:length] + ". Tengo cáncer de pulmón y hoy no salgo"
        assert find_mention_texts(monitor, text) == ["cáncer de pulmón"]


def test_no_word_of_a_message_stays_in_memory():
    with Monitor() as monitor:
        for text in ("hola zq{}w", "tengo gripe zq{}x #zq{}y"):
            list(monitor.observe("ana", text.replace("{}", "k" * 2)).mentions)
        gc.collect()
        strings = {item for item in gc.get_referents(*gc.get_objects()) if type(item) is str}
    assert not [string for string in strings if string[:2] == "zq" and string[2:4] == "kk"]


def test_mentions_are_computed_once_on_first_access(monkeypatch):
    calls, find = [], MentionFinder.__call__
    monkeypatch.setattr(MentionFinder, "__call__", lambda self, text: calls.append(text) or find(self, text))
    with Monitor() as monitor:
        first, second = monitor.observe_many([Message("ana", "tengo diabetes"), Message("ana", "y asma")])
        assert (calls, monitor.get("ana").mentions, monitor.get("ana").voice) == ([], [], None)
    assert first.mentions[0].text == "diabetes"
    assert first == copy.deepcopy(first) == pickle.loads(pickle.dumps(first))
    assert calls == ["tengo diabetes"]
    assert "asma" not in repr(second)


def test_a_users_list_adds_terms(tmp_path, monitor):
    (tmp_path / "mine.txt").write_bytes('\ufeff# ours\r\nmal de ojo\r\n\r\n "Patatús" # slang\r\nETC\r\n'.encode())
    texts = {"me dio un PATATUS": ["PATATUS"], "#tengomaldeojo": ["maldeojo"], "pan, etc": [], "es ETC": ["ETC"]}
    texts |= {"mal deojo": ["mal deojo"], "pata-tús": ["pata-tús"], "miPatatús": ["Patatús"]}
    with Monitor(lexicon=tmp_path / "mine.txt") as extended:
        assert {text: find_mention_texts(extended, text) for text in texts} == texts
    assert find_mention_texts(monitor, "#tengomaldeojo") != ["maldeojo"]


def test_umls_gives_its_current_spanish_names_of_diseases(tmp_path):
    def format_row(concept, language, text, suppressed="N"):
        return f"{concept}|{language}|P|L1|PF|S1|Y|A1||||SRC|PT|1|{text}|0|{suppressed}||\n"

    names = [("C1", "SPA", "zumbitis (trastorno)"), ("C1", "ENG", "buzzitis"), ("C1", "SPA", "vieja", "O")]
    (tmp_path / "MRCONSO.RRF").write_text("".join(format_row(*row) for row in [*names, ("C2", "SPA", "codo")]))
    (tmp_path / "MRSTY.RRF").write_text("C1|T047|B2|Disease or Syndrome|AT1||\nC2|T023|A1|Body Part|AT2||\n")
    assert read_user_terms(tmp_path) == read_user_terms(tmp_path / "MRCONSO.RRF") == [build_user_term("zumbitis")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no terms"),
        ("cáncer".encode("cp1252"), "not UTF-8"),
        (b"asma\tJ45", "one term a line"),
        (b"asma;J45", "one term a line"),
        (None, "read"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        Monitor(lexicon=[tmp_path / "list.txt"])
