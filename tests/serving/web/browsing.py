"""What a person does and sees on the page."""

from playwright.sync_api import expect


def drop(page, files: dict[str, bytes]) -> None:
    script = """(files) => {
        const dataTransfer = new DataTransfer();
        for (const [name, bytes] of files) dataTransfer.items.add(new File([Uint8Array.from(bytes)], name));
        document.querySelector(".drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(script, [[name, list(content)] for name, content in files.items()])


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


def downloaded(page, label: str) -> bytes:
    with page.expect_download() as download:
        page.get_by_label(label).press("Enter")
    return download.value.path().read_bytes()


def reload(page, server) -> None:
    expect(page.locator("#kept.writing")).to_have_count(0)
    page.reload()
    page.get_by_label("API key").fill(server.api_key)
    page.keyboard.press("Enter")
    expect(page.get_by_label("API key")).to_be_hidden()
