"""Headless Chromium, against a real server."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import recordings
from tests.servers import Server

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def server():
    with Server("--model", "tiny", api_key="sk/page=") as server:
        yield server


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its microphone says one phrase."""
    spoken = recordings.join(recordings.silence(1.5), recordings.speech("phrase"), recordings.silence(2))
    voice = recordings.write(tmp_path_factory.mktemp("microphone") / "voice.wav", spoken, rate=48_000)
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-audio-capture={voice}%noloop"]
    chromium = shutil.which("chromium")
    assert chromium, "chromium must be on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser, server):
    """On a narrow screen, with the key typed in. It must raise no error and ask no other host."""
    with browser.new_page(viewport={"width": 340, "height": 700}) as page:
        errors, urls = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
        page.on("filechooser", lambda _: None)  # listening takes a moment to begin, and a key press does not wait
        page.goto(server.url)
        for key in ("wrong", server.api_key):
            expect(page.get_by_label("API key")).to_be_focused()
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(page.locator("#problem")).to_have_text("That key is wrong." if key == "wrong" else "")
        expect(page.get_by_role("button", name="Choose a file")).to_be_focused()
        yield page
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not errors and all(url.startswith((server.url, "data:")) for url in urls)
