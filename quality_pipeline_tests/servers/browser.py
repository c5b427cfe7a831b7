"""`browser`: the installed Chromium or Chrome, driven by Playwright. No browser is downloaded."""

import shutil

import pytest

from quality_pipeline_tests.servers.postgres import missing

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")


# Playwright's event loop stays running for as long as this lives, which would disturb Dagster in other modules.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not program:
        missing(f"none of {', '.join(PROGRAMS)} is installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as running:
        yield running
