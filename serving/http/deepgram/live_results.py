"""One channel's live events, as Deepgram's messages.

Sayso makes words final one by one, and Deepgram a phrase at a time. So final words are held, and shown as interim,
until a sentence has ended and another word follows. The message with `speech_final` then has text too, which matters,
since clients pass over those that have none.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from asr import LiveEvent, Notice, Segment, Transcript
from asr.utils import ends_sentence
from serving.http.deepgram import replies, words
from serving.http.deepgram.query import ListenQuery
from serving.http.deepgram.words import Piece

LONGEST_HELD_SECONDS = 5.0
SAME_TIME_SECONDS = 0.02  # resampling moves the end of the audio by less

Message = dict[str, Any]


class ChannelResults:
    def __init__(self, query: ListenQuery, index: int, metadata: Message, warnings: Sequence[Notice]) -> None:
        self._query, self._metadata = query, metadata
        self._channel = [index, query.live_channels]
        self._warnings = list(warnings)  # not yet sent
        self._held: list[Piece] = []
        self._tentative: list[Piece] = []
        self._unfinished: set[int] = set()  # the turns that have all their audio, and not yet their text
        self._last_word_end: float | None = None  # until UtteranceEnd has been sent for it
        self.finalized_at: deque[float] = deque()  # the ends of the turns that Finalize has ended
        self.owes_finalize = False  # for one that found no turn to end

    def translate(self, event: LiveEvent) -> Iterator[Message]:
        match event:
            case LiveEvent("speech_started") if self._query.vad_events:
                yield {"type": "SpeechStarted", "channel": self._channel, "timestamp": event.start}
            case LiveEvent("committed"):
                self._unfinished.add(event.turn)
            case LiveEvent("tentative"):
                self._tentative = [words.piece_of(word) for word in event.tentative_words]
                if event.text and not self._tentative:
                    self._tentative = [Piece(event.text, event.start or 0, event.end or 0, 0.0, is_word=False)]
                yield from self._utterance_end(event.start or 0)
                yield from self._interim()
            case LiveEvent("final", segment=Segment() as segment):
                yield from self._take(words.pieces_of(segment))
            case LiveEvent("completed", end=float(end), transcript=Transcript() as transcript):
                self._unfinished.discard(event.turn)
                self._warnings += [notice for notice in transcript.warnings if notice.start is not None]
                yield self._end_turn(end)

    def when_idle(self, audio_seconds: float, is_in_a_turn: bool) -> Iterator[Message]:
        """Yield what is due once every turn that has ended has its text."""
        if self._unfinished:
            return
        if self.owes_finalize:
            self.owes_finalize = False
            yield self._results([], audio_seconds, is_final=True, from_finalize=True)
        if not is_in_a_turn and not self._held:
            yield from self._utterance_end(audio_seconds)

    def _take(self, pieces: list[Piece]) -> Iterator[Message]:
        for piece in pieces:
            held = self._held
            if held and (ends_sentence(held[-1].text, piece.text) or piece.end - held[0].start > LONGEST_HELD_SECONDS):
                yield self._release(held[-1].end)
            yield from self._utterance_end(piece.start)
            self._held.append(piece)
            self._last_word_end = piece.end
        if not self._tentative:  # or else new tentative words follow at once
            yield from self._interim()

    def _end_turn(self, end: float) -> Message:
        from_finalize = bool(self.finalized_at) and self.finalized_at[0] <= end + SAME_TIME_SECONDS
        if from_finalize:
            self.finalized_at.popleft()
        self._tentative = []
        return self._release(end, speech_final=self._query.endpointing >= 0, from_finalize=from_finalize)

    def _utterance_end(self, silent_until: float) -> Iterator[Message]:
        gap_ms, last_word_end = self._query.utterance_end_ms, self._last_word_end
        if gap_ms is None or last_word_end is None or silent_until - last_word_end < gap_ms / 1000:
            return
        self._last_word_end = None
        if self._held:
            yield self._release(last_word_end)
        yield {"type": "UtteranceEnd", "channel": self._channel, "last_word_end": last_word_end}

    def _interim(self) -> Iterator[Message]:
        if self._query.interim_results and (pieces := self._held + self._tentative):
            yield self._results(pieces, pieces[-1].end)

    def _release(self, end: float, **flags: bool) -> Message:
        pieces, self._held = self._held, []
        return self._results(pieces, end, is_final=True, **flags)

    def _results(self, pieces: Sequence[Piece], end: float, **flags: bool) -> Message:
        start, warnings, self._warnings = pieces[0].start if pieces else end, self._warnings, []
        return {
            "type": "Results",
            "channel_index": self._channel,
            "start": round(start, 3),
            "duration": round(max(0, end - start), 3),
            **dict.fromkeys(("is_final", "speech_final", "from_finalize"), False) | flags,
            "channel": {"alternatives": [words.alternative(pieces, self._query)]},
            "metadata": self._metadata | replies.remarks(self._query, warnings),
        }
