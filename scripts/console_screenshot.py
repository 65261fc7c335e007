"""Regenerates docs/console.png from `serve --demo`. Needs Chromium; the preferred font is Inter."""

import tempfile
from pathlib import Path

from browser import launch_chromium
from harness import Server

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "console.png"


def main() -> None:
    with tempfile.TemporaryDirectory() as home, launch_chromium() as browser, Server(Path(home), "--demo") as server:
        page = browser.new_page(viewport={"width": 1320, "height": 960}, locale="en-GB")
        page.goto(server.link)
        page.locator(".item").first.click()
        page.wait_for_selector(".review .primary:not([aria-disabled])")
        page.screenshot(path=OUTPUT_PATH)


if __name__ == "__main__":
    main()
