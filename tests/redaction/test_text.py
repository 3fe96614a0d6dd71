"""What is found without a model, and what is left of a transcript afterwards."""

import random
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import asr
from asr import Notice, Options, Segment, Span, Transcript, Turn, Word
from asr.redaction.mentions import Mentions
from asr.redaction.silencing import silent_stretches
from asr.text.marks import Find
from serving.options import for_request
from tests import recordings

NUMBERS = Options(redact="numbers")


def said(*lines, language="en"):
    """A segment for each line, which may be (speaker, text). Each word takes half a second."""
    segments, clock = [], 0.0
    for speaker, text in (line if isinstance(line, tuple) else (None, line) for line in lines):
        words = [
            Word(word=f" {word}", start=clock + index / 2, end=clock + index / 2 + 0.5, probability=1, speaker=speaker)
            for index, word in enumerate(text.split())
        ]
        start, clock = clock, words[-1].end
        segments.append(Segment(start=start, end=clock, text=f" {text}", words=tuple(words), speaker=speaker))
    return Transcript(segments=tuple(segments), language=language, duration=clock)


class Knows:
    """Stands for the classifier."""

    def __init__(self, *names):
        self.names = names

    def find_entities(self, text):
        return [Find(*span, "[NAME]") for name in self.names for span in Mentions(text).of(name)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Try (415) 555-0134 today.", "Try [NUMBER] today."),
        ("Try 555\u20110134, or 415—555—0199.", "Try [NUMBER], or [NUMBER]."),
        ("It's +44 20 7946 0958.", "It's [NUMBER]."),
        ("Use 4111 1111 1111 1111, please.", "Use [NUMBER], please."),
        ("It's five five five, oh one double three.", "It's [NUMBER]."),
        ("It's 155-Double95-6453.", "It's [NUMBER]."),
        ("That's forty-one eleven, twenty two 96.", "That's [NUMBER]."),
        ("It is one eight hundred five five five to one one.", "It is [NUMBER]."),
        ("The card ends in 2019.", "The card ends in [NUMBER]."),
        ("The account is 44,172,830.", "The account is [NUMBER]."),
        ("Pay GB29 NWBK 6016 1331 9268 19 now.", "Pay [NUMBER] now."),
        ("Try 555-867-5309. Sorry, was that 5309?", "Try [NUMBER]. Sorry, was that [NUMBER]?"),
        ("Write to ann.lee@example.com.", "Write to [EMAIL]."),
        ("Write to ann underscore lee at example dot co dot uk today.", "Write to [EMAIL] today."),
        ("Write to Ann Lee at example.org, please.", "Write to [EMAIL], please."),
        ("Write to annleeatexample.com, or ann dot lee at example.", "Write to [EMAIL], or [EMAIL]."),
        ("Is it 415? 555?", "Is it [NUMBER]?"),
        ("It is ann at example dot com, example.com. Bye.", "It is [EMAIL]. Bye."),
        ("My email is ann lee 77 at example.net.", "My email is [EMAIL]."),
    ],
)
def test_numbers_and_addresses_go_in_figures_or_in_words(text, expected):
    assert asr.redact(said(text), NUMBERS).text == expected


@pytest.mark.parametrize(
    "text",
    [
        "Sales were $1,250,000 in 2019, 2020 and 2021, up 12.5%.",
        "We sold 25,000 units, or twelve thousand five hundred each.",
        "Meet me on March 15, 2024 at 10:30, for 100 to 200 minutes.",
        "The account has $45,210 in it.",
        "Oh, one or two of them. Visit us at example.com.",
    ],
)
def test_amounts_dates_and_times_stay(text):
    assert asr.redact(said(text), NUMBERS).text == text


def test_a_number_goes_on_across_segments_and_another_speakers_words():
    redacted = asr.redact(
        said(("A", "It's 415."), ("B", "Yes, go on."), ("A", "555."), ("A", "0134, thanks.")), NUMBERS
    )
    texts = [segment.text for segment in redacted.segments]
    assert texts == [" It's [NUMBER]", " Yes, go on.", " [NUMBER]", " [NUMBER], thanks."]


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("Project Falcon", "See project-falcon's plan, not falconry.", "See [REDACTED]'s plan, not falconry."),
        ("Dvorak", "Die Dvořáks kommen.", "Die [REDACTED] kommen."),
        ("TeamViewer", "Open Team Viewer.", "Open [REDACTED]."),
        ("北京", "我们去北京看朋友。", "我们去[REDACTED]看朋友。"),
        ("a.*n", "Ann ran.", "Ann ran."),
    ],
)
def test_phrases_go_in_any_language_and_spelling(phrase, text, expected):
    assert asr.redact(said(text, language="de"), Options(redact_phrases=[phrase])).text == expected


def test_marks_take_the_times_of_their_words_and_redacting_again_changes_nothing():
    draw, options = random.Random(0), Options(redact="names,numbers", redact_phrases="blue fox")
    vocabulary = ["Ann", "Lee,", "blue", "fox.", "555", "0134", "one", "the", "(met", "card", "a@b.com", "-", "é"]
    for _ in range(100):
        plain = said(*(" ".join(draw.choices(vocabulary, k=draw.randint(1, 8))) for _ in range(3)))
        redacted = asr.redact(plain, options, Knows("Ann Lee", "Ann"))
        assert "Ann" not in redacted.text and "@" not in redacted.text
        for before, after in zip(plain.segments, redacted.segments, strict=True):
            assert "".join(word.word for word in after.words) == after.text
            assert sum(word.end - word.start for word in after.words) == before.end - before.start
        assert asr.redact(redacted, Options(redact_phrases="name, number")).text == redacted.text


def test_nothing_else_in_a_transcript_spells_what_was_removed():
    plain = said(("Okonkwo", "I am Okonkwo."), ("Speaker 1", "Hello."))
    tokens = {"tokens": (7, 8), "token_logprobs": ((b"Okonkwo", 0.0),)}
    plain = replace(
        plain,
        segments=(replace(plain.segments[0], **tokens), plain.segments[1]),
        warnings=(Notice("hallucination", "this text was left out: 'Okonkwo'", 0, 1),),
        spans=(Span(0, 1, "rejected", "hallucination", "Okonkwo"),),
        turns=(Turn(0, 1.5, "Okonkwo"),),
    )
    redacted = asr.redact(
        asr.parse_transcript(asr.render(plain, "json").encode()), Options(redact="names"), Knows("Okonkwo")
    )
    assert "Okonkwo" not in asr.render(redacted, "json") + repr(redacted.cuts)
    redacted = asr.redact(plain, Options(redact="names"), Knows("Okonkwo"))
    assert "Okonkwo" not in repr([redacted, redacted.spans, redacted.segments[0].token_logprobs])
    assert [(each.speaker, each.tokens) for each in redacted.segments] == [("Speaker 2", ()), ("Speaker 1", ())]
    assert redacted.warnings[0].message == "this text was left out"


def test_every_label_but_a_role_counts_as_a_name():
    roles, names = ["A", "Customer", "agent 2", "SPEAKER_00", "Speaker 1"], ["tom", "priya.patel", "王"]
    redacted = asr.redact(said(*((each, "Yes.") for each in roles + names)), Options(redact="names"), Knows())
    assert [each.speaker for each in redacted.segments] == [*roles, "Speaker 2", "Speaker 3", "Speaker 4"]


def test_subtitles_lose_their_markup_and_comments():
    cues = "WEBVTT\n\nNOTE Okonkwo's call\n\nOkonkwo-1\n00:01.000 --> 00:03.000\nAsk <i>Okonkwo</i> now.\n"
    redacted = asr.redact(asr.parse_transcript(cues.encode()), Options(redact_phrases="okonkwo"))
    for format in ("json", *asr.SUBTITLE_FORMATS):
        written = asr.render(redacted, format)
        assert "Okonkwo" not in written and "Ask [REDACTED] now." in written


@pytest.mark.parametrize(
    ("transcript", "cause"),
    [
        (said("Hallo Anna.", language="de"), "in German"),
        (said("Hello Ann.", language=None), "not known"),
        (replace(said("Hallo Anna."), translated_into="de"), "in German"),
        (replace(said("Hallo Anna."), translated_into="en", warnings=(Notice("untranslated", ""),)), "untranslated"),
        (said("hello ann " * 20), "capitals"),
    ],
)
def test_a_text_in_which_little_would_be_found_is_refused(transcript, cause):
    with pytest.raises(asr.OptionError, match=cause):
        asr.redact(transcript, Options(redact="names"), Knows())


@pytest.mark.parametrize(
    "wrong", [{"redact": "names,Okonkwo"}, {"redact_phrases": "?"}, {"redact_phrases": "a," * 1001}]
)
def test_wrong_options_are_refused_and_not_quoted(wrong):
    with pytest.raises(asr.OptionError, match="redact") as refusal:
        Options(**wrong)
    assert "konkwo" not in str(refusal.value)


def test_a_request_adds_to_what_the_server_redacts():
    options, _ = for_request(
        Options(redact="names", redact_phrases="a"), {"redact": "Organizations", "redact_phrases": ()}
    )
    assert (options.redact, options.redact_phrases) == (("names", "organisations"), ("a",))


@pytest.mark.parametrize("suffix", [".flac", ".wav"])
def test_the_copy_is_silent_at_the_marks_and_otherwise_the_same(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(1, 9000, (8 * 44_100, 2), np.int16)
    soundfile.write(audio := tmp_path / "call.wav", noise, 44_100)
    transcript = asr.redact(said("Please call 555 0134 after lunch, if you can."), NUMBERS)  # from 1 s to 2 s
    transcript = replace(transcript, warnings=(Notice("missing_text", "", 3, 3.5),))
    asr.write_redacted_audio(audio, copy := tmp_path / f"copy{suffix}", transcript)
    samples, rate = soundfile.read(copy, dtype="int16")
    assert (rate, samples.shape) == (44_100, noise.shape)
    for start, end in [(1, 2), (3, 3.5), (4.5, 8)]:  # the last was not transcribed
        assert not samples[round(start * rate) : round(end * rate)].any()
    for start, end in [(0, 0.7), (2.3, 2.9), (3.6, 4.4)]:
        assert (samples == noise)[round(start * rate) : round(end * rate)].all()


def test_silence_reaches_into_a_neighbour_that_lasts_too_long_to_be_one_word():
    words = [(" Ask", 2.0, 2.2), (" [NAME]", 2.2, 2.6), (" to", 2.6, 3.4)]
    words = tuple(Word(word=text, start=start, end=end, probability=1) for text, start, end in words)
    segment = Segment(start=2, end=3.4, text=" Ask [NAME] to", words=words)
    start, end = next(silent_stretches(Transcript(segments=(segment,), language="en", duration=4)))
    assert 2 < start < 2.2 and 3.2 < end < 3.4


def test_a_mark_that_is_only_in_a_segments_text_is_silenced():
    [segment] = said("Please call Ann after lunch.").segments
    edited = Transcript(
        segments=(replace(segment, text=" Please call [NAME] after lunch."),), language="en", duration=3
    )
    assert any(start < 1 and 1.5 < end < 2 for start, end in silent_stretches(edited))


def test_too_long_a_text_is_refused():
    with pytest.raises(asr.InputError, match="at most 3,000,000"):
        asr.redact(said("a" * 3_000_001), NUMBERS)


def test_no_copy_is_made_of_another_recording_or_over_this_one(tmp_path):
    audio, transcript = recordings.write(tmp_path / "a.flac", recordings.speech("word")), said("word " * 20)
    with pytest.raises(asr.InputError, match="it ends at"):
        asr.write_redacted_audio(audio, tmp_path / "b.flac", transcript)
    with pytest.raises(asr.OptionError, match="would replace"):
        asr.write_redacted_audio(audio, audio, transcript)
    assert list(tmp_path.iterdir()) == [audio]


def test_a_redacted_sentence_is_no_clip():
    transcript = asr.redact(said("Call 555 0134.", "Thank you."), NUMBERS)
    assert [clip.text for clip in asr.cut_clips(transcript, recordings.SAMPLES / "garden.flac")] == ["Thank you."]


def test_nor_is_what_another_speaker_says_meanwhile():
    transcript = asr.redact(said(("A", "Call 555 0134."), ("A", "Thank you.")), NUMBERS)
    answer = Segment(start=0.6, end=1.5, text=" Okay.", speaker="B")
    transcript = replace(transcript, segments=(*transcript.segments, answer))
    assert [clip.text for clip in asr.cut_clips(transcript, recordings.SAMPLES / "garden.flac")] == ["Thank you."]
