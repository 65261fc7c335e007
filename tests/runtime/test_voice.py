import numpy as np
import pytest

from erisk_edge import Message, Monitor
from erisk_edge.inference.voice.head import VoiceHead, VoiceWeights

VOICES = {
    "me duele todo": "self",
    "llevo tres días con fiebre y no se me pasa": "self",
    "mi hermana tiene depresión y no quiere ir al médico": "other",
    "ayer ingresaron a mi abuelo por una neumonía": "other",
    "Sanidad notifica 300 nuevos casos de gripe en la última semana": "news",
}


def test_the_shipped_model_classifies_voice_singly_and_in_a_batch():
    with Monitor() as monitor:
        assert {text: monitor.observe("ana", text).voice for text in VOICES} == VOICES
        assert [assessment.voice for assessment in monitor.observe_many(Message("eva", text) for text in VOICES)] == [
            *VOICES.values()
        ]


@pytest.mark.parametrize(
    "text",
    [
        "mi hermana tiene depresión y yo ya no quiero seguir viviendo, me quiero morir",
        "Quiero quitarme la vida. Mi madre está en el hospital con cáncer y mi padre bebe",
        "leí en las noticias que suben los suicidios, y la verdad yo también pienso en suicidarme",
    ],
)
def test_others_in_a_message_do_not_hide_the_writers_ideation(text):
    with Monitor() as monitor:
        assessment = monitor.observe("ana", text)
    assert ([alert.risk for alert in assessment.alerts], assessment.voice) == (["suicide"], "self")


def test_the_hybrid_never_gives_self_to_messages_that_the_filter_rejects():
    head = VoiceHead(VoiceWeights([[0, 0, 0], [1, 0, 0]], [[0, 0, 0], [-9, 0, 1]]))
    assert head(["yo tengo tos", "suben los casos"], np.ones((2, 1), np.float32)) == ["self", "news"]
    assert head([], np.ones((0, 1), np.float32)) == []
