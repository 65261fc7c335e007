"""The expected values are the outputs of pysentimiento 0.7.3's `preprocess_tweet`, with whitespace collapsed."""

import pytest

from erisk_distill.models.emoji_names import load_teacher_emoji_names
from erisk_distill.teachers.teacher import ALIASES
from erisk_edge.inference.normalization import Normalizer


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hola 👍🏽", "hola emoji pulgar hacia arriba tono de piel medio emoji"),
        ("#Salud_MentalYA y #2024 a#b", "hashtag salud_ mental ya y #2024 a#b"),
        ("uf… 5€ «sí» ☹ ♥", 'uf 5$ "sí" emoji corazón rojo emoji'),
        ("mira ejemplo.com/a y http://t.co/x1", "mira url y url"),
        ("ejemplo.com", "ejemplo.com"),
        ("jejeje jajajaja JAJAJA", "jejeje jaja JAJAJA"),
        ("cansad@ @ana_1", "cansad@usuario @usuario"),
        ("10000 siiiii", "1000 siii"),
        ("a | b | c", "a emoji b emoji c"),
    ],
)
def test_robertuito_preprocessing_matches_preprocess_tweet(text, expected):
    assert Normalizer(ALIASES["robertuito"].steps, load_teacher_emoji_names())(text) == expected.lower()
