import json
import os

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script></bdi>&amp;'
PHONE = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}


def send_messages(http, *subjects, **fields):
    records = [{"subject": name, "text": "secreto", "message_id": os.urandom(4).hex()} | fields for name in subjects]
    http.post("/v1/messages", json=records).raise_for_status()
    return records


def get_alert(http, subject="ana", risk="suicide"):
    """Return the subject's latest alert for `risk`."""
    return [alert for alert in http.get(f"/v1/exports/{subject}").json()["alerts"] if alert["risk"] == risk][-1]


def review_alert(http, alert, status, reviewer=None):
    body = {"status": status, "version": alert["version"], "reviewer": reviewer}
    http.post(f"/v1/alerts/{alert['id']}/review", json=body).raise_for_status()


def find_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def open_first_alert(page):
    page.locator(".item").first.click()
    card = page.locator(".alert").first
    card.wait_for()
    return card


def trigger_poll(page):
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def hold_requests(page, pattern):
    """Return a list that collects the matching requests, which wait until the test continues them."""
    routes = []
    page.route(pattern, lambda route: routes.append(route))
    return routes


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def get_caret(field):
    return field.evaluate("field => [field.value, field.selectionStart, field === document.activeElement]")


def dump_browser_state(page):
    """Return the DOM, input values, storage and current history entry as one string."""
    script = """[document.documentElement.outerHTML, history.state, { ...localStorage }, { ...sessionStorage },
        [...document.querySelectorAll("input, textarea")].map((field) => field.value)]"""
    return json.dumps(page.evaluate(script), ensure_ascii=False)
