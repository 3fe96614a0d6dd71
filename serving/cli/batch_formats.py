"""A batch's subtitles and other formats. They are made from its saved transcripts, so adding one needs no model."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import asr
from serving.cli.destination import Destination
from serving.cli.shared import report
from serving.jobs.batch.storage import is_url
from serving.outputs.names import player_stems

if TYPE_CHECKING:
    from serving.jobs.batch.inputs import BatchItem
    from serving.jobs.batch.output import OutputFolder

OPEN_FOLDERS = 64  # files end out of order, but not far


class BatchFormats:
    """`counts` has how many files were written or left as they were, and how many recordings failed."""

    def __init__(
        self,
        output: "OutputFolder",
        formats: Sequence[str],
        style: asr.SubtitleStyle | None,
        beside: bool,
        overwrite: bool,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self._output, self._beside = output, beside
        self._stems = self._name_all() if formats else {}
        self._destination_in = lru_cache(OPEN_FOLDERS)(
            lambda folder: Destination([], folder, formats, style, overwrite)
        )

    def catch_up(self) -> None:
        """Write what is missing or outdated for the recordings that earlier runs finished."""
        for item in self._output.state.distinct_rows("finished") if self._stems else ():
            self.write(item)

    def write(self, item: "BatchItem") -> None:
        if not self._stems:
            return
        stem, saved = Path(self._stems[item.transcript_path]), self._output.folder / item.transcript_path
        recording = None if is_url(item.location) else Path(item.location)
        try:
            transcript = asr.read_transcript(saved)
            self.counts += self._destination_in(stem.parent).update(transcript, stem.name, recording, source=saved)
        except (asr.SaysoError, OSError) as error:
            report(f"error: {item.audio}: {error}")
            self.counts["failed"] += 1

    def _name_all(self) -> dict[str, str]:
        """Return each transcript's stem. Rows that have failed count too, so that names stay when they succeed."""
        places = {}
        for item in self._output.state.distinct_rows():
            own_name = item.transcript_path.removesuffix(".json")
            if not self._beside:
                places[item.transcript_path] = f"{self._output.folder}/{item.stem}", f"{self._output.folder}/{own_name}"
            elif is_url(item.location):
                raise asr.OptionError(f"--beside needs recordings on this machine, and {item.audio} is not", "beside")
            else:
                folder, name = os.path.split(item.location)
                path = os.path.join(os.path.abspath(folder), name)
                places[item.transcript_path] = path, path + own_name.removeprefix(item.stem)
        uses = Counter(path for path, _ in places.values())
        # Beside them, two recordings' own names are known to differ for the file system, if only in case.
        named = [(path, path if self._beside and uses[path] == 1 else unique) for path, unique in places.values()]
        return dict(zip(places, player_stems(named), strict=True))
