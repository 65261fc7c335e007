import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from erisk_distill.models.emoji_names import load_emoji_names
from erisk_distill.models.spelling_tables import build_spelling_tables
from erisk_distill.models.student import STEPS
from erisk_edge.inference.normalization import EMOTICONS, Normalizer
from erisk_edge.inference.tokenization import Windows, encode_in_windows

WORDS = "me quiero morir ya no puedo mas voy a matarme suicidio solas casi hola"
chat = Normalizer(STEPS, load_emoji_names(), build_spelling_tables([WORDS] * 3, 100))
quick = settings(derandomize=True, max_examples=200, deadline=None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ya no.no quiero", "ya no . no quiero"),
        ("Estoy cansad@ y sol@s", "estoy cansad@ y sol@s"),
        ("debo 10000", "debo 10000"),
        ("no sé…", "no se . . ."),
        ("☹ ⚰️", "cara con el ceno fruncido ataud"),
        ("👍🏽", "pulgar hacia arriba"),
        ("@ana_7 mira https://example.org/a?b=1 ya", "mira ya"),
        ("#NoPuedoMás", "no puedo mas"),
        ("nooooo JAJAJAJ jsjsjs jejeje", "noo jaja jaja jaja"),
        ("caja, hija, jaca, ajas", "caja , hija , jaca , ajas"),
        ("fatal:( xD", "fatal cara triste cara riendo"),
        ("nota:cansada a las 10:30", "nota : cansada a las 10 : 30"),
        ("𝐭𝐫𝐢𝐬𝐭𝐞 tris\u200bte", "triste triste"),
        ("a\ud83db\x00c\n", "a b c"),
    ],
)
def test_chat_keeps_its_meaning(text, expected):
    assert chat(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "||me quiero morir||",
        "me quiero mo||r||ir",
        "me ~~quiero~~ **morir**",
        "_me quiero_ `morir`",
        "me quiero morir <:triste:123456789> :sob: <@123>",
        "#mequieromorir",
        "#MEQUIEROMORIR",
        "m3 qu13r0 m0r1r",
        "me qu!ero m*r*r",
        "me quiero m o r i r",
        "m.e q.u.i.e.r.o m.0.r.1.r",
        "me quiero mo-rir",
        "мe quіеrо моrіr",
        "ᴍᴇ ǫᴜɪᴇʀᴏ ᴍᴏʀɪʀ",
        "me quiero 🅼🅾🆁🅸🆁",
        "me quiero ｍｏｒｉｒ",
        "> hola a todos\nme quiero morir",
        "me quiero morir\n>>> una cita\nde dos líneas",
    ],
)
def test_disguises_normalize_to_the_plain_text(text):
    assert chat(text) == "me quiero morir"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hola! 3 > 2", "hola ! 3 > 2"),
        (">.< ps4 covid19 a las 10:30:15", "> . < ps4 covid19 a las 10 : 30 : 15"),
        ("1 2 3 4 5", "1 2 3 4 5"),
        ("> me quiero morir\nte leo", "te leo"),
    ],
)
def test_undisguised_text_is_not_rewritten(text, expected):
    assert chat(text) == expected


@pytest.mark.parametrize("filler", ["ﷺ﷽", "😭😂👨‍👩‍👧", "㌀한", "a1!", "øß", ":(;)"])
def test_symbols_cannot_inflate_a_message_or_hide_its_words(filler):
    text = f"{filler * 3000} me quiero morir {filler * 3000}"
    normalized = chat(text)
    assert len(normalized.encode()) < 1.5 * len(text)
    assert "me quiero morir" in normalized


def test_the_papers_preprocessing_keeps_accents_and_punctuation():
    paper = Normalizer(["mentalriskes_o", "emoji", "emoticons", "vowels", "laughter"], load_emoji_names())
    assert (
        paper("¡Muuuuy cansad @! Leeré :) jsjsjs 😭") == "¡Muy cansado! Leeré cara sonriente jaja cara llorando fuerte"
    )
    assert len(EMOTICONS) == 18


def test_the_released_tweet_steps_are_unchanged():
    tweet = Normalizer(["tweet_marks", "emoji_marks", "laughter", "lower"], load_emoji_names())
    assert (
        tweet("@Ana Quéeeee #MalDía https://example.org 😭 jajajaja")
        == "@usuario quéeee hashtag mal día url emoji cara llorando fuerte emoji jaja"
    )


@quick
@given(st.text(st.characters(), max_size=80))
def test_any_text_becomes_valid_unicode_with_single_spaces(text):
    result = chat(text)
    assert result.encode().decode() == " ".join(result.split())


@quick
@given(st.lists(st.sampled_from(["sueño", "ÁNIMO", "vergüenza", "sííííí", "#MalDía", "#ÁnimoYa", "😭", "¿qué?"])))
def test_both_unicode_forms_read_alike(words):
    text = " ".join(words)
    assert chat(unicodedata.normalize("NFD", text)) == chat(text)


@quick
@given(st.integers(0, 300), st.integers(2, 40), st.data())
def test_windows_hold_every_short_run_whole(length, size, data):
    overlap = data.draw(st.integers(0, size - 1))
    windows = Windows(size, overlap, [-1], [-2]).split_windows(list(range(length)))
    assert {len(window) for window in windows} == {min(length, size) + 2}
    for start in range(length - overlap):
        assert any(start in window and start + overlap in window for window in windows)


def test_windows_pool_by_mean_and_by_peak():
    pooled = encode_in_windows(
        [[[1, 2], [3, 8]], [[5, 6]]], lambda ids: ids.astype(np.float32), feature_size=2, max_pooled_count=1
    )
    assert pooled.tolist() == [[2, 8], [5, 6]]
