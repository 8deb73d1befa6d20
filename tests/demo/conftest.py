import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from scripts.screenshot_demo import open_chromium

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright, open_chromium(playwright) as chromium:
        yield chromium


@pytest.fixture
def visit(browser):
    """Open a page as a new visitor. It must raise no error in a script, and ask for nothing from another host."""
    contexts, problems = [], []

    def open_page(url, width=1200, height=900):
        contexts.append(browser.new_context(viewport={"width": width, "height": height}))
        contexts[-1].route(
            lambda asked: not asked.startswith(url), lambda route: (problems.append(route.request.url), route.abort())
        )
        page = contexts[-1].new_page()
        page.on("pageerror", problems.append)
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []
