"""Headless Chromium, driven through Playwright."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.tools import tool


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
