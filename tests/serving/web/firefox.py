"""The system's Firefox, driven over WebDriver BiDi. Playwright needs commands that its ESR lacks."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from websockets.sync.client import connect

from tests.servers import wait_for

KEYS = {"Backspace": "\ue003", "Enter": "\ue006", "Shift": "\ue008", "Control": "\ue009", "End": "\ue010"}


class Firefox:
    def __init__(self, socket) -> None:
        self._socket = socket
        self.errors: list[str] = []  # that the page's scripts have thrown
        self._call("session.new", capabilities={"alwaysMatch": {"unhandledPromptBehavior": "accept"}})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._tab = self._call("browsingContext.create", type="tab")["context"]

    def _call(self, method: str, **params) -> dict:
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (reply := json.loads(self._socket.recv(timeout=120)))["type"] == "event":
            if reply["params"]["type"] == "javascript" and reply["params"]["level"] == "error":
                self.errors.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def _run(self, expression: str) -> dict:
        reply = self._call("script.evaluate", expression=expression, target={"context": self._tab}, awaitPromise=True)
        assert reply["type"] == "success", reply["exceptionDetails"]["text"]
        return reply["result"]

    def evaluate(self, expression: str):
        return json.loads(self._run(f"JSON.stringify(({expression}) ?? null)")["value"])

    def _element(self, selector: str) -> dict:
        return {"sharedId": self._run(f"document.querySelector({selector!r})")["sharedId"]}

    def wait_until(self, selector: str, text: str = "") -> None:
        """Waits until such an element is shown with this text in it."""
        is_there = f"(node) => node.checkVisibility() && node.textContent.includes({text!r})"
        wait_for(lambda: self.evaluate(f"[...document.querySelectorAll({selector!r})].some({is_there})"))

    def open(self, url: str) -> None:
        self._call("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def reload(self) -> None:
        self._call("browsingContext.reload", context=self._tab, wait="complete")

    def choose(self, selector: str, *files: Path) -> None:
        self._call("input.setFiles", context=self._tab, element=self._element(selector), files=[*map(str, files)])

    def _perform(self, kind: str, actions: list[dict]) -> None:
        self._call("input.performActions", context=self._tab, actions=[{"type": kind, "id": kind, "actions": actions}])

    def click(self, selector: str) -> None:
        self.wait_until(selector)
        self.evaluate(f"document.querySelector({selector!r}).scrollIntoView({{ block: 'center' }})")
        origin = {"type": "element", "element": self._element(selector)}
        press = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform("pointer", [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}, *press])

    def press(self, *chords: str) -> None:
        actions = []
        for keys in (chord.split("+") for chord in chords):
            actions += [{"type": kind, "value": KEYS.get(key, key)} for kind in ("keyDown", "keyUp") for key in keys]
        self._perform("key", actions)


@contextmanager
def running_firefox(folder: Path) -> Iterator[Firefox]:
    """Its profile and its downloads are in the folder."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "firefox-esr or firefox must be on PATH"
    preferences = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(folder),
        "browser.download.alwaysOpenPanel": False,
    }
    profile, log = folder / "profile", folder / "log"
    profile.mkdir()
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items()]
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with log.open("w") as output:
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
    try:
        url = wait_for(lambda: re.search(r"BiDi listening on (\S+)\n", log.read_text()))[1]
        with connect(f"{url}/session", proxy=None, max_size=None) as socket:
            yield Firefox(socket)
    finally:
        process.terminate()
        process.wait(30)
