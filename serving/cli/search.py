"""`transcribe search`"""

import json
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from asr import InputError, OptionError
from asr.utils import check_range
from serving.cli.shared import SettingFlags, open_transcriber, report
from serving.outputs.transcript_files import json_files

if TYPE_CHECKING:
    from asr import TextModel, Transcriber
    from serving.search.hits import Hit

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
DEFAULT_MIN_SCORE = -7.0  # a logit of that reranker, which gives unrelated text about -11
MAX_TOP = 250
MAX_QUERY_CHARACTERS = 1000

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def search(
    query: str,
    folder: Path,
    /,
    *,
    top: int = 5,
    every: Annotated[bool, Parameter(negative=())] = False,
    min_score: float | None = None,
    as_json: Annotated[bool, Parameter(name="--json", negative=())] = False,
    embedder: str = DEFAULT_EMBEDDER,
    reranker: str = DEFAULT_RERANKER,
    rebuild: Annotated[bool, Parameter(negative=())] = False,
    settings: SettingFlags = None,
) -> None:
    """Find the passages of saved transcripts that answer a query, with their recordings and times.

    Parameters
    ----------
    query
        A question, or the words to look for.
    folder
        Its JSON transcripts are searched, in subfolders too. The index is kept there.
    top
        How many passages to show.
    every
        List every mention of these very words, whatever their case and punctuation. It loads no model.
    min_score
        A passage that the reranker scores lower is no match. The default is -7, and none with another reranker.
    as_json
        Print a JSON list with each passage's file, start, end, score, text, recording, at and is_match.
    embedder
        The model that picks the candidates: a hub id or a folder. The default models are for English.
    reranker
        The model that puts them in order.
    rebuild
        Discard the index, and read every transcript again.
    """
    from serving.search import index, mentions
    from serving.search.hits import best_passages, every_mention

    check_range("top", top, 1, MAX_TOP)
    if not 1 <= len(query.strip()) <= MAX_QUERY_CHARACTERS:
        raise OptionError(f"the query must have from 1 to {MAX_QUERY_CHARACTERS:,} characters", "query")
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    if not any(json_files(folder)):
        raise InputError(f"{folder} has no JSON transcripts: write some with --output-format json --output-dir")

    if every:
        if not mentions.terms_of(query):
            raise OptionError("with --every, the query must have a letter or a digit", "query")
        hits = every_mention(query, folder)
        _print(hits, as_json)
        return report(f"Mentions: {len(hits):,}. Transcripts with any: {len({hit.file for hit in hits}):,}")

    if min_score is None:
        min_score = DEFAULT_MIN_SCORE if reranker == DEFAULT_RERANKER else -math.inf
    with open_transcriber({embedder: embedder, reranker: reranker}, settings) as transcriber:
        models = _able(transcriber, embedder, "embed", "embedder"), _able(transcriber, reranker, "score", "reranker")
        if rebuild:
            (folder / index.FILE_NAME).unlink(missing_ok=True)
        hits = best_passages(query.strip(), folder, *models, top, min_score)
    _print(hits, as_json)
    if not any(hit.is_match for hit in hits):
        best = f"the best passage scores {hits[0].score:.1f}, below --min-score={min_score:g}"
        report(f"Nothing matches well: {best}. To look for these very words, give --every")


def _print(hits: "list[Hit]", as_json: bool) -> None:
    if text := _as_json(hits) if as_json else "\n\n".join(_as_text(hit) for hit in hits if hit.is_match):
        print(text)


def _able(transcriber: "Transcriber", name: str, task: str, flag: str) -> "TextModel":
    model = transcriber.text_models.get(name)
    if model is None or task not in model.tasks:
        raise OptionError(f"the model {name} cannot {task} texts, so it cannot be the {flag}", flag)
    return model


def _as_json(hits: "list[Hit]") -> str:
    return json.dumps([hit._asdict() | {"file": str(hit.file)} for hit in hits], indent=2)


def _as_text(hit: "Hit") -> str:
    place = f"{hit.file}  {_clock(hit.start)}-{_clock(hit.end)}"
    lines = f"{hit.recording} at {_clock(hit.at)}  ({place})", f"  {hit.text}"
    # A transcript may come from anywhere, and must not steer the terminal.
    return "\n".join(_UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", line) for line in lines)


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(int(max(0, seconds)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
