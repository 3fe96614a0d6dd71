"""Every step of a job on a phone's screen, and what axe-core finds there."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.serving.web.browsing import AUDIO, button, delta, drop, select
from tests.serving.web.talk import SAID, transcript_of

pytestmark = pytest.mark.system

TARGET_PIXELS = 44
_SMALL_TARGETS = """(least) => [...document.querySelectorAll("button, select, input, textarea, audio")]
    .filter((control) => control.checkVisibility())
    .map((control) => (control.type === "checkbox" ? control.closest("label") : control))
    .filter((control) => Math.min(control.offsetWidth, control.offsetHeight) < least)
    .map((control) => control.outerHTML)"""
_IS_UNCOVERED = """(node) => {
    const { left, top, width, height } = node.getBoundingClientRect();
    const corners = [[left + 8, top + 4], [left + width - 8, top + Math.min(height, 44) - 4]];
    return corners.every(([x, y]) => node.contains(document.elementFromPoint(x, y)));
}"""


def check(page, *in_view) -> None:
    for each in in_view:
        expect(each).to_be_visible()
    assert not [each for each in in_view if not each.evaluate(_IS_UNCOVERED)]
    assert not page.evaluate(_SMALL_TARGETS, TARGET_PIXELS)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("controls.offsetHeight / innerHeight") < 0.25
    check_with_axe(page)


def check_with_axe(page) -> None:
    violations = Axe().run(page).response["violations"]
    assert not [(each["id"], each["nodes"]) for each in violations if each["impact"] in ("serious", "critical")]


def test_the_result_any_error_and_the_main_control_are_in_view(page, jobs):
    text, alert = page.locator(".passage").first, page.get_by_role("alert")
    check(page, button(page, "Choose a file"), button(page, "Record"))
    button(page, "Options").click()
    check(page, button(page, "Choose a file"), page.get_by_label("Translate into"))

    drop(
        page,
        {
            f"a long name for interview number {number}.flac": AUDIO[: 10**6 if number == 1 else 0]
            for number in range(1, 13)
        },
    )
    check(page, page.get_by_role("status"), button(page, "Cancel"))
    jobs.finish(1, transcript_of(SAID * 12))
    check(page, text, button(page, "Download"), page.locator("#player"))
    button(page, "Download").click()
    check(page, *page.locator("#downloads button:visible").all())
    page.keyboard.press("Escape")

    page.locator(".passage").last.scroll_into_view_if_needed()
    jobs.send(2, delta("Words.", 0))
    check(page, alert, page.locator("#player"), button(page, "Undo"))
    button(page, "Dismiss the message").click()
    select(page, "Say")
    button(page, "Speaker").click()
    check(page, button(page, "B"))
    page.keyboard.press("Escape")
    button(page, "Find").click()
    check(page, button(page, "Replace all"))
    button(page, "Cues").click()
    page.evaluate("scrollTo(0, 400)")
    check(page, page.locator(".cue").nth(2))

    page.route_web_socket("**/realtime?*", lambda socket: socket.close())
    page.reload()
    button(page, "Record").click()
    check(page, page.get_by_role("status"), alert, button(page, "Finish"))


def test_axe_finds_nothing_serious_on_a_desktop(editor):
    editor.set_viewport_size({"width": 1280, "height": 800})
    button(editor, "Options").click()
    for scheme, name in (("light", "Find"), ("dark", "Cues")):
        editor.emulate_media(color_scheme=scheme)
        button(editor, name).click()
        check_with_axe(editor)
