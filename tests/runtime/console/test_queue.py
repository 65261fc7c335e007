"""The queue, search, and the status of the connection and of deliveries."""

from harness import Server, create_client

from .helpers import find_button, get_alert, open_first_alert, review_alert, send_messages, trigger_poll


def test_the_queue_is_live_and_an_outage_blanks_nothing(open_page, http, expect):
    send_messages(http, "ana")
    review_alert(http, get_alert(http, risk="depression"), "confirmed")
    page = open_page()
    expect(page.locator(".item")).to_have_count(1)
    send_messages(http, "bea")
    expect(page.locator(".item .name")).to_have_text(["ana", "bea", "bea"])
    expect(page.locator(".item .risk")).to_have_text(["Possible suicidal thoughts"] * 2 + ["Signs of depression"])
    expect(page.get_by_role("status")).to_contain_text("new alert to see to first")
    expect(page).to_have_title("(3) erisk-edge")
    find_button(page, "Confirmed").click()
    expect(page.locator(".item.closed")).to_have_count(1)
    open_first_alert(page)
    page.keyboard.press("Escape")

    page.context.set_offline(True)
    find_button(page, "To review").click()
    expect(page.get_by_role("alert")).to_contain_text("No connection")
    expect(page.locator(".item")).to_have_count(3)
    expect(open_first_alert(page)).to_contain_text("Possible suicidal thoughts")
    find_button(page, "Confirmed").click()
    expect(page.locator(".item.closed")).to_have_count(1)
    page.context.set_offline(False)
    expect(page.get_by_text("No connection")).to_have_count(0)


def test_a_new_acute_alert_behind_fifty_is_listed_and_announced(open_page, http, expect):
    send_messages(http, *(f"s{index}" for index in range(55)))
    page = open_page()
    expect(find_button(page, "Show more (60)")).to_be_visible()
    send_messages(http, "nueva")
    trigger_poll(page)
    expect(page.get_by_role("status")).to_contain_text("new alert to see to first")
    expect(page.locator(".item .name").first).to_have_text("nueva")
    assert page.get_by_label("Search").bounding_box()["y"] < 300
    find_button(page, "Show more (62)").click()
    expect(page.locator(".item")).to_have_count(100)


def test_closed_alerts_show_and_sort_by_their_verdict(open_page, http, expect):
    send_messages(http, "ana", "bea", "cris", time="2020-01-01T00:00:00Z")
    for subject, reviewer in (("bea", "Marta"), ("cris", "Alba"), ("ana", "Zoe")):
        review_alert(http, get_alert(http, subject), "dismissed", reviewer)
    page = open_page()
    find_button(page, "Dismissed").click()
    expect(page.locator(".item .detail")).to_have_text([f"Dismissed by {name}" for name in ("Zoe", "Alba", "Marta")])
    assert not page.locator(".item time[datetime^='2020']").count()
    page.get_by_label("Sort by").select_option("reviewer")
    expect(page.locator(".item .name")).to_have_text(["cris", "bea", "ana"])


def test_search_matches_part_of_an_id_a_name_or_a_link(open_page, http, expect):
    send_messages(http, "user123", display_name="José Ñúñez", url="https://t.me/c/777/42")
    send_messages(http, "bea")
    page = open_page()
    for search in ("jose nu", "SER12", "c/777/42"):
        page.get_by_label("Search").fill("nadie")
        expect(page.get_by_text("Nobody matches")).to_be_visible()
        page.get_by_label("Search").fill(search)
        expect(page.locator(".item .identity")).to_have_text(["José Ñúñez user123"] * 2)
    link = open_first_alert(page).get_by_role("link", name="https://t.me/c/777/42")
    assert link.evaluate("link => [link.href, link.rel]") == ["https://t.me/c/777/42", "noreferrer"]
    expect(page.locator(".person h1")).to_have_text("José Ñúñez user123")


def test_the_console_says_when_nobody_is_being_notified(open_page, server, receiver, tmp_path, expect):
    unconfigured = open_page()
    expect(unconfigured.locator(".banner")).to_contain_text("Nobody is being notified")
    expect(unconfigured.locator(".connection")).to_have_text("Not notifying")
    flags = "--model", server.log.with_name("model"), "--webhook-url", receiver.url
    with Server(tmp_path, *flags) as notifying, create_client(notifying.url) as http:
        page = open_page(notifying.link)
        expect(page.locator(".connection")).to_have_text("Live")
        receiver.statuses += [500] * 100
        send_messages(http, "ana")
        expect(page.get_by_role("alert")).to_contain_text("Nobody is being notified: deliveries are failing")
        expect(page.locator(".connection")).to_have_text("Not notifying")
        expect(page).to_have_title("(!) (2) erisk-edge")
        receiver.statuses.clear()
        expect(page.locator(".connection")).to_have_text("Live")
        expect(page.get_by_role("alert")).to_have_count(0)


def test_each_reported_fault_has_a_banner(open_page, expect):
    page = open_page()
    destinations = [{"name": name, "failing": int(name == "ntfy"), "configured": True} for name in ("webhook", "ntfy")]
    delivery = {"state": "failing", "pending": 4, "destinations": destinations, "problems": ["telegram_privacy_mode"]}
    faults = {"delivery": delivery, "store_up": False, "damaged_records": 2}
    expect(page.locator(".connection")).to_be_visible()
    page.route("**/queue?*", lambda route: route.fulfill(json=route.fetch().json() | faults))
    trigger_poll(page)
    expected = ["Damaged records: 2", "can't save", "privacy mode", "Nobody is being notified through ntfy."]
    expect(page.locator(".banner")).to_contain_text(expected)
    page.unroute_all(behavior="wait")
