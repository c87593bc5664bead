"""Reading a page as a person would, and in a real browser."""

import re
import shutil
from contextlib import contextmanager
from html.parser import HTMLParser

import pytest

MARKUP = "<img src=x onerror=\"document.title='ran'\"> & {{ 7*7 }}"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.paths, self._texts = source, set(), [], []
        self.feed(re.sub(r"<style>.*?</style>", "", source, flags=re.S))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._texts.append("" if tag in ("span", "b", "code") else " ")
        if tag == "path":
            self.paths.append(dict(attributes)["d"])

    def handle_data(self, data):
        self._texts.append(data)

    @property
    def text(self):
        return " ".join("".join(self._texts).split())


@contextmanager
def chromium(loopback_names="localhost"):
    """It reaches only 127.0.0.1, by that address or by a name that matches `loopback_names`."""
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    rules = f"MAP {loopback_names} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    quiet = ["--disable-background-networking", f"--host-resolver-rules={rules}"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=quiet) as browser:
        yield browser
