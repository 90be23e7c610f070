"""One page of Chromium, offline, for all the tests of a file."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


class Browser:
    """`problems` collects every console error, and every request that would leave the machine."""

    def __init__(self, page, folder):
        self.page = page
        self.folder = folder
        self.problems = []
        page.on("console", self._note_error)
        page.on("pageerror", lambda error: self.problems.append(error))
        page.on("request", self._note_request)

    def _note_error(self, message):
        if message.type == "error":
            self.problems.append(message.text)

    def _note_request(self, request):
        if request.url.startswith("http"):
            self.problems.append(request.url)

    def visit(self, html, width=1280):
        path = self.folder / "page.html"
        path.write_text(html, "utf-8")
        self.page.set_viewport_size({"width": width, "height": 1000})
        self.page.goto(path.as_uri())
        self.page.wait_for_selector("body[data-ready]", state="attached")
        return self.page


@contextmanager
def chromium(folder):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        context = browser.new_context(
            offline=True, permissions=["clipboard-read", "clipboard-write"]
        )
        yield Browser(context.new_page(), folder)
        browser.close()
