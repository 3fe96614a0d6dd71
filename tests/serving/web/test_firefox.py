"""The main path in Firefox: a queue, corrections, a reload and a download."""

import pytest

from tests import recordings
from tests.servers import wait_for
from tests.serving.http.calls import says
from tests.serving.web.firefox import running_firefox

pytestmark = pytest.mark.system

PARAGRAPHS = "[...document.querySelectorAll('.passage p')].map((field) => field.textContent)"


def test_the_main_path(server, tmp_path):
    with running_firefox(tmp_path) as firefox:
        firefox.open(server.url)
        firefox.click("#key")
        firefox.press(*server.api_key, "Enter")
        firefox.wait_until("#choose:enabled")
        firefox.choose("#file", recordings.path("phrase"), recordings.path("word"))
        firefox.wait_until("#files button:first-child", "Done")
        [heard] = firefox.evaluate(PARAGRAPHS)
        assert says(heard, "phrase")

        firefox.click(".passage p")
        firefox.press("Control+End", *" Thanks, alx", "Backspace", "l")
        firefox.evaluate(f"getSelection().collapse(document.querySelector('.passage p').firstChild, {len(heard)})")
        firefox.press("Shift+Enter", *"So. ")
        edited = [heard, "So. Thanks, all"]
        assert firefox.evaluate(PARAGRAPHS) == edited
        firefox.press("Control+a", "x")
        assert firefox.evaluate(PARAGRAPHS) == ["x"]
        firefox.press("Control+z")
        firefox.wait_until("#kept.yes")
        firefox.reload()
        firefox.wait_until("#player")
        assert firefox.evaluate(PARAGRAPHS) == edited
        wait_for(lambda: firefox.evaluate("player.duration"))

        firefox.click("#show-cues")
        firefox.wait_until(".cue", "characters/s")
        firefox.click("#show-downloads")
        firefox.click("[value=txt]")
        file = tmp_path / "phrase.txt"
        assert wait_for(lambda: file.exists() and file.read_text()).splitlines() == edited
        assert not firefox.errors
