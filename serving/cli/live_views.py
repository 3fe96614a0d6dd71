"""Showing live events: in a terminal, as plain text for a pipe, or as JSON Lines."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from asr import LiveEvent, Notice
from serving.cli.destination import print_text
from serving.cli.shared import report


class View:
    """Final words as they come, and a line for each turn."""

    def __init__(self) -> None:
        self._is_mid_line = False

    def show(self, event: LiveEvent) -> None:
        if event.type == "final":
            print_text(event.text if self._is_mid_line else event.text.lstrip())
            self._is_mid_line = True
        elif event.type == "completed" and self._is_mid_line:
            print_text("\n")
            self._is_mid_line = False

    def warn(self, notice: Notice) -> None:
        report(f"warning: {notice}")


class EventsView(View):
    def show(self, event: LiveEvent) -> None:
        if event.type not in ("tentative", "final"):
            return
        line = {name: getattr(event, name) for name in ("type", "text", "start", "end", "turn")}
        if event.segment:
            fields = ("word", "start", "end", "probability")
            words = [{name: getattr(word, name) for name in fields} for word in event.words]
            line |= {"language": event.segment.language, "words": words}
        print_text(json.dumps(line, ensure_ascii=False) + "\n")


class TerminalView(View):
    """The last line is drawn again and again, with its tentative text dimmed. Full lines scroll away above it."""

    def __init__(self, live: Live) -> None:
        self._live, self._line = live, ""

    def show(self, event: LiveEvent) -> None:
        console = self._live.console
        if event.type == "final":
            lines = Text((self._line + event.text).lstrip()).wrap(console, console.width)
            *full, self._line = (line.plain for line in lines)
        elif event.type == "completed":
            full, self._line = [self._line] if self._line else [], ""
        elif event.type == "tentative":
            full = []
        else:
            return
        tentative = event.text if event.type == "tentative" else ""
        shown = Text.assemble(self._line, (tentative if self._line else tentative.lstrip(), "dim"))
        self._live.update(shown, refresh=not full)
        for line in full:
            console.print(Text(line.rstrip()))
        if full:
            self._live.refresh()


@contextmanager
def choose(prints_events: bool) -> Iterator[View]:
    console = Console(highlight=False)
    if prints_events:
        yield EventsView()
    elif sys.stdout.isatty() and not console.is_dumb_terminal:
        with Live(console=console, auto_refresh=False, redirect_stderr=sys.stderr.isatty()) as live:
            yield TerminalView(live)
    else:
        yield View()
