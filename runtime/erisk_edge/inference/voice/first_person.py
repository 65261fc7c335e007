"""The first-person filter: does a Spanish text speak mostly in the first person?"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from . import spanish_words as lexicon
from .conjugation import Person, VerbAnalysis, analyze_verb, strip_accents


@cache
def _to_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_PRONOUNS = _to_set("yo me mí conmigo nos nosotros nosotras mío mía míos mías mio mios mias")
_CLITICS = _to_set("me te se le les nos os lo la los las")
_ARTICLES = _to_set("lo la los las")  # these are clitics too
_ADVERBS = _to_set("no ya nunca siempre también tambien tampoco jamás jamas ni casi solo sólo aún aun todavía todavia")
_FILLERS = _ADVERBS | _to_set("sí antes ahora hoy ayer anoche luego entonces mismo misma apenas realmente pues")
_DETERMINERS = _to_set("""el un una unos unas al del mi mis tu tus su sus nuestro nuestra nuestros nuestras cuyo cuya
    cada algún algun ningún ningun buen gran primer tercer cualquier""")
_PREPOSITIONS = _to_set("a de en con por para sin sobre entre desde hacia tras contra ante bajo")
_OPENERS = _to_set("y e o pero que q porque pq xq cuando si donde como aunque mientras pues ni") | _FILLERS
_OBJECTS = _to_set("""que q el la los las un una unos unas mi mis tu tus su sus mucho muchísimo demasiado bien aquí aqui
    todo todos esto eso algo nada cuando tanto yo""")
_COMPLEMENTS = _OBJECTS | _to_set("a al en con por para desde como solo sola muy más mas")
_ADJECTIVES = _to_set("""bajo salvo junto largo visto corto duro completo preciso seco sano harto lleno fijo limpio
    oculto continuo vacío vacio amargo sumo falto""")
_NEVER_NAMES = _to_set("soy estoy voy tengo quiero puedo necesito siento creo pienso sé hemos somos estamos es está")
_NOT_SUBJECTS = _OPENERS | _to_set("yo cual verdad vez mañana tarde noche día dia semana mes año rato tiempo") | {""}
_THIRD = _to_set("él ella usted ud alguien nadie quien quién")
_WISHES = _to_set("que q k cuando ojalá ojala aunque quizá quizás quiza quizas vez donde quien mientras como")
_AFTER_COMO = _to_set("nada bien mucho poco casi ni desde apenas demasiado carne pan")
_AFTER_SE = _to_set(
    "que q qué si como cómo cuando cuándo donde dónde cuanto cuánto porque por quien quién nada de muy yo"
)

_TOKEN = re.compile(r"https?://\S+|www\.\S+|(?:(?<!\w)[@#])?[\w\u0300-\u036f]+|[^\w\s]|\n")
_SENTENCE_END = _to_set(". ! ? … ;") | {"\n"}
_MAX_WORD_LENGTH = 40
_RADIUS = 12  # words within which a first-person word disambiguates a shared form
_REPEATED_LETTERS = re.compile(r"(.)\1\1+|([aiou])\2$")
_ENCLITIC = re.compile(r"(.{2,}?)((?:me|te|se|nos|os)(?:l[aeo]s?)?|l[aeo]s?)")
_INFINITIVE = re.compile(r".*[aeií]r(?:me|te|se|nos|l[aeo]s?)?")
_PARTICIPLE = re.compile(r".+[aií]do|.*(?:hecho|dicho|visto|puesto|vuelto|muerto|roto|escrito|bierto|suelto)")
# Endings that mark even an unlisted verb.
_FALLBACK_ENDINGS = (
    (Person.FIRST, re.compile(r"[a-zñ]{2,}(?:[aei](?<!isi)mos|ábamos|íamos|áramos)|[a-zñ]{4,}é")),
    (Person.SHARED, re.compile(r"[a-zñ]{3,}aba")),
    (Person.OTHER, re.compile(r"[a-zñ]{3,}(?:ó|aron|ieron|aban|[aei]rán?|ando|iendo|[aei]rse|izar|ificar|ear)")),
)


class _Word(NamedTuple):
    text: str  # lower case; empty for anything but a word
    analyses: Sequence[VerbAnalysis]
    is_noun: bool = False  # more likely a noun or a name than a verb
    is_name: bool = False
    enclitic: str = ""


def _analyze_word(token: str, is_name: bool) -> _Word:
    text = unicodedata.normalize("NFC", token.lower()) if len(token) <= _MAX_WORD_LENGTH else ""
    if not text.isalpha():
        return _Word("0" if text.isdigit() else "", ())
    text = _REPEATED_LETTERS.sub(lambda run: run[1] or run[2], text)
    if text in _to_set(lexicon.NEVER_VERBS):
        return _Word(text, (), True, is_name)
    analyses, enclitic = analyze_verb(text), ""
    if not analyses and (joined := _ENCLITIC.fullmatch(text)):
        analyses = _analyze_enclitic_host(*joined.groups())
        enclitic = joined[2] if analyses else ""
    if not analyses and not is_name:
        analyses = [VerbAnalysis("", person, text) for person, ending in _FALLBACK_ENDINGS if ending.fullmatch(text)]
    nouns = _to_set(lexicon.MOSTLY_NOUNS)
    is_noun = text in nouns or (text[-1] == "s" and text[:-1] in nouns)
    return _Word(text, analyses, is_noun or (is_name and text not in _NEVER_NAMES), is_name, enclitic)


def _analyze_enclitic_host(host: str, enclitic: str) -> list[VerbAnalysis]:
    """Only infinitives, gerunds and imperatives take an enclitic pronoun: matarme, viéndolo, ayúdame."""
    unaccented = strip_accents(host)
    if unaccented == host and not (host.endswith(("r", "ndo")) or enclitic.startswith(("me", "nos"))):
        return []
    if unaccented.endswith("mo") and enclitic.startswith("nos"):
        unaccented += "s"
    elif unaccented.endswith("o") and not unaccented.endswith("ndo"):
        return []
    person = Person.FIRST if unaccented.endswith("mos") else Person.OTHER
    return [VerbAnalysis(analysis.verb, person, host + enclitic) for analysis in analyze_verb(unaccented)]


class _WordContext:
    """A word with its left and right context."""

    def __init__(self, words: Sequence[_Word], index: int) -> None:
        def get_text(offset: int) -> str:
            return words[index + offset].text if 0 <= index + offset < len(words) else ""

        self.word, self.before, self.after = words[index], get_text(-1), get_text(1)
        self.next = words[index + 1] if self.after else _Word("", ())
        back = 1
        while back < 3 and get_text(-back) in _CLITICS:
            back += 1
        self.clitics = {get_text(-offset) for offset in range(1, back)}
        self.preceding = get_text(-back)
        while back < 6 and get_text(-back) in _FILLERS:
            back += 1
        self.subject = get_text(-back)  # the word in subject position
        described = get_text(-back - 1) in ("el", "la", "un", "una", "su") and get_text(-back - 2) not in _PREPOSITIONS
        named = bool(self.subject) and words[index - back].is_name
        self.after_noun = (described or named) and self.subject not in _NOT_SUBJECTS

    def requires_verb(self) -> bool:
        text = self.word.text
        if self.subject == "yo" or self.clitics - _ARTICLES:
            return True
        if self.before in ("no", "nunca", "tampoco"):
            return text not in _ADJECTIVES
        if self.clitics:  # "lo intento" and "la recuerdo", where an article would not agree
            return self.preceding == "no" or (text[-1] == "o" and not (self.before == "lo" and text in _ADJECTIVES))
        if text in _ADJECTIVES or self.subject in _DETERMINERS or (self.before and self.before not in _OPENERS):
            return False
        if text in _to_set(lexicon.OPENING_VERBS) and self.after in _COMPLEMENTS:
            return self.before not in ("como", "o", "ni")
        infinitive = bool(self.next.analyses and _INFINITIVE.fullmatch(self.after))
        return self.before not in ("como", "o", "y") and (self.after in _OBJECTS or infinitive)

    def excludes_verb(self) -> bool:
        if self.before not in _DETERMINERS and self.before not in _PREPOSITIONS:
            return False
        # "el", "tu" and "mi" may be unaccented pronouns, and informal sentences may be incomplete.
        is_unambiguous = _is_form_of(self.word, "ser estar haber tener querer poder") or self.word.text[-1] in "éó"
        is_unambiguous &= any(analysis.verb for analysis in self.word.analyses)
        return self.word.is_noun or not is_unambiguous


def _infer_unlisted_person(context: _WordContext) -> Person | None:
    """Return the person of a word that has no verb analysis out of context."""
    text = context.word.text
    if text == "se":  # "sé" without its accent
        known = context.before in ("no", "lo", "yo", "ya", "ni", "solo", "tampoco")
        known &= not context.after or context.after in _AFTER_SE
        opens_clause = context.after in ("que", "q") and context.subject in _NOT_SUBJECTS
        return Person.FIRST if known or opens_clause or context.before == "lo" else None
    if text in ("como", "caso"):
        food = context.after in _AFTER_COMO and context.before in ("no", "yo", "ni", "apenas", "solo", "ya")
        is_bare_negation = context.before == "no" and not context.after
        return Person.FIRST if context.clitics - _ARTICLES or food or is_bare_negation else None
    if len(text) > 4 and text[-1] in "oí" and not context.word.is_noun and "se" not in context.clitics:
        marked = context.before in ("me", "te", "le", "les", "os") or (context.clitics and context.subject == "yo")
        return Person.FIRST if marked and (context.subject == "yo" or context.before == "me") else None
    return None


def _infer_person(context: _WordContext, is_unaccented: bool) -> Person | None:
    """`is_unaccented` means that the text has no accents, so a missing one is uninformative."""
    word = context.word
    if context.before in _to_set(lexicon.IRREGULAR["haber"]) and _PARTICIPLE.fullmatch(word.text):
        return Person.OTHER
    if not word.analyses:
        return _infer_unlisted_person(context)
    possible = {analysis.person for analysis in word.analyses}
    exact = {analysis.person for analysis in word.analyses if analysis.spelling == word.text} or possible
    if exact == {Person.PARTICIPLE}:
        return None
    if word.enclitic or (word.text.endswith(("r", "ndo")) and exact == {Person.OTHER}):
        is_noun = word.is_noun and context.before in _DETERMINERS
        return None if is_noun else Person.FIRST if exact == {Person.FIRST} else Person.OTHER
    if context.excludes_verb() or (word.is_noun and not context.requires_verb()):
        return None
    if word.text in ("esta", "estas") and not context.requires_verb() and not context.after.endswith(("ndo", "en")):
        return None
    is_loanword = word.text[-1] == "é" and not word.analyses[0].verb  # from French
    if is_loanword and context.subject not in _NOT_SUBJECTS and not context.clitics:
        return None
    if Person.FIRST in exact:
        return Person.OTHER if Person.OTHER in possible and _implies_third(context) else Person.FIRST
    if Person.OTHER in exact:
        return Person.OTHER
    return Person.FIRST if Person.FIRST in possible and _implies_first(context, is_unaccented) else Person.SHARED


def _implies_third(context: _WordContext) -> bool:
    """Return whether a form such as "gusto" means "gustó"."""
    if context.word.text[-1] != "o" or context.subject == "yo":
        return False
    if "se" in context.clitics and not context.clitics & _ARTICLES:
        return True
    if _is_form_of(context.word, lexicon.IMPERSONAL):
        return "me" in context.clitics or context.word.text not in ("existo", "importo", "intereso")
    if context.after_noun and "te" not in context.clitics:
        return not _is_form_of(context.word, lexicon.INWARD)
    return context.subject in _THIRD


def _implies_first(context: _WordContext, is_unaccented: bool) -> bool:
    """Return whether a form such as "llegue" means "llegué": no subjunctive or imperative is required."""
    if context.subject in _WISHES or "se" in context.clitics or _is_form_of(context.word, lexicon.IMPERSONAL):
        return False
    if context.subject and context.subject not in _OPENERS:
        return context.subject == "yo"
    narrated = _is_form_of(context.word, lexicon.NARRATED) and context.after not in ("usted", "su", "sus", "esto")
    return (is_unaccented and narrated) or bool(context.clitics & {"me", "te"})


def _is_form_of(word: _Word, verbs: str) -> bool:
    return any(analysis.verb in _to_set(verbs) for analysis in word.analyses)


def _resolve_shared_form(context: _WordContext, is_initial: bool, speaker_before: bool, speaker_after: bool) -> bool:
    """Disambiguate a form such as "tenía". `is_initial`: no verb or possible subject precedes it."""
    word = context.word
    if context.subject in _THIRD or "se" in context.clitics:
        return False
    if _is_form_of(word, "haber") and not _PARTICIPLE.fullmatch(context.after):
        return False
    if context.subject == "yo" or (context.after == "yo" and not _is_form_of(word, lexicon.IMPERSONAL)):
        return True
    if _is_form_of(context.next, lexicon.IMPERSONAL):  # "estaba lloviendo"
        return False
    if _is_form_of(word, lexicon.IMPERSONAL) or (context.subject and context.subject not in _OPENERS):
        return False
    if context.clitics & {"me", "nos"}:
        return "me" in context.clitics and _is_form_of(word, lexicon.REFLEXIVE)
    if word.text == "quisiera":
        return True
    if not word.text.endswith(("ba", "ía", "ia", "era")) or (_is_form_of(word, "ser") and context.subject != "cuando"):
        return False
    if _is_form_of(word, lexicon.INWARD):
        return is_initial or speaker_before
    if context.subject in ("que", "q", "como", "donde") and not _is_form_of(word, "estar tener poder ir haber"):
        return False  # a relative clause has a subject of its own
    return speaker_before or (is_initial and speaker_after)


def _classify_sentence(words: Sequence[_Word], is_unaccented: bool) -> Iterator[bool | None]:
    may_be_verb = (word.analyses or word.text.endswith(("o", "í", "se")) for word in words)
    contexts = [_WordContext(words, index) if flag else None for index, flag in enumerate(may_be_verb)]
    persons = [context and _infer_person(context, is_unaccented) for context in contexts]
    speaker = [
        word.text == "yo"
        or (person is Person.FIRST and "mos" not in word.text and not _is_form_of(word, lexicon.OPINION))
        for word, person in zip(words, persons, strict=True)
    ]
    is_initial = True
    for index, (word, context, person) in enumerate(zip(words, contexts, persons, strict=True)):
        if context and person is Person.SHARED:
            before, after = (any(speaker[max(0, index - _RADIUS) : index]), any(speaker[index : index + _RADIUS]))
            yield _resolve_shared_form(context, is_initial, before, after)
        else:
            yield None if person is None else person is Person.FIRST
        is_initial = is_initial and (not word.text or word.text in _OPENERS or word.text in _CLITICS)


def _flag_proper_nouns(tokens: Sequence[str]) -> Iterator[bool]:
    """Yield whether each token is cased like a name: "de Leo", "Leo Messi", "Lady Di", "siglo VI", "di Stéfano"."""
    has_mixed_case = any(map(str.islower, tokens))
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token.istitle():
            short_and_followed = len(token) < 6 and after.istitle()
            yield has_mixed_case and (before.isalpha() or before in (",", "(", "-") or short_and_followed)
        else:
            yield (token == "VI" and not before.isupper() and before != "") or (token == "di" and after.istitle())


def _analyze_tokens(tokens: Sequence[str]) -> tuple[list[_Word], list[bool | None]]:
    words = list(map(_analyze_word, tokens, _flag_proper_nouns(tokens), strict=False))
    is_unaccented = all(strip_accents(word.text) == word.text for word in words)
    ends = [index for index, token in enumerate(tokens) if token in _SENTENCE_END]
    sentences = (words[start:end] for start, end in pairwise([0, *ends, len(words)]))
    return words, [flag for sentence in sentences for flag in _classify_sentence(sentence, is_unaccented)]


def classify_verb_persons(words: Sequence[str]) -> list[bool | None]:
    """Return True for each first-person finite verb, False for other verbs, and None for other words.

    Punctuation in `words`, as separate items, improves the result.
    """
    return _analyze_tokens(words)[1]


def is_first_person(text: str) -> bool:
    """Return whether at least a third of the verbs and first-person pronouns in `text` are first-person."""
    words, flags = _analyze_tokens(_TOKEN.findall(text))
    first = flags.count(True) + sum(word.text in _PRONOUNS or word.enclitic.startswith(("me", "nos")) for word in words)
    return first > 0 and 2 * first >= flags.count(False)
