"""Photograph the demo for the README: python scripts/screenshot_demo.py MODEL docs/images/demo.png [EXAMPLE]..."""

import shutil
import sys

from playwright.sync_api import Browser, Playwright, sync_playwright

import ssm_hf


def open_chromium(playwright: Playwright) -> Browser:
    """The system's Chromium, with none of its calls home."""
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu", *quiet])


def main(model: str, picture: str, *examples: str) -> None:
    app = ssm_hf.serve_demo(model, examples=examples, wait=False)
    with sync_playwright() as playwright, open_chromium(playwright) as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 600}, device_scale_factor=1.5)
        page.goto(app.local_url)
        page.get_by_role("radio").first.click()
        page.locator(".cursor").wait_for(timeout=120_000)
        page.evaluate("scrollTo(0, 0)")
        page.wait_for_function("document.fonts.status === 'loaded'")
        page.screenshot(path=picture, full_page=True, animations="disabled")
    app.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
