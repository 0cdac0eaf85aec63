"""Drives the live page.

GIVEWAY_TEST_BROWSER is chromium, the default, or firefox. GIVEWAY_TEST_SCREENSHOTS names a folder that keeps pictures
from Chromium: each state on a desktop, and on a phone in the dark scheme.
"""

import json
import os
import shutil
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import wait_for
from open_page import chromium, find_chromium

PATIENCE_MS = int(os.environ.get("GIVEWAY_TEST_PATIENCE_MS", 300_000))  # It only ends a test that would hang.
expect.set_options(timeout=PATIENCE_MS)
FIREFOX = os.environ.get("GIVEWAY_TEST_BROWSER") == "firefox"
DESKTOP = {"width": 1280, "height": 900}
PHONE = {"width": 360, "height": 740}

# Stands between the page and the server, so that a test can set the order of events.
NETWORK = """() => {
  const net = (window.net = {sent: [], fields: {}, held: [], hold: null, fail: null, events: Infinity, gapMs: 0});
  const fetchFromServer = window.fetch;
  window.fetch = async (path, options) => {
    const request = `${options.method} ${path}`;
    const isChat = request === "POST v1/chat/completions";
    const body = typeof options.body === "string" ? JSON.parse(options.body) : null;
    if (options.method !== "GET") net.sent.push({request, body});
    if (net.fail && request.match(net.fail)) throw new TypeError("No connection");
    const isHeld = net.hold && request.match(net.hold);
    if (isChat) options = {...options, body: JSON.stringify({...body, ...net.fields, ...net.fields[body.model]})};
    const response = await fetchFromServer(path, options);
    if (isHeld) await new Promise((release) => net.held.push(release));
    if (net.answers && body) return Response.json({...(await response.json()), ...net.answers});
    if (!isChat || !response.ok || (net.events === Infinity && !net.gapMs)) return response;
    const events = (await response.text()).split(/(?<=\\n\\n)/).slice(0, net.events);
    return new Response(new ReadableStream({
      start: (stream) => options.signal.addEventListener("abort", () => stream.error(options.signal.reason)),
      pull: async (stream) => {
        await new Promise((resolve) => events.length && setTimeout(resolve, net.gapMs));
        stream.enqueue(new TextEncoder().encode(events.shift()));
      },
    }));
  };
}"""


@cache
def firefox_downloads():
    return TemporaryDirectory()


@contextmanager
def launched():
    if not FIREFOX:
        with chromium(find_chromium() or pytest.skip("Chromium is not installed.")) as browser:
            yield browser
        return
    program = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.fail("Firefox is not installed.")
    with sync_playwright() as playwright:
        # This channel drives a released Firefox, through WebDriver BiDi. Headless, its clipboard holds only text.
        yield playwright.firefox.launch(
            channel="moz-firefox", executable_path=program, downloads_path=firefox_downloads().name, headless=False
        )


class Visits:
    """Opens servers' pages. They must throw nothing, and ask nothing of anyone else."""

    def __init__(self, browser):
        self.context = browser.new_context(viewport=DESKTOP)
        self.context.set_default_timeout(PATIENCE_MS)
        self.context.add_init_script(f"({NETWORK})()")
        self.problems = []

    def __call__(self, server):
        page = self.context.new_page()
        own = (server.url, f"blob:{server.url}", "data:")
        page.on("pageerror", lambda error: self.problems.append(error))
        page.on("request", lambda request: request.url.startswith(own) or self.problems.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else self.problems.append(dialog))
        page.goto(server.url)
        return page


def network(page, **settings):
    """Changes what happens to the page's requests, until it is reloaded.

    `fields` go into each chat request, and those under a model's name into that model's. `fail` and `hold` are patterns
    of requests that fail, or whose answers wait for `release`. A reply's stream hangs after `events` events, which come
    `gapMs` apart. `answers` replace fields in the answer to each request that has a JSON body.
    """
    page.evaluate("settings => { Object.assign(net, settings) }", settings)


def wait_until_held(page):
    page.wait_for_function("() => net.held.length > 0")


def release(page):
    """It returns once the page has had the time to draw what the answers say."""
    wait_until_held(page)
    page.evaluate(
        """async () => {
          net.hold = null;
          for (const release of net.held.splice(0)) release();
          await new Promise((resolve) => setTimeout(resolve, 300));
        }"""
    )


def sent(page, request):
    """The bodies of the page's requests, as in `POST v1/feedback`."""
    return [each["body"] for each in page.evaluate("() => net.sent") if each["request"] == request]


def saying(text):
    """The fields that make a model give that reply."""
    return {"grammar": f"root ::= {json.dumps(text)}"}


def photograph(page, name):
    """Nothing may be wider than a phone, in any state that is worth a picture."""
    folder = not FIREFOX and os.environ.get("GIVEWAY_TEST_SCREENSHOTS")
    if folder:
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)
        page.emulate_media(color_scheme="dark")
    page.set_viewport_size(PHONE)
    page.wait_for_function("width => document.documentElement.scrollWidth <= width", arg=PHONE["width"])
    if folder:
        page.wait_for_timeout(1200)  # The timeline is drawn again at the next poll.
        page.screenshot(path=Path(folder) / f"{name}-phone.png", full_page=True)
        page.emulate_media(color_scheme="light")
    page.set_viewport_size(DESKTOP)


def button(place, name):
    return place.get_by_role("button", name=name, exact=True).last


def press(place, name):
    button(place, name).click()


def tab(page, name):
    page.get_by_role("tab", name=name).click()


def card(page, name):
    return page.get_by_role("listitem", name=name, exact=True)


def choose(page, content, name="rows.jsonl", label="Drop a training file"):
    page.get_by_label(label).set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})


def send(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def say(page, text, replies=1):
    before = page.locator(".receipt").count()
    send(page, text)
    expect(page.locator(".receipt")).to_have_count(before + replies)
    expect(button(page, "Send")).to_be_visible()


def expect_problem(place, label, text):
    """Beside that field, and tied to it for a screen reader."""
    expect(place.get_by_label(label)).to_have_accessible_description(text)


def downloaded(page, place, name):
    """The name and the content of the file that a button saves."""
    if not FIREFOX:
        with page.expect_download() as download:
            press(place, name)
        return download.value.suggested_filename, download.value.path().read_bytes()

    # Playwright misses Firefox's event for a download that is no navigation. Until its end, the file is empty.
    folder = Path(firefox_downloads().name)
    before = set(folder.iterdir())
    press(place, name)
    (file,) = wait_for(
        lambda: [each for each in set(folder.iterdir()) - before if each.suffix != ".part" and each.stat().st_size],
        PATIENCE_MS / 1000,
    )
    return file.name, file.read_bytes()
