"""Analyzes Spanish verb forms as a stem and an ending, so that no table of full forms is needed."""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum
from functools import cache
from typing import NamedTuple

from .spanish_words import IRREGULAR, STEM_CHANGES, VERBS


class Person(Enum):
    FIRST = 0
    SHARED = 1  # first or third singular: tenía, pueda
    OTHER = 2
    PARTICIPLE = 3


class VerbAnalysis(NamedTuple):
    verb: str
    person: Person
    spelling: str  # with the accents of its ending


Endings = dict[str, list[tuple[Person, str]]]

_UNACCENTED = str.maketrans("áéíóúüàèìòù", "aeiouuaeiou")
_MAX_ENDING_LENGTH = 8
_FUTURE = "é emos íamos | ía | ás á éis án ías íais ían"
# Irregular families by the end of the infinitive: stressed stem, stem of "yo", preterite, future.
_FAMILIES = {
    "tener": "tien teng tuv tendr",
    "poner": "pon pong pus pondr",
    "venir": "vien veng vin vendr",
    "hacer": "hac hag hic har",
    "decir": "dic dig dij dir",
    "traer": "tra traig traj traer",
    "ducir": "duc duzc duj ducir",
    "poder": "pued pued pud podr",
    "querer": "quier quier quis querr",
    "saber": "sab sep sup sabr",
    "caber": "cab quep cup cabr",
    "andar": "and and anduv andar",
    "salir": "sal salg - saldr",
    "valer": "val valg - valdr",
    "caer": "ca caig - caer",
}
# Spelling changes that preserve a stem's sound: before e in -ar verbs, before a and o in the others.
_BEFORE_E = (("gu$", "gü"), ("c$", "qu"), ("g$", "gu"), ("z$", "c"))
_BEFORE_O = (("(?<=[aeiou])(?<!cue)(?<!^co)c$", "zc"), ("(?<!z)c$", "z"), ("g$", "j"), ("gu$", "g"))


def strip_accents(word: str) -> str:
    return word if word.isascii() else word.translate(_UNACCENTED)


@cache
def _parse_endings(definition: str) -> Endings:
    endings = defaultdict(list)
    for person, group in zip(Person, definition.split("|"), strict=False):
        for ending in group.split():
            endings[strip_accents(ending)].append((person, ending))
    return dict(endings)


def _adapt_stem(stem: str, rules: tuple[tuple[str, str], ...]) -> str:
    for end, spelling in rules if stem.endswith(("c", "g", "gu", "z")) else ():
        if matches := re.search(end, stem):
            return stem[: matches.start()] + spelling
    return stem


def _replace_last_vowel(stem: str, vowel: str) -> str:
    index = max(map(re.sub("(?<=[gq])u$", "", stem).rfind, "eiou"))
    return stem[:index] + vowel + stem[index + 1 :]


def _iter_paradigm(verb: str, change: str) -> Iterator[tuple[str, str]]:
    """Yield each stem of `verb` with its endings, as "first | shared | other | participle"."""
    stem, vowel = verb[:-2], verb[-2]
    stressed = _replace_last_vowel(stem, change) if change else stem
    raised = _replace_last_vowel(stem, "u" if change == "ue" else "i") if change and vowel == "i" else stem
    if verb.endswith("uir") and not verb.endswith(("guir", "quir")):
        stressed += "y"
    yo_stem, we_stem, preterite, future = (_adapt_stem(stressed, _BEFORE_O), _adapt_stem(raised, _BEFORE_O), "", verb)
    for end, parts in _FAMILIES.items():
        if verb.endswith(end) and (vowel != "a" or verb == end):
            stressed, yo_stem, preterite, future = (p.strip("-") and verb[: -len(end)] + p for p in parts.split())
            we_stem = stem if verb in ("poder", "querer") else yo_stem
    yield future, _FUTURE
    if preterite:
        i = "" if preterite.endswith("j") else "i"
        yield preterite, f"e imos {i}éramos {i}ésemos | {i}era {i}ese | iste isteis {i}eron {i}eras {i}eran {i}esen"
        yield re.sub("c$", "z", preterite), "| | o"
    if vowel == "a":
        yield stressed, "o | | as a an"
        yield _adapt_stem(stressed, _BEFORE_E), "| e | es en"
        yield _adapt_stem(stem, _BEFORE_E), "é emos | | éis és"
        yield stem, "amos ábamos áramos ásemos | aba ara ase | ar ando áis ás á ad abas abais aban aste asteis ó aron"
        yield stem, "| | aras aran asen | ado ada ados adas"
        return
    i = "y" if stem[-1] in "aeo" or stressed.endswith("y") else "i"
    yield stressed, "| | e es en"
    yield yo_stem, "| a | as an" if verb == "saber" else "o | a | as an"
    yield stem + "y" if stressed.endswith("y") else we_stem, "amos | | áis"
    yield stem, f"{vowel}mos íamos | ía | {vowel}r {vowel}d éis és ís ías íais ían | ido ida idos idas ído"
    yield "pud" if verb == "poder" else raised, f"| | {i}endo"
    if not preterite:
        yield stem, "í imos ímos | | iste íste isteis"
        yield raised, f"{i}éramos {i}ésemos | {i}era {i}ese | {i}ó {i}eron {i}eras {i}eran {i}esen"


@cache
def _build_stem_index() -> dict[str, list[tuple[str, Endings]]]:
    changes = dict.fromkeys([*VERBS.split(), "saber", "caber"], "") | {"decir": "i"}
    changes |= {verb: change for change, verbs in STEM_CHANGES.items() for verb in verbs.split()}
    stems = defaultdict(list)
    for verb, change in changes.items():
        for stem, endings in _iter_paradigm(verb, change):
            stems[strip_accents(stem)].append((verb, _parse_endings(endings)))
    return dict(stems)


@cache
def _build_irregular_index() -> dict[str, list[VerbAnalysis]]:
    forms: dict[str, list[VerbAnalysis]] = defaultdict(list)
    for verb, definition in IRREGULAR.items():
        for unaccented, spellings in _parse_endings(definition).items():
            forms[unaccented] += [VerbAnalysis(verb, *spelling) for spelling in spellings]
    return dict(forms)


def analyze_verb(word: str) -> list[VerbAnalysis]:
    """Return every analysis of the lowercase `word`. Accents may be omitted, but a written one must match."""
    unaccented = strip_accents(word)
    matches = list(_build_irregular_index().get(unaccented, ()))
    for split in range(max(1, len(unaccented) - _MAX_ENDING_LENGTH), len(unaccented)):
        for verb, endings in _build_stem_index().get(unaccented[:split], ()):
            if word[:split] == unaccented[:split] or _has_hiatus(verb):
                suffixes = endings.get(unaccented[split:], ())
                matches += [VerbAnalysis(verb, person, word[:split] + suffix) for person, suffix in suffixes]
    return matches if word == unaccented else [analysis for analysis in matches if analysis.spelling == word]


def _has_hiatus(verb: str) -> bool:
    """Return whether the stem can have an accent: envío, actúo, reúno, prohíbo, avergüenzo."""
    return verb.endswith(("iar", "uar")) or verb in ("reunir", "prohibir", "aislar", "avergonzar")
