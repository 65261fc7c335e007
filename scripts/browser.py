"""The system's Chromium, driven by Playwright, which then downloads no browser of its own."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.sync_api import Browser

EXECUTABLE = shutil.which("chromium") or shutil.which("chromium-browser")
# Only loopback hosts resolve, which also blocks the browser's background requests.
_RESOLVER_RULES = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    from playwright.sync_api import sync_playwright

    arguments = [_RESOLVER_RULES, "--no-proxy-server"]
    with sync_playwright() as driver, driver.chromium.launch(executable_path=EXECUTABLE, args=arguments) as browser:
        yield browser
