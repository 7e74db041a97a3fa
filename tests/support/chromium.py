"""Headless Chromium, driven through Playwright."""

import os
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.tools import tool

PHONE = {"width": 390, "height": 800}
expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    """Yield a Playwright browser, or skip the test."""
    program = tool("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )
        yield browser
        browser.close()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def is_dark(page):
    return page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))") < 128


def picture(page, name):
    """Save a light and a dark screenshot, if SCREENSHOTS names a folder."""
    for scheme in ("light", "dark") if (folder := os.environ.get("SCREENSHOTS")) else ():
        page.emulate_media(color_scheme=scheme)
        page.wait_for_timeout(700)
        page.screenshot(path=f"{folder}/{name}-{scheme}.png", full_page=True)
