"""Real Chromium, for the tests of pages."""

import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def chromium():
    """Call it with Chromium's options."""
    with sync_playwright() as playwright:
        path = shutil.which("chromium")
        yield lambda *options: playwright.chromium.launch(executable_path=path, args=options)
