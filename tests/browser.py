"""Checks a report's page in headless Chromium."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

WIDTHS = {"desktop": 1280, "phone": 360}
MOST_BYTES = 5_000_000
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]

# What sticks out of the window or of its own box, and pictures that failed to load.
FLAWS = """() => [...document.querySelectorAll("html, body *")].filter(element => {
    const box = element.getBoundingClientRect();
    const outside = box.left < -1 || box.right > document.documentElement.clientWidth + 1;
    const spills = element.clientWidth > 0 && element.scrollWidth > element.clientWidth + 1;
    return outside || spills || (element.tagName === "IMG" && !element.naturalWidth);
}).map(element => `${element.tagName} ${(element.alt || element.textContent).trim().slice(0, 60)}`)"""


def check_page(path, screenshots=None):
    """Fails on a console error, a request, or anything cut off. `screenshots` is a folder to save a PNG a width in."""
    path, chromium = Path(path).absolute(), shutil.which("chromium") or shutil.which("chromium-browser")
    assert path.stat().st_size < MOST_BYTES
    if chromium is None:
        pytest.skip("chromium isn't on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=FLAGS) as browser:
        for name, width in WIDTHS.items():
            page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
            problems = _problems(page, path.as_uri())
            if screenshots:
                page.screenshot(path=Path(screenshots, f"{name}.png"), full_page=True)
            assert not problems, f"At {name} width: {problems}"


def _problems(page, address):
    problems = []
    page.on("console", lambda message: message.type == "error" and problems.append(f"console: {message.text}"))
    page.on("pageerror", lambda error: problems.append(f"script: {error}"))
    page.on("request", lambda request: request.url == address or problems.append(f"request: {request.url}"))
    page.goto(address)
    flaws = page.evaluate(FLAWS)
    return problems + [f"cut off: {flaw}" for flaw in flaws]
