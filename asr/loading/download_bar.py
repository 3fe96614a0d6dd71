"""One progress bar for a model's download, in place of the hub client's three for each file."""

import sys
from typing import Any

from huggingface_hub.utils import tqdm

BYTES_WRITTEN = "huggingface_hub.snapshot_download"  # the client's name for the bar that knows its total
LEAST_SHOWN_BYTES = 20 * 10**6  # settings and vocabularies come at once
REDRAW_SECONDS = 0.2
NEW_LINE_SECONDS = 5.0  # while another display has the terminal, each redrawing becomes a line above it


class DownloadBar(tqdm):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        if keywords.get("name") != BYTES_WRITTEN:
            keywords["disable"] = True
        keywords["bar_format"] = "{percentage:3.0f}% |{bar:30}| {n_fmt}B of {total_fmt}B, {remaining} left"
        keywords["mininterval"] = REDRAW_SECONDS if sys.stderr is sys.__stderr__ else NEW_LINE_SECONDS
        super().__init__(*arguments, **keywords | {"leave": False, "position": 0})

    def display(self, *arguments: Any, **keywords: Any) -> Any:
        return (self.total or 0) >= LEAST_SHOWN_BYTES and super().display(*arguments, **keywords)
