"""No verdict applies to anything that the reviewer has not seen."""

from .helpers import (
    find_button,
    get_alert,
    get_center,
    hold_requests,
    open_first_alert,
    review_alert,
    send_messages,
    trigger_poll,
)


def test_an_alert_that_appears_on_an_open_page_needs_acknowledging(open_page, http, expect):
    send_messages(http, "ana")
    review_alert(http, get_alert(http), "dismissed")
    page = open_page(viewport={"width": 1300, "height": 1200})
    dismiss_button = find_button(open_first_alert(page), "Dismiss")
    expect(dismiss_button).to_be_enabled()
    pointer = get_center(dismiss_button)
    send_messages(http, "ana")
    trigger_poll(page)
    card = page.locator(".alert.urgent:not(.past)")
    expect(card.get_by_role("alert")).to_contain_text("has just arrived")
    expect(find_button(card, "I have read it")).to_be_enabled()  # the pointer lock has expired
    page.mouse.click(*pointer)
    page.mouse.click(*get_center(find_button(card, "Dismiss")))
    find_button(card, "I have read it").dblclick()
    find_button(card, "Confirm").click()
    expect(card).to_have_count(0)
    assert [review["status"] for review in get_alert(http)["reviews"]] == ["confirmed"]


def test_a_button_that_has_just_moved_ignores_the_pointer(open_page, http, expect):
    send_messages(http, "ana")
    page = open_page(viewport={"width": 1300, "height": 1600})
    open_first_alert(page)
    dismiss_button = find_button(page.locator(".alert.depression"), "Dismiss")
    expect(dismiss_button).to_be_enabled()
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
    requests = []
    page.on("request", lambda request: request.url.endswith("/review") and requests.append(request))
    http.post(f"/v1/alerts/{get_alert(http)['id']}/notes", json={"note": "moves what is below"})
    trigger_poll(page)
    expect(page.locator(".trail")).to_be_visible()
    page.mouse.click(*get_center(dismiss_button))
    page.clock.run_for(1000)
    find_button(page.locator(".alert.depression"), "Confirm").click()
    expect(page.locator(".past")).to_have_count(1)
    assert [request.post_data_json["status"] for request in requests] == ["confirmed"]


def test_a_colleagues_verdict_is_not_overturned_unseen(open_page, http, expect):
    send_messages(http, "ana")
    eva, luis = open_page(name="Eva"), open_page(name="Luis")
    eva_card, luis_card = open_first_alert(eva), open_first_alert(luis)
    luis_card.get_by_label("Note for the team").fill("parece una broma")
    held = hold_requests(luis, "**/review")
    find_button(luis_card, "Dismiss").click()
    find_button(eva_card, "Confirm").click()
    expect(eva.locator(".past")).to_contain_text("Confirmed by Eva")
    with luis.expect_response("**/review") as response_info:
        held.pop().continue_()
    assert (response_info.value.status, get_alert(http)["status"]) == (409, "confirmed")
    expect(luis_card.get_by_role("alert")).to_contain_text("Confirmed by Eva")
    expect(find_button(luis_card, "Dismiss")).to_be_disabled()

    luis.unroute("**/review")
    find_button(luis_card, "I have read it").click()
    find_button(luis_card, "Dismiss").click()
    expect(luis.locator(".past")).to_contain_text("Dismissed by Luis")
    trail = [(review["reviewer"], review["note"]) for review in get_alert(http)["reviews"]]
    assert trail == [("Eva", ""), ("Luis", "parece una broma")]


def test_later_messages_and_a_new_raising_block_a_verdict(open_page, http, expect):
    send_messages(http, "ana")
    page = open_page()
    suicide_card, depression_card = open_first_alert(page), page.locator(".alert.depression")
    held = hold_requests(page, "**/review")
    find_button(depression_card, "Dismiss").click()
    send_messages(http, "ana", "ana")
    with page.expect_response("**/review"):
        held.pop().continue_()
    expect(depression_card.get_by_role("alert")).to_contain_text("has written again")
    expect(depression_card.locator(".follow-ups")).to_contain_text("2 later messages. The signal is now")
    expect(suicide_card.get_by_role("alert")).to_contain_text("raised this alert again")
    for card in (suicide_card, depression_card):
        expect(find_button(card, "Dismiss")).to_be_disabled()
    assert len(http.get("/v1/alerts").json()) == 2


def test_colleagues_see_who_has_taken_an_alert(open_page, http, expect):
    send_messages(http, "ana")
    eva, unnamed = open_page(name="Eva"), open_page()
    eva_card, card = open_first_alert(eva), open_first_alert(unnamed)
    expect(eva.locator(".moderator")).to_have_text("Eva")
    expect(eva.get_by_label("Your name")).to_have_count(0)
    find_button(eva_card, "Take it").click()
    expect(find_button(eva_card, "Release")).to_be_visible()
    trigger_poll(unnamed)
    expect(unnamed.locator(".item").first).to_contain_text("Taken by Eva")
    find_button(card, "Take over").click()
    expect(card.get_by_label("Your name")).to_be_focused()
    unnamed.keyboard.type("Eva")
    find_button(card, "Confirm").click()
    expect(card.get_by_role("alert")).to_contain_text("their own sign-in")
    card.get_by_label("Your name").fill("Marta")
    expect(card.get_by_role("alert")).to_have_count(0)
    find_button(card, "Take over").click()
    find_button(card, "Release").click()
    expect(card.locator(".assignment")).to_contain_text("Nobody has taken")
    trail = [(review["action"], review["reviewer"]) for review in get_alert(http)["reviews"]]
    assert trail == [("take", "Eva"), ("take", "Marta"), ("release", "Marta")]
