"""Headless Chromium, against a real server."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import recordings
from tests.servers import Server
from tests.serving.web.browsing import HeldJobs, enter_key, open_transcript
from tests.serving.web.talk import TALK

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
    """On a phone's screen, with the key typed in. It must raise no error and ask no other host."""
    with browser.new_context(viewport={"width": 390, "height": 664}) as context:
        errors, urls = [], []
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: errors.append(error.error.stack))
        context.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
        page = context.new_page()
        page.on("filechooser", lambda _: None)  # listening takes a moment to begin, and a key press does not wait
        page.goto(server.url)
        enter_key(page, server)
        yield page
        assert not errors and all(url.startswith((server.url, "data:")) for url in urls)


@pytest.fixture
def editor(page):
    open_transcript(page, TALK)
    return page


@pytest.fixture
def jobs(page):
    return HeldJobs(page)
