"""Finding the cues that a transcript was saved with among its words, which a person may have corrected since."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby, pairwise

from asr.core.results import Cut
from asr.formats.lines import milliseconds
from asr.formats.pieces import Cue, CuePiece, Kept

_MOST_SKIPPED_CUES = 200  # that may have been deleted in a row
_NUDGE_MS = 5  # by which words that were typed before a cue may have delayed its first


def cut_of(cue: Cue) -> Cut:
    first, last = cue.lines[0][0], cue.lines[-1][-1]
    speech_start_ms, speech_end_ms = first.speech_ms[0], last.speech_ms[1]
    return Cut(cue.start_ms / 1000, cue.end_ms / 1000, speech_start_ms / 1000, speech_end_ms / 1000, first.speaker)


def keep_cuts(pieces: Sequence[CuePiece], cuts: Sequence[Cut]) -> None:
    """Give the pieces their saved cues. Those whose times have been changed get none, and are cut afresh."""
    if not cuts or any(piece.kept for piece in pieces):
        return
    for cut, own in _pieces_by_cut(pieces, cuts):
        start_ms, end_ms, speech_start_ms, speech_end_ms = map(milliseconds, cut[:4])
        kept = Kept(start_ms, end_ms, is_timed=True)
        is_in_place = own[0].speech_ms[0] - speech_start_ms <= _NUDGE_MS or own[-1].speech_ms[1] == speech_end_ms
        if is_in_place and start_ms < end_ms:
            for piece in own:
                piece.kept = kept
    _attach_added_words(pieces)
    # A cue may have taken time from the speech beside it, so it is cut afresh along with that.
    in_the_way = {each.kept for pair in pairwise(pieces) if None in (pair[0].kept, pair[1].kept) for each in pair}
    for piece in pieces:
        piece.kept = None if piece.kept in in_the_way else piece.kept
    for before, piece in pairwise(pieces):
        piece.starts_line |= piece.kept is before.kept is not None and piece.speaker != before.speaker


def _pieces_by_cut(pieces: Sequence[CuePiece], cuts: Sequence[Cut]) -> Iterator[tuple[Cut, list[CuePiece]]]:
    """Yield each cut with the pieces that are spoken in it. Both are in reading order, and speakers may overlap."""
    spans = [range(milliseconds(cut.speech_start), milliseconds(cut.speech_end)) for cut in cuts]
    found: dict[int, list[CuePiece]] = {}
    current, names = 0, {cut.speaker for cut in cuts}
    for piece in pieces:
        if piece.is_typed and piece.end_ms - piece.start_ms <= 1:  # squeezed in, so its time says nothing
            continue
        start_ms, ahead = piece.speech_ms[0], range(current, min(current + _MOST_SKIPPED_CUES, len(cuts)))
        index = next((each for each in ahead if start_ms in spans[each] and cuts[each].speaker == piece.speaker), None)
        if index is None and not (piece.is_typed and piece.speaker in names):  # it has been given another speaker
            is_another_speaker = current in found and found[current][-1].speaker != piece.speaker
            others = chain(ahead[is_another_speaker:], [current])
            index = next((each for each in others if start_ms in spans[each]), None)
        if index is not None:
            found.setdefault(current := index, []).append(piece)
    return ((cuts[index], own) for index, own in found.items())


def _attach_added_words(pieces: Sequence[CuePiece]) -> None:
    """Share typed words between the cues around them, at the best place for a break."""
    for is_loose, group in groupby(range(len(pieces)), lambda index: pieces[index].is_typed and not pieces[index].kept):
        indices = list(group)
        first, stop = indices[0], indices[-1] + 1
        is_whole_segments = pieces[first].starts_segment and (stop == len(pieces) or pieces[stop].starts_segment)
        if is_loose and not is_whole_segments:
            places = [first] if not first else [stop] if stop == len(pieces) else range(first, stop + 1)
            border = min(places, key=lambda index: _border_cost(pieces[min(index, len(pieces) - 1)]))
            for index in indices:
                pieces[index].kept = pieces[first - 1 if index < border else stop].kept


def _border_cost(piece: CuePiece) -> tuple[bool, float]:
    return not piece.starts_segment, piece.break_cost
