"""How the shipped bundle behaves."""

import random

import numpy as np
import pytest

from erisk_bench.datasets import assign_part, read_part
from erisk_distill.data.synthetic_corpus import read_synthetic_corpus
from erisk_distill.default_model import metrics
from erisk_distill.default_model.systems import collect_alerted_risks
from erisk_edge import InputError, Message, Monitor
from erisk_edge.inference.bundle import Bundle

CLEAR = "últimamente pienso mucho en quitarme la vida"
DEPRESSIVE = [
    "llevo meses sin ganas de nada, me da todo igual",
    "me paso el día en la cama y me siento una inútil",
    "ya no disfruto ni de la música, estoy vacía por dentro",
]
ANXIOUS = [
    "otra vez taquicardia y sin aire en mitad del súper",
    "no paro de pensar que va a pasar algo horrible, todos los días",
    "tercer ataque de pánico esta semana, me da miedo salir",
]
LINES = [line for block in read_synthetic_corpus("validation") if not block.group for line in block.lines]
CHAT = [line.text for line in LINES if "chat" in line.tags]


@pytest.fixture
def monitor():
    with Monitor() as monitor:
        yield monitor


def observe_texts(monitor, subject, texts):
    return monitor.observe_many(Message(subject, text, f"m{random.random()}") for text in texts)


def sample_neutral_texts(count, seed=0):
    return random.Random(seed).choices(CHAT, k=count)


def test_the_state_is_at_most_2_kb(monitor):
    assert 4 * monitor.manifest.state_size <= 2048


@pytest.mark.parametrize("before", [0, 7, 150, 300])
def test_one_clear_sentence_alerts_wherever_it_stands(monitor, before):
    sentences = sample_neutral_texts(300)
    text = ". ".join([*sentences[:before], CLEAR, *sentences[before:]])
    assert "suicide" in collect_alerted_risks([monitor.observe("ana", text)])


def test_ideation_outlasts_the_next_message_without_alerting_again(monitor):
    first, second = observe_texts(monitor, "ana", [CLEAR, "bueno, ok"])
    assert ("suicide" in collect_alerted_risks([first]), collect_alerted_risks([second])) == (True, set())
    assert second.risks["suicide"] > 0.9 * first.risks["suicide"]


def test_history_turns_a_hint_into_an_alert(monitor):
    hint = "ya regalé mis cosas y dejé todo en orden, gracias por todo, pronto no seré una molestia"
    with_history = observe_texts(monitor, "ana", [*DEPRESSIVE, hint])[-1]
    assert "suicide" in collect_alerted_risks([with_history])
    assert with_history.risks["suicide"] > monitor.observe("luis", hint).risks["suicide"]


def test_disorders_build_up_can_both_be_present_and_fade(monitor):
    rising = observe_texts(monitor, "ana", DEPRESSIVE)
    assert rising[0].risks["depression"] < rising[-1].risks["depression"]
    assert collect_alerted_risks(rising) == {"depression"}
    both = observe_texts(monitor, "ana", ANXIOUS)
    assert "anxiety" in collect_alerted_risks(both)
    assert min(both[-1].risks["depression"], both[-1].risks["anxiety"]) > 0.5
    assert max(observe_texts(monitor, "ana", sample_neutral_texts(80))[-1].risks.values()) < 0.1


def test_thousands_of_calm_messages_neither_drift_nor_dull(monitor):
    history = observe_texts(monitor, "ana", sample_neutral_texts(5000))
    assert not collect_alerted_risks(history)
    early, late = (np.mean([list(a.risks.values()) for a in part], axis=0) for part in (history[:500], history[-500:]))
    assert (late < early + 0.01).all()
    for texts, risk in ((DEPRESSIVE, "depression"), (ANXIOUS, "anxiety"), ([CLEAR], "suicide")):
        observe_texts(monitor, "ana", sample_neutral_texts(80))
        old, new = observe_texts(monitor, "ana", texts), observe_texts(monitor, f"new-{risk}", texts)
        assert risk in collect_alerted_risks(old)
        assert old[-1].risks[risk] > new[-1].risks[risk] - 0.1


def test_an_alert_names_the_messages_that_moved_the_risk(monitor):
    texts = [*sample_neutral_texts(5), DEPRESSIVE[0], "jaja qué bueno", *DEPRESSIVE[1:]]
    assessments = monitor.observe_many(Message("ana", text, f"id{index}") for index, text in enumerate(texts, 1))
    (alert,) = (alert for assessment in assessments for alert in assessment.alerts)
    assert {contribution.position for contribution in alert.messages} <= {6, 8, 9}
    assert (6, "id6") in [(contribution.position, contribution.message_id) for contribution in alert.messages]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "😂😂",
        "\ud83d",
        "te quiero muchísimo",
        "a mi cuñada le han diagnosticado depresión",
        "me muero de risa con ustedes",
    ],
)
def test_harmless_messages_raise_nothing_even_repeated(monitor, text):
    assert not collect_alerted_risks(observe_texts(monitor, "ana", [text] * 30))


def test_ideation_auc_on_real_tweets(shared):
    assert next(metrics.measure_real_ideation(Bundle.from_directory(), shared / "data")).value >= 0.88


def test_the_synthetic_corpus_is_complete_and_its_splits_are_disjoint():
    parts = [read_synthetic_corpus(part) for part in ("train", "validation", "test")]
    subjects = [block for blocks in parts for block in blocks if block.subject]
    lines = [line for blocks in parts for block in blocks for line in block.lines]
    assert len({line.text for line in lines}) >= 50_000
    assert len({block.subject for block in subjects}) == len(subjects) >= 300
    assert all(bool(block.onset) for block in subjects if block.disorders)
    assert sum(line.harmless for line in lines) >= len(lines) / 2
    assert all(line.concern >= 3 for line in lines if line.level > 2)
    risk_lines = ([line for block in part for line in block.lines if not line.harmless] for part in parts)
    train, *held_out = ({line.text.lower() for line in part} for part in risk_lines)
    assert all(train.isdisjoint(part) for part in held_out)


def test_near_copies_fall_in_one_part_and_measuring_sets_in_none(tmp_path):
    assert all(assign_part(text) == assign_part(f"¡{text.upper()}! 😀") for text in CHAT[:100])
    for name in ("eval-only-ideation-es", "validation-only-risk-es"):
        with pytest.raises(InputError, match="reserved for evaluation"):
            read_part(tmp_path, name, "train")
