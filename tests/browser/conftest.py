import pytest
from playwright.sync_api import sync_playwright

from support.lab import CHROMIUM_FLAGS
from support.world import program


@pytest.fixture
def browser():
    """One for each test: Playwright keeps an event loop running, which would get in the way of others."""
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        yield launched
        launched.close()


@pytest.fixture
def world(browser, world):
    """Ends before the browser does."""
    return world
