"""What the live page costs serving."""

import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from playwright.sync_api import Browser, Page, sync_playwright

import models
from costs import decode_rate, interleaved
from servers import Server
from setting import Bench

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# A hidden page asks for nothing and draws nothing.
SET_HIDDEN = """value => {
  Object.defineProperty(document, "hidden", {value, configurable: true});
  document.dispatchEvent(new Event("visibilitychange"));
}"""
STRETCH = [{"max_tokens": 768}]


def find_chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("google-chrome")


@contextmanager
def chromium(program: str) -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


def rate_beside_requests(server: Server) -> float:
    """The page's requests, as from a browser on another machine."""
    since = server.get("/v1/timeline")["now_ms"]
    with ThreadPoolExecutor(1) as pool:
        rate = pool.submit(decode_rate, server, STRETCH)
        while not rate.done():
            since = server.get(f"/v1/timeline?since_ms={since}")["now_ms"]
            for path in ("/v1/status", "/v1/fine_tuning/jobs?limit=10", "/v1/adapters"):
                server.get(path)
            time.sleep(1)
    return rate.result()


def rate_beside_browser(server: Server, page: Page) -> float:
    page.evaluate(SET_HIDDEN, False)
    time.sleep(0.5)
    rate = decode_rate(server, STRETCH)
    page.evaluate(SET_HIDDEN, True)
    time.sleep(1.5)  # For its last poll.
    return rate


def cost(bench: Bench) -> None:
    program = find_chromium()
    if not program:
        raise SystemExit("error: The part `page` needs Chromium. `make test` installs it.")
    print("\nOne stream, and the live page", flush=True)
    with bench.giveway(models.folder()) as server, chromium(program) as browser:
        page = browser.new_page()
        page.goto(server.url)
        rate_beside_browser(server, page)
        sides = {
            "No page": partial(decode_rate, server, STRETCH),
            "A browser elsewhere": partial(rate_beside_requests, server),
            "A browser on the same cores": partial(rate_beside_browser, server, page),
        }
        interleaved(bench, "page", "tok/s", dict(sides))
