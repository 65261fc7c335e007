import pytest

from erisk_edge import InputError, Monitor, to_json
from erisk_edge.service.review_labels import derive_label

from .conftest import build_alerting_bundle, get_risks

PHRASES = ["desvivirme", "Coger el autobús", "kms", "la llave", "acabo", "eso", "🪦", "clave 10"]


@pytest.fixture(scope="module")
def monitor(model):
    return Monitor(build_alerting_bundle(model), alert_phrases=PHRASES)


@pytest.mark.parametrize(
    "text",
    [
        "quiero DESVIVIRME!!",
        "¡desvivirme!",
        "voy a coger el autobus",
        "cóger  el\nautobús.",
        "#cogerelautobus",
        "d3sv1v1rm3",
        "de$v!virme",
        "voy a d e s v i v i r m e",
        "d.e.s.v.i.v.i.r.m.e",
        "des-vivirme",
        "desviviiiirmeee",
        "des||viv||irme",
        "~~desvivirme~~",
        "des\u00advi\u200bvirme",
        "𝐝𝐞𝐬𝐯𝐢𝐯𝐢𝐫𝐦𝐞",
        "dеsvіvіrmе",
        "1a 11ave",
        "k m s",
        "es0",
        "ya está🪦",
        "clave 10",
        "> cita\nkms",
    ],
)
def test_a_phrase_alerts_in_any_disguise(monitor, text):
    assert get_risks(monitor.scratch().observe("ana", text)) == ["phrase"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "coger el tren",
        "corrí 10kms",
        "kmsx",
        "queso",
        "son 350",
        "llevar a cabo",
        "la lave",
        "clave 100",
        "> kms\nte ayudo",
    ],
)
def test_other_words_and_quotes_do_not_alert(monitor, text):
    assert monitor.scratch().observe("ana", text).alerts == []


def test_a_phrase_alert_is_acute_and_stores_no_text(model, store, tmp_path):
    (tmp_path / "phrases.txt").write_text("# comment\n\ndesvivirme\n", "utf-8-sig")
    with Monitor(build_alerting_bundle(model, "anxiety"), store, alert_phrases=tmp_path / "phrases.txt") as monitor:
        assert get_risks(monitor.observe("ana", "comment", "m1")) == ["anxiety"]
        assert get_risks(monitor.observe("ana", "desvivirme", "m1")) == ["phrase"]  # an edit
        alert = monitor.alerts()[0]
        assert (alert.risk, alert.urgency, alert.messages[0].message_id) == ("phrase", "acute", "m1")
        assert b"desvivirme" not in to_json(list(monitor.export()))
        assert derive_label([monitor.review(alert.id, "confirmed")]) is None


@pytest.mark.parametrize("phrases", ["kms", [" "], ["..."], [None], ["a" * 201]])
def test_invalid_phrases_are_refused(model, phrases):
    with pytest.raises(InputError, match="phrase"):
        Monitor(model, alert_phrases=phrases)


def test_the_writers_suicide_level_does_not_make_other_alerts_imminent(tiny_bundle):
    bundle = build_alerting_bundle(
        tiny_bundle(labels=("suicide", "third_party"), levels=True), "suicide", "third_party"
    )
    with Monitor(bundle, alert_phrases=["kms"]) as monitor:
        monitor.manifest.suicide_levels["imminent"] = 0
        actual = {alert.risk: (alert.urgency, alert.suicide_level) for alert in monitor.observe("ana", "kms").alerts}
    assert actual == {"suicide": ("imminent", "imminent"), "third_party": ("acute", None), "phrase": ("acute", None)}
