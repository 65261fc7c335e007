"""Signing in, input methods, small screens and isolation from other sites."""

import functools
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import TOKEN

from .helpers import MARKUP, PHONE, find_button, hold_requests, open_first_alert, send_messages


def test_the_printed_link_signs_in_once_and_leaves_no_secret_behind(open_page, server, http, expect):
    send_messages(http, "ana")
    page, requests = open_page("about:blank"), []
    page.on("request", requests.append)
    page.goto(server.link)
    page.locator(".item").first.click()
    expect(page.get_by_role("heading", name="ana")).to_be_visible()
    visited = page.context.new_cdp_session(page).send("Page.getNavigationHistory")["entries"][1:]
    assert {(entry["url"], "ana" in entry["title"]) for entry in visited} == {(f"{server.url}/console/", False)}
    assert all(request.url.startswith(server.url) and not request.headers.get("referer") for request in requests)
    storage = page.context.storage_state()
    assert storage["cookies"] == [] and TOKEN not in server.banner + json.dumps(storage)

    page.goto(server.link)  # already redeemed, but this browser is still signed in
    expect(page.locator(".item")).to_have_count(2)
    other_page = open_page(server.link)
    expect(other_page.get_by_role("alert")).to_contain_text("has been used")
    other_page.get_by_label("Link or token").fill(TOKEN)
    expect(other_page.get_by_role("alert")).to_have_count(0)
    other_page.keyboard.press("Enter")
    expect(other_page.locator(".item")).to_have_count(2)
    assert TOKEN not in json.dumps(other_page.context.storage_state())
    other_page.get_by_role("button", name="Sign out").click()
    expect(other_page.get_by_label("Link or token")).to_be_visible()
    assert other_page.evaluate("localStorage.length") == 0


def test_markup_in_an_id_a_note_a_name_and_a_resource_stays_text(open_page, http, expect):
    send_messages(http, MARKUP, message_id=MARKUP, display_name=MARKUP)
    page = open_page()
    page.locator(".item").first.click()
    card = page.locator(".alert.urgent")
    card.get_by_label("Note for the team").fill(MARKUP)
    card.get_by_label("Your name").fill(MARKUP)
    card.get_by_role("button", name="Save the note only").click()
    for selector in (".person h1 .name", ".person h1 .id"):
        expect(page.locator(selector)).to_have_text(MARKUP)
    for selector in (".trail .text", ".trail bdi", ".id", ".resources div > a"):
        expect(card.locator(selector)).to_have_text(MARKUP)
    expect(card.locator(".phone").first).to_have_attribute("href", "tel:+34900000000")
    expect(page.locator(".alert.depression .resources")).to_have_count(0)
    page.get_by_role("button", name="Erase this person").click()
    expect(page.locator("dialog .name")).to_have_text(MARKUP)
    assert (page.locator("body script, img[onerror]").count(), page.title()) == (0, "(2) erisk-edge")
    assert "TrustedHTML" in page.evaluate("try { document.body.innerHTML = '<b>' } catch (error) { error.message }")


def test_a_review_by_keyboard_alone(open_page, http, expect):
    records = send_messages(http, "ana", "bea", "bea")
    page = open_page()

    def press_tab_until_focused(target):
        expect(target).to_be_visible()
        for _ in range(40):
            if target.evaluate("node => node === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail("target is not focused after 40 Tab presses")

    press_tab_until_focused(page.locator(".item").first)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="bea")).to_be_focused()
    card = page.locator(".alert.urgent")
    expect(card).to_contain_text("doesn't keep what they write")
    expect(card).to_contain_text(records[-1]["message_id"])
    expect(page.locator(".chart svg")).to_have_count(3)
    press_tab_until_focused(card.get_by_label("Note for the team"))
    page.keyboard.type("hablamos")
    press_tab_until_focused(card.get_by_role("button", name="Confirm"))
    page.keyboard.press("Enter")
    expect(page.locator(".past")).to_have_count(1)
    press_tab_until_focused(page.locator(".alert.depression").get_by_role("button", name="Dismiss"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Next alert")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="ana")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(".item").first).to_be_focused()
    alerts = http.get("/v1/exports/bea").json()["alerts"]
    assert {alert["risk"]: (alert["status"], alert["reviews"][0]["note"]) for alert in alerts} == {
        "suicide": ("confirmed", "hablamos"),
        "depression": ("dismissed", ""),
    }


def test_on_a_phone_in_spanish_everything_fits(open_page, http, expect):
    send_messages(http, "x" * 256, display_name="y" * 256, url=f"https://example.org/{'z' * 500}")
    page = open_page(locale="es-MX", **PHONE)
    fits_viewport = "document.documentElement.scrollWidth <= 320"
    expect(page.locator(".item")).to_have_count(2)
    assert page.evaluate(fits_viewport)
    card = open_first_alert(page)
    page.get_by_text("Ver como tabla").tap()
    assert page.evaluate(fits_viewport) and page.locator(".queue").is_hidden()
    assert card.locator(".resources li > div").last.bounding_box()["width"] > 200
    expect(card.locator(".phone").last).to_have_attribute("href", "tel:+3491900123456;ext=2345")
    find_button(page, "Probar").tap()
    page.locator(".example").first.tap()
    expect(page.locator(".scores li")).to_have_count(3)
    expect(page.locator(".scores")).to_be_in_viewport(ratio=1)
    find_button(page, "English").tap()
    page.reload()
    expect(page.get_by_role("heading", name="Try a conversation")).to_be_visible()
    expect(page.locator("html")).to_have_attribute("lang", "en")


def test_a_download_is_current_and_withdrawal_stops_the_reading(open_page, http, expect):
    send_messages(http, "..")
    page = open_page()
    open_first_alert(page)
    hold_requests(page, "**/queue?*")  # suspends polling
    send_messages(http, "..")
    with page.expect_download() as download:
        find_button(page, "Download their data").click()
    export = json.loads(download.value.path().read_text())
    assert (export["subject"], export["assessment"]["messages_seen"]) == ("..", 2)
    for button_name, expected_count in (("Cancel", 2), ("Erase and stop reading", 0)):
        find_button(page, "Withdraw this person").click()
        find_button(page, button_name).click()
        expect(page.locator("dialog")).to_have_count(0)
        send_messages(http, "..")
        assert len(http.get("/v1/alerts").json()) == expected_count


def test_the_scratch_pad_follows_a_conversation_and_stores_nothing(open_page, server, http, expect):
    texts = ["hola a todos", MARKUP, "llevo semanas sin ganas"]
    page = open_page()
    page.get_by_role("button", name="Try it").click()
    for text in texts:
        page.keyboard.type(text)
        page.keyboard.press("Enter")
    expect(page.locator(".pad li:not(.pending) .text")).to_have_text(texts)
    stored = b"".join(path.read_bytes() for path in server.log.parent.rglob("state.db*"))
    assert stored and texts[-1].encode() not in stored
    assert http.get("/v1/subjects/scratch").status_code == 404
    assert "ganas" not in json.dumps([page.context.storage_state(), page.evaluate("[history.state, sessionStorage]")])
    risks = http.post("/v1/messages", json=[{"subject": "ana", "text": text} for text in texts]).json()[-1]["risks"]
    expected = [str(round(100 * risks[name])) for name in ("suicide", "depression", "anxiety")]
    expect(page.locator("figcaption strong")).to_have_text(expected)
    page.get_by_role("button", name="Remove the last").click()
    expect(page.locator(".pad .text")).to_have_text(texts[:2])


def test_both_languages_have_the_same_words(open_page):
    shape = """async (code) => JSON.stringify((await import(`./${code}.js`)).default,
        (_, value) => typeof value === "object" ? value : typeof value)"""
    page = open_page()
    assert json.loads(page.evaluate(shape, "es")) == json.loads(page.evaluate(shape, "en"))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"], ids=["another port", "another site"])
def test_another_site_can_neither_read_nor_act_nor_frame(open_page, server, http, expect, tmp_path, host):
    send_messages(http, "ana")
    console, request_headers = open_page(), []
    expect(console.locator(".item")).to_have_count(2)
    (tmp_path / "index.html").write_text(f'<iframe src="{server.url}/console/"></iframe>')

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            request_headers.append(self.headers)

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as other:
        threading.Thread(target=other.serve_forever, args=(0.05,), daemon=True).start()
        page = console.context.new_page()
        page.goto(f"http://{host}:{other.server_port}/")
        other.shutdown()
    assert request_headers and not any("cookie" in headers or "authorization" in headers for headers in request_headers)
    assert page.frames[1].url.startswith("chrome-error:")

    attempt = (
        "([url, options]) => fetch(url, { credentials: 'include', ...options }).then(r => r.type, () => 'blocked')"
    )
    erase = {"method": "POST", "mode": "no-cors", "body": '{"subject": "ana"}'}
    with page.expect_response("**/erase") as response_info:
        assert page.evaluate(attempt, [f"{server.url}/v1/console/erase", erase]) == "opaque"
    assert response_info.value.status == 401
    for options in ({}, {"headers": {"Authorization": f"Bearer {TOKEN}"}}):
        assert page.evaluate(attempt, [f"{server.url}/v1/console/queue", options]) == "blocked"
    assert len(http.get("/v1/alerts").json()) == 2
