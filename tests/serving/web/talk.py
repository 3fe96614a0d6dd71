"""A transcript with known words and times."""

from asr import Segment, Transcript, Turn, Word

SAID = [("A", "We met Jon at the peer."), ("A", "Say so runs there."), ("B", "Did jon see Jonathan?")]
UNSURE = (" Jon", " peer.", " see")
LATER_WORDS = ("at", "the", "peer", "Say", "so", "runs", "there", "Did", "jon", "see", "Jonathan")
PARAGRAPHS = ["We met Jon at the peer. Say so runs there.", "Did jon see Jonathan?"]


def transcript_of(said):
    """Each word takes half a second."""
    segments, clock = [], 0.0
    for speaker, text in said:
        words = []
        for word in (f" {word}" for word in text.split()):
            times = {"start": clock, "end": (clock := clock + 0.5)}
            words.append(Word(word=word, probability=0.25 if word in UNSURE else 0.75, speaker=speaker, **times))
        segments.append(Segment(start=words[0].start, end=clock, text=f" {text}", speaker=speaker, words=tuple(words)))
    turns = tuple(Turn(segment.start, segment.end, segment.speaker) for segment in segments if segment.speaker)
    return Transcript(segments=tuple(segments), turns=turns, language="en", duration=clock, model="tiny")


TALK = transcript_of(SAID)


def times(transcript):
    return {word.word.strip(): (word.start, word.end) for segment in transcript.segments for word in segment.words}
