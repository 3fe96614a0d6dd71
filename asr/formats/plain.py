"""A segment a line: plain text, and tab-separated values."""

from asr.core.results import Segment, Transcript
from asr.formats.lines import label, milliseconds, one_line

_FORMULA_STARTS = ("=", "+", "-", "@")


def to_txt(transcript: Transcript) -> str:
    return "".join(f"{label(segment.speaker)}{one_line(segment.text)}\n" for segment in _spoken(transcript))


def to_tsv(transcript: Transcript) -> str:
    rows = [("start", "end", "text", "speaker")]
    for segment in _spoken(transcript):
        start_ms, end_ms = milliseconds(segment.start), milliseconds(segment.end)
        rows.append((str(start_ms), str(end_ms), _cell(segment.text), _cell(segment.speaker)))
    column_count = 4 if any(segment.speaker for segment in transcript.segments) else 3
    return "".join("\t".join(row[:column_count]) + "\n" for row in rows)


def read_cell(cell: str) -> str:
    """Return the text of a cell that `to_tsv` wrote."""
    cell = one_line(cell)
    if cell.startswith('"""'):
        return cell[1:].removesuffix('"').replace('""', '"')
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _spoken(transcript: Transcript) -> list[Segment]:
    return [segment for segment in transcript.segments if one_line(segment.text)]


def _cell(text: str | None) -> str:
    text = one_line(text)
    if text.startswith(_FORMULA_STARTS):  # a spreadsheet would run it as a formula
        return "'" + text
    # Only a leading quote is special to readers. Leaving the others alone keeps `cut -f3` useful.
    if text.startswith('"'):
        return '"' + text.replace('"', '""') + '"'
    return text
