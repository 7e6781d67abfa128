import pytest
from playwright.sync_api import sync_playwright

from support.lab import CHROMIUM_FLAGS, SharedLab
from support.world import World, program


@pytest.fixture(scope="module")
def browser():
    """One for each module: Playwright keeps an event loop running, which would get in the way of others."""
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def lab(request, browser, tmp_path_factory):
    """It has nbgate's extension if the test's module sets `EXTENSION = True`."""
    host = World(tmp_path_factory.mktemp("lab"))
    try:
        yield SharedLab(host, browser, tmp_path_factory.getbasetemp(), getattr(request.module, "EXTENSION", False))
    finally:
        host.close()
