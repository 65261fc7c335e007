"""How each kind of alert, its evidence and stale scores are shown."""

import json
import sqlite3
from contextlib import closing

from erisk_edge import Monitor
from erisk_edge.inference.bundle import MANIFEST, Bundle
from erisk_edge.service.model_migration import switch_model
from harness import Server, create_client

from ..conftest import build_alerting_bundle
from .helpers import find_button, open_first_alert, send_messages, trigger_poll

RISKS = ("depression", "self_harm", "third_party", "suicide")


def replace_level_thresholds(bundle, threshold):
    manifest = json.loads(bundle.files[MANIFEST])
    manifest["suicide_levels"] = dict.fromkeys(manifest["suicide_levels"], threshold)
    return Bundle(dict(bundle.files) | {MANIFEST: json.dumps(manifest).encode()}, bundle.origin)


def test_imminent_comes_first_and_each_risk_is_explained(open_page, tiny_bundle, tmp_path, expect):
    bundle, store = build_alerting_bundle(tiny_bundle(labels=RISKS, levels=True), *RISKS), tmp_path / "state.db"
    with Monitor(replace_level_thresholds(bundle, 1), store) as monitor:
        monitor.observe("older", "hola")
    switch_model(store, replace_level_thresholds(bundle, 0))
    (tmp_path / "phrases.txt").write_text("coger el tren azul\n")
    flags = "--store", store, "--alert-phrases", tmp_path / "phrases.txt"
    with Server(tmp_path, *flags) as server, create_client(server.url) as http:
        send_messages(http, "ana", text="voy a coger el tren azul")
        page = open_page(server.link)
        expect(page.locator(".list h2")).to_have_text(["Act now", "See to these first", "Other signals"])
        expect(page.locator(".item").first).to_contain_text("Possible imminent danger")
        card = open_first_alert(page)
        expect(card.locator(".badge")).to_contain_text("Possible imminent danger")
        expect(card.locator(".level")).to_have_text("A plan, farewell or attempt")
        expect(page.locator(".alert .resources")).to_contain_text(["your country's help lines"] * 4)
        expect(page.locator(".alert", has_text="Possible self-harm")).to_have_count(1)
        expect(page.locator(".alert", has_text="Someone else may be")).to_contain_text("writer is not the one at risk")
        expect(page.locator(".alert", has_text="A phrase on the alert list").locator(".strength")).to_have_count(0)

        send_messages(http, "bea")
        trigger_poll(page)
        expect(page.get_by_role("status")).to_contain_text("New alert: possible imminent danger")
        find_button(page.locator(".banner.imminent"), "Open it").click()
        expect(page.locator(".person h1")).to_have_text("bea")


def test_the_previous_models_scores_are_marked_as_stale(
    open_page, always_alerting_bundle, tiny_bundle, tmp_path, expect
):
    store = str(tmp_path / "store" / "state.db")
    with Monitor(always_alerting_bundle, store) as monitor:
        monitor.observe("ana", "hola")
        monitor.observe("ana", "qué tal")
    switch_model(store, tiny_bundle(seed=1, labels=("depression", "anxiety", "suicide", "gambling")))
    with Server(tmp_path, "--store", store) as server, create_client(server.url) as http:
        page = open_page(server.link)
        open_first_alert(page)
        expect(page.locator(".notice.stale")).to_contain_text("These scores are the previous model's")
        expect(page.locator("figure.urgent .line")).to_have_class(["line stale"])
        expect(page.locator("figure", has_text="gambling").locator("strong")).to_have_text("–")
        send_messages(http, "ana")
        trigger_poll(page)
        expect(page.locator(".notice.stale")).to_contain_text("the new one has read little")
        expect(page.locator("figure.urgent .line")).to_have_class(["line stale", "line"])


def test_a_damaged_alert_is_reported_and_can_be_reviewed(open_page, always_alerting_bundle, tmp_path, expect):
    with Monitor(always_alerting_bundle, store := tmp_path / "state.db") as monitor:
        monitor.observe("ana", "hola")
    with closing(sqlite3.connect(store, autocommit=True)) as connection:
        for table in ("alerts", "subjects"):
            connection.execute(f"UPDATE erisk_{table} SET record = x'00ff'")
    with Server(tmp_path, "--store", store) as server:
        page = open_page(server.link)
        card = open_first_alert(page)
        expect(card).to_contain_text("This alert's record is damaged")
        expect(page.get_by_text("Damaged records: 2")).to_be_visible()
        find_button(card, "Confirm").click()
        expect(page.locator(".past .verdict")).to_contain_text("Confirmed")


def test_the_demo_shows_evidence_and_follow_ups_and_its_own_sign_in_advice(open_page, tmp_path, expect):
    text = "😭😭 <b>tengo</b> depresión y quiero quitarme la vida"
    with Server(tmp_path, "--demo") as server, create_client(server.url) as http:
        signed_out = open_page(f"{server.url}/console/")
        expect(signed_out.locator("main")).to_contain_text("newest link in the terminal")
        expect(signed_out.locator("main")).not_to_contain_text("console-link")
        send_messages(http, "zoe", text=text)
        send_messages(http, "zoe", text="mañana hay partido")
        page = open_page(server.link)
        page.locator(".item.urgent", has_text="zoe").first.click()
        card = page.locator(".alert.urgent").first
        message = card.locator(".alert-messages .with-text").first
        expect(message.locator(".text")).to_have_text(text)
        expect(message.locator("mark")).to_have_text(["depresión"])
        expect(message.locator(".voice")).to_be_visible()
        expect(card.locator(".follow-ups .text")).to_have_text(["mañana hay partido"])
