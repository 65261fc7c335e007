"""The console in Chromium, against a real server. Package scope: one browser launch, closed before other tests run."""

import importlib.util

import pytest

import browser
from erisk_edge.server.auth import CredentialSigner
from harness import TOKEN, Server, create_client, report_missing_tool

from ..conftest import build_alerting_bundle
from .helpers import MARKUP

RESOURCES = f"""
[[resource]]
name = '{MARKUP}'
phone = '+34 900 000 000'
url = 'https://example.org/ayuda'
[[resource]]
name = 'Teléfono de la Esperanza'
phone = '+34 (91) 900 123 456 ext. 2345'
"""


@pytest.fixture(scope="package")
def chromium():
    if not (browser.EXECUTABLE and importlib.util.find_spec("playwright")):
        report_missing_tool("the console's tests need Chromium (apt install chromium) and the dev extra")
    with browser.launch_chromium() as running:
        yield running


@pytest.fixture(scope="package")
def expect(chromium):
    from playwright.sync_api import expect

    expect.set_options(timeout=20_000)
    return expect


@pytest.fixture(scope="package")
def server(chromium, model, tmp_path_factory):
    """Every message raises a suicide alert, and a subject's first one also a depression alert."""
    directory = tmp_path_factory.mktemp("console")
    (bundle := directory / "model").mkdir()
    for name, content in build_alerting_bundle(model, "depression", "suicide").files.items():
        (bundle / name).write_bytes(content)
    (directory / "resources.toml").write_text(RESOURCES)
    with Server(directory, "--model", bundle, "--crisis-resources", directory / "resources.toml") as running:
        yield running
    assert running.log.read_text() == ""


@pytest.fixture
def http(server):
    with create_client(server.url) as client:
        yield client
        subjects = {alert["subject"] for alert in client.get("/v1/alerts?status=all").json()}
        for subject in subjects:
            client.post("/v1/console/erase", json={"subject": subject})


@pytest.fixture
def open_page(chromium, server):
    """Opens `link`, or a new one for `name`, in a new browser profile. A script error or CSP violation fails."""
    contexts, page_errors = [], []

    def create_page(link=None, name=None, **options):
        contexts.append(context := chromium.new_context(**{"locale": "en-GB"} | options))
        context.on("weberror", lambda event: page_errors.append(event.error))
        page = context.new_page()
        page.on("console", lambda line: "Content Security" in line.text and page_errors.append(line.text))
        page.goto(link or CredentialSigner(TOKEN).build_login_link(server.url, name))
        return page

    yield create_page
    for context in contexts:
        context.close()
    assert page_errors == []
