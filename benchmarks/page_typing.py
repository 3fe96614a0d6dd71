"""How long a key takes in the page's editor, in a long transcript.

    python -m benchmarks.page_typing

A key's time runs from its keydown until the frame that shows it has been laid out and painted, in headless Chromium.
The transcript is made up: 150 words a minute, two speakers, and one word in twenty unsure. Needs the test extra.
"""

import random
import shutil
from statistics import median

from playwright.sync_api import Page, sync_playwright

from asr import Segment, Transcript, Word, render
from benchmarks import harness
from tests.servers import Server

WORD_SECONDS = 0.4
WORDS = ["the", "printer", "set", "every", "letter", "by", "hand", "and", "nobody", "thought", "it", "slow"]
TYPED = " and then we typed a few more words here"
TIME_KEYS = """() => {
    window.keyMs = [];
    addEventListener("keydown", ({ timeStamp, key }) => key === "Shift" || requestAnimationFrame(() => {
        const afterPaint = new MessageChannel();
        afterPaint.port1.onmessage = () => keyMs.push(performance.now() - timeStamp);
        afterPaint.port2.postMessage(null);
    }), true);
}"""


def main(hours: float = 3.0) -> None:
    saved = {"name": "long.json", "mimeType": "application/json", "buffer": render(made_up(hours), "json").encode()}
    with Server("--model", "tiny") as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        page.goto(server.url)
        page.wait_for_selector("#choose:enabled")
        page.set_input_files("#file", saved)
        page.wait_for_selector("#kept.yes")
        page.evaluate(TIME_KEYS)
        middle = page.locator(".passage p").nth(page.locator(".passage").count() // 2)

        middle.click()
        time_keys(page, "text", list(TYPED))
        time_keys(page, "split and join", ["Shift+Enter", "Backspace"] * 10)
        page.click("#find")
        page.fill("#query", "the")
        middle.click()
        time_keys(page, "text, while finding", list(TYPED))
        page.click("#show-cues")
        page.locator(".cue textarea").nth(10).click()
        time_keys(page, "cue", list(TYPED))


def time_keys(page: Page, place: str, keys: list[str]) -> None:
    page.wait_for_timeout(1000)
    for key in keys:
        page.keyboard.press(key)
        page.wait_for_timeout(120)  # a quick typist
    times_ms = page.evaluate("keyMs.splice(0)")
    harness.print_figures({"in": place, "keys": len(times_ms), "median_ms": median(times_ms), "max_ms": max(times_ms)})


def made_up(hours: float) -> Transcript:
    chance, segments = random.Random(0), []
    for first in range(0, int(hours * 3600 / WORD_SECONDS), 12):
        speaker = "AB"[first // 60 % 2]
        texts = [f" {word}" for word in chance.choices(WORDS, k=11)] + [" again."]
        starts = [round((first + index) * WORD_SECONDS, 3) for index in range(13)]
        words = tuple(
            Word(word=text, start=start, end=end, probability=0.9 if chance.random() > 0.05 else 0.2, speaker=speaker)
            for text, start, end in zip(texts, starts, starts[1:], strict=False)
        )
        segments.append(Segment(start=starts[0], end=starts[-1], text="".join(texts), speaker=speaker, words=words))
    return Transcript(segments=tuple(segments), language="en", duration=segments[-1].end)


if __name__ == "__main__":
    harness.run(main)
