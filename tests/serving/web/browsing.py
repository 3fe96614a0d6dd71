"""What a person does and sees on the page."""

import json
import re

from playwright.sync_api import expect

from asr import Transcript, parse_transcript, render
from tests import recordings

AUDIO = recordings.path("hello").read_bytes()


def button(page, name: str):
    return page.get_by_role("button", name=name, exact=True)


def press(page, *keys: str) -> None:
    for key in keys:
        page.keyboard.press(key)


def enter_key(page, server) -> None:
    page.get_by_label("API key").fill(server.api_key)
    press(page, "Enter")
    expect(button(page, "Choose a file")).to_be_focused()


def drop(page, files: dict[str, bytes]) -> None:
    script = """(files) => {
        const dataTransfer = new DataTransfer();
        for (const [name, hex] of files) dataTransfer.items.add(new File([Uint8Array.fromHex(hex)], name));
        document.querySelector(".drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(script, [[name, content.hex()] for name, content in files.items()])


def open_transcript(page, transcript: Transcript) -> None:
    drop(page, {"talk.json": render(transcript, "json").encode(), "talk.flac": AUDIO})
    expect(page.locator("#status")).to_have_text("Opened")


def show_file(page, name: str) -> None:
    page.get_by_role("navigation").get_by_text(name, exact=True).click()
    expect(page.locator("#title")).to_have_text(name)


def from_menu(page, name: str) -> None:
    button(page, "More").click()
    page.locator("#more").get_by_role("button", name=name).click()


def speakers_on(page) -> list[str]:
    """The name above each paragraph. One that goes on from the paragraph before has none."""
    return page.locator(".passage").evaluate_all("(passages) => passages.map(({ dataset }) => dataset.speaker)")


def paragraphs_on(page) -> list[str]:
    return page.locator(".passage p").all_text_contents()


def text_on(page) -> str:
    return " ".join(paragraphs_on(page))


_RANGES = "[...CSS.highlights.get(name)].map((at) => at.startContainer.data.slice(at.startOffset, at.endOffset))"


def marked(page, name: str) -> list[str]:
    """The texts that are marked as unsure, playing, found or chosen."""
    return page.evaluate(f"(name) => {_RANGES}", name)


def wait_until_playing(page, *words: str) -> None:
    page.wait_for_function(f"([name, words]) => {_RANGES}.some((text) => words.includes(text))", arg=["playing", words])


def click_word(page, word: str, clicks: int = 1) -> None:
    script = """(word) => {
        const field = [...document.querySelectorAll(".passage p")].find((field) => field.textContent.includes(word));
        const range = new Range();
        range.setStart(field.firstChild, field.textContent.indexOf(word));
        range.setEnd(field.firstChild, range.startOffset + word.length);
        scrollBy(0, range.getBoundingClientRect().bottom - innerHeight + 100);
        const { x, y, width, height } = range.getBoundingClientRect();
        return [x + width / 2, y + height / 2];
    }"""
    page.mouse.click(*page.evaluate(script, word), click_count=clicks)


def select(page, first: str, last: str = "") -> None:
    """Selects from the start of one text to the end of another, or else puts the caret before the first."""
    script = """([first, last]) => {
        const texts = [...document.querySelectorAll(".passage p")].map((field) => field.firstChild);
        const point = (word, offset) => {
            const text = texts.find(({ data }) => data.includes(word));
            return [text, text.data.indexOf(word) + offset];
        };
        transcript.focus();
        getSelection().setBaseAndExtent(...point(first, 0), ...point(last || first, last.length));
    }"""
    page.evaluate(script, [first, last])


def downloaded(page, format: str) -> bytes:
    button(page, "Download").click()
    with page.expect_download() as download:
        page.locator(f"#downloads [value={format}]").click()
    assert download.value.suggested_filename.endswith(f".{format}")
    return download.value.path().read_bytes()


def saved(page) -> Transcript:
    return parse_transcript(downloaded(page, "json"))


def reload(page) -> None:
    expect(page.locator("#kept.yes")).to_be_visible()
    page.reload()
    expect(page.locator("#title")).to_be_visible()


def record_a_phrase(page) -> None:
    button(page, "Record").click()
    expect(page.locator("#transcript")).to_contain_text("leave")
    page.wait_for_function("() => !CSS.highlights.get('tentative').size")


class HeldJobs:
    """Stands in for the server's transcriptions, so that a test decides when and how each ends."""

    def __init__(self, page) -> None:
        self.page, self.routes = page, []
        page.context.route("**/transcriptions", lambda route: self.routes.append(route))

    def fields(self, number: int) -> dict[str, str]:
        """Waits for a request, counted from 1. The field `file` has the file's name."""
        for _ in range(3000):
            if len(self.routes) < number:
                self.page.wait_for_timeout(20)
        body = self.routes[number - 1].request.post_data_buffer.decode(errors="replace")
        return dict(re.findall(r' name="(\w+)"(?:; filename="|\r\n\r\n)([^"\r]*)', body))

    def send(self, number: int, *events: dict) -> None:
        """Without a last event, the connection is lost after these."""
        self.fields(number)
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        self.routes[number - 1].fulfill(body=': progress {"done": 30, "duration": 120}\n\n' + body)

    def finish(self, number: int, transcript: Transcript) -> None:
        done = {"type": "transcript.text.done", "text": transcript.text, "languages": [], "warnings": []}
        self.send(number, done | {"transcript": json.loads(render(transcript, "json"))})


def delta(text: str, start: float) -> dict:
    return {"type": "transcript.text.delta", "delta": text, "start": start, "end": start + 1}
