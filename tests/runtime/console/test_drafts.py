"""Typed text survives every event but signing out and erasure, which leave no trace."""

import pytest

from erisk_edge.server.auth import CredentialSigner
from harness import TOKEN, create_client

from .helpers import (
    dump_browser_state,
    find_button,
    get_alert,
    get_caret,
    hold_requests,
    open_first_alert,
    send_messages,
    trigger_poll,
)

SUBJECT = "ana.garcía"


def get_session_key(page):
    return page.evaluate("localStorage['erisk-edge.key']")


def get_notes(http):
    return [review["note"] for review in get_alert(http)["reviews"]]


def test_a_draft_and_its_caret_survive_changes_a_reload_and_the_sessions_end(open_page, server, http, expect):
    send_messages(http, "ana")
    page, colleague = open_page(name="Eva"), open_page()
    card = open_first_alert(page)
    field = card.get_by_label("Note for the team")
    field.fill("[]")
    page.keyboard.press("ArrowLeft")

    def assert_typing_continues(character, expected_text):
        expect(field).to_be_focused()
        page.keyboard.type(character)
        assert get_caret(field) == [expected_text, len(expected_text) - 1, True]

    send_messages(http, "ana")
    trigger_poll(page)
    expect(card).to_contain_text("raised this alert again")
    assert_typing_continues("a", "[a]")
    find_button(open_first_alert(colleague), "Confirm").click()
    expect(colleague.locator(".past")).to_have_count(1)
    trigger_poll(page)
    expect(card).to_contain_text("That verdict is new")
    assert_typing_continues("b", "[ab]")
    page.reload()
    assert_typing_continues("c", "[abc]")
    with create_client(server.url, get_session_key(page)) as client:
        client.delete("/v1/console/session").raise_for_status()
    trigger_poll(page)
    expect(page.get_by_text("Your unsaved note stays")).to_be_visible()
    page.goto(CredentialSigner(TOKEN).build_login_link(server.url, "Eva"))
    assert_typing_continues("d", "[abcd]")

    page.goto(CredentialSigner(TOKEN).build_login_link(server.url, "Luis"))
    expect(page.locator(".moderator")).to_have_text("Luis")
    assert "[abcd]" not in dump_browser_state(page)


def test_a_pending_save_shows_and_keeps_what_is_typed_meanwhile(open_page, http, expect):
    send_messages(http, "ana")
    page = open_page()
    card = open_first_alert(page)
    field, held = card.get_by_label("Note for the team"), hold_requests(page, "**/notes")
    field.fill("Llamé. ")
    find_button(card, "Save the note only").click()
    expect(card.locator(".save-state")).to_have_text("Saving…")
    field.focus()
    page.keyboard.type("Volveré")
    page.keyboard.press("ArrowLeft")
    held.pop().continue_()
    expect(card.locator(".trail .text")).to_have_text("Llamé.")
    assert get_caret(field) == ["Volveré", 6, True]


def test_a_retry_is_one_note_and_a_repetition_is_two(open_page, http, expect):
    send_messages(http, "ana")
    page, request_ids = open_page(), []
    card = open_first_alert(page)
    field, save_button = card.get_by_label("Note for the team"), find_button(card, "Save the note only")
    page.on(
        "request", lambda sent: sent.url.endswith("/notes") and request_ids.append(sent.post_data_json["request_id"])
    )

    def drop_response(route):
        route.fetch()
        route.abort()

    page.route("**/console/subject", lambda route: route.abort())
    page.route("**/notes", drop_response, times=1)
    field.fill("Llamé, no contesta")
    save_button.click()
    expect(card.locator(".save-state")).to_have_text("Not saved yet.")
    save_button.click()
    expect(field).to_have_value("")
    assert get_notes(http) == ["Llamé, no contesta"]

    page.unroute("**/console/subject")
    page.route("**/notes", drop_response, times=1)
    field.fill("Llamé, no contesta")
    save_button.click()
    expect(field).to_have_value("")  # the next poll finds the request in the trail
    expect(page.get_by_role("alert")).to_have_count(0)
    assert get_notes(http) == ["Llamé, no contesta"] * 2
    assert request_ids[0] == request_ids[1] != request_ids[2]


def test_signing_out_clears_every_tab_before_the_server_responds(open_page, server, http, expect):
    send_messages(http, SUBJECT)
    page = open_page()
    open_first_alert(page).get_by_label("Your name").fill("Luisa")
    other_tab = page.context.new_page()
    other_tab.goto(f"{server.url}/console/")
    for tab in (page, other_tab):
        open_first_alert(tab).get_by_label("Note for the team").fill("borrador")
    key, held = get_session_key(page), hold_requests(page, "**/v1/console/session")
    find_button(page, "Sign out").click()
    assert page.locator(".alert, .item").count() == 0
    for tab in (page, other_tab):
        expect(tab.get_by_label("Link or token")).to_be_visible()
        assert tab.evaluate("localStorage.length + sessionStorage.length") == 0
        assert not [text for text in (SUBJECT, "Luisa", "borrador") if text in dump_browser_state(tab)]
    expect(page.locator(".revoking")).to_be_visible()
    held.pop().continue_()
    expect(page.locator(".revoking")).to_have_count(0)
    with create_client(server.url, key) as client:
        assert client.get("/v1/console/queue").status_code == 401


@pytest.mark.parametrize("is_viewing", [True, False], ids=["on the person's page", "on another page"])
def test_erasure_leaves_no_trace_in_either_browser(open_page, http, expect, is_viewing):
    send_messages(http, SUBJECT, display_name="Anita")
    page, colleague = open_page(), open_page()
    page.get_by_label("Search").fill(SUBJECT)
    for browser_page in (page, colleague):
        open_first_alert(browser_page).get_by_label("Note for the team").fill("borrador")
    if not is_viewing:
        find_button(colleague, "Help").click()
    find_button(page, "Erase this person").click()
    find_button(page, "Erase for good").click()
    expect(page.get_by_role("status")).to_contain_text("has been erased")
    trigger_poll(colleague)
    expect(colleague).to_have_title("erisk-edge")
    for browser_page in (page, colleague):
        for navigate in (browser_page.go_back, browser_page.go_forward):
            expect(browser_page.locator(".name")).to_have_count(0)
            assert not [text for text in (SUBJECT, "Anita", "borrador") if text in dump_browser_state(browser_page)]
            navigate()


def test_the_scratch_pad_keeps_messages_through_an_outage(open_page, expect):
    page, texts = open_page(), ["uno", "dos", "tres"]
    find_button(page, "Try it").click()
    page.context.set_offline(True)
    for text in texts:
        page.keyboard.type(text)
        page.keyboard.press("Enter")
    expect(page.locator(".pending .text")).to_have_text(texts)
    expect(page.locator(".pad").get_by_role("alert")).to_contain_text("doesn't answer")
    page.context.set_offline(False)
    expect(page.locator(".pad li:not(.pending) .text")).to_have_text(texts)
    expect(page.get_by_role("alert")).to_have_count(0)
