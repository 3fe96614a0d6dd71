"""`Transcriber.align`, on clips whose places in the recording are known. wav2vec2 runs with `-m system`."""

from itertools import accumulate, pairwise

import pytest

import asr
from asr import InputError, OptionError, Segment, Transcriber, Transcript, Word
from tests import recordings
from tests.models.cohere import checkpoints as cohere
from tests.models.wav2vec2.checkpoints import PUBLISHED, save_random
from tests.recordings import join, silence, speech, text

PAUSE_SECONDS = 0.7
SLACK_SECONDS = 0.2
UNSPOKEN = "Nobody remembered to bring the purple umbrella or the rusty bicycle pump."


@pytest.fixture(scope="module")
def wav2vec2():
    with Transcriber(PUBLISHED, device="cpu") as transcriber:
        yield transcriber


@pytest.fixture(params=["base", pytest.param("wav2vec2", marks=pytest.mark.system)])
def aligner(request):
    return request.getfixturevalue(request.param)


def recording(*names):
    """Return the clips with pauses between them, and each one's start and end."""
    clips = [join(silence(PAUSE_SECONDS), speech(name)) for name in names]
    edges = accumulate((len(clip) / recordings.RATE for clip in clips), initial=0)
    return join(*clips), [(start + PAUSE_SECONDS, end) for start, end in pairwise(edges)]


def words_of(transcript):
    return [word for segment in transcript.segments for word in segment.words]


def check(transcript, *parts):
    """Each part is a text, and the span that its words must lie in, or None if they must be flagged."""
    assert transcript.text == " ".join(written for written, _ in parts)
    words = words_of(transcript)
    times = [seconds for word in words for seconds in (word.start, word.end)]
    assert times == sorted(times) and times[-1] <= transcript.duration + 0.001
    spans = [span for written, span in parts for _ in written.split()]
    for word, span in zip(words, spans, strict=True):
        if span is None:
            assert word.probability == 0, word
        else:
            assert (
                word.probability > 0 and span[0] - SLACK_SECONDS <= word.start < word.end <= span[1] + SLACK_SECONDS
            ), word


def test_every_word_lands_in_its_clip_across_windows(aligner):
    names = ("garden", "numbers", "train", "garden", "kitchen")
    audio, spans = recording(*names)
    transcript = aligner.align(audio, text(*names))
    check(transcript, *zip(map(text, names), spans, strict=True))
    assert (transcript.warnings, transcript.language) == ((), "en")


def test_a_passage_that_is_added_is_flagged_and_one_that_is_skipped_is_reported(aligner):
    audio, spans = recording("garden", "train", "kitchen", "phrase")
    parts = [(text("garden"), spans[0]), (text("kitchen"), spans[2]), (UNSPOKEN, None), (text("phrase"), spans[3])]
    transcript = aligner.align(audio, " ".join(written for written, _ in parts))
    check(transcript, *parts)
    skipped, added = transcript.warnings
    assert skipped.code == "unwritten_speech" and (skipped.start, skipped.end) == pytest.approx(spans[1], abs=0.6)
    assert added.code == "unheard_text" and UNSPOKEN in added.message


def test_a_dialogue_keeps_each_dash_at_the_start_of_its_line(base):
    lines = ["- Please close the window", "- before you leave."]
    transcript = base.align(speech("phrase"), "\n".join(["1", "00:00:09,000 --> 00:00:12,000", *lines]))
    assert [line for line in asr.render(transcript, "srt").splitlines()[2:] if "e" in line] == lines
    assert transcript.warnings == ()


def test_figures_and_a_corrected_name_are_timed(aligner):
    audio, [span] = recording("numbers")
    corrected = text("numbers").replace("bicycle", "Baisikl™")
    check(aligner.align(audio, corrected), (corrected, span))


@pytest.mark.parametrize("audio", [speech("garden", "train"), speech("word"), silence(3)], ids=["long", "word", "none"])
def test_a_text_that_does_not_match_is_an_error(aligner, audio):
    with pytest.raises(InputError, match="talk: the text does not match the audio"):
        aligner.align(audio, UNSPOKEN, name="talk")


def test_one_word(aligner):
    audio, [span] = recording("word")
    check(aligner.align(audio, text("word"), language="en"), (text("word"), span))


@pytest.mark.parametrize(("name", "language"), [("spanish-school", "es"), ("mandarin", "zh")])
def test_other_languages(base, name, language):
    audio, [(start, end)] = recording(name)
    transcript = base.align(audio, text(name))
    words = words_of(transcript)
    assert (transcript.text, transcript.language, transcript.warnings) == (text(name), language, ())
    assert (words[0].start, words[-1].end) == pytest.approx((start, end), abs=0.6)


def test_subtitles_that_are_out_of_step_keep_their_cues_and_speakers(base):
    audio, spans = recording("phrase", "garden")
    cues = [("Ann", text("phrase")), ("Bo", text("garden"))]
    subtitles = "WEBVTT\n" + "".join(f"\n1{i}:00.000 --> 1{i}:02.000\n<v {a}>{b}\n" for i, (a, b) in enumerate(cues))
    segments = base.align(audio, subtitles.encode("utf-16")).segments
    assert [(segment.speaker, segment.text.strip()) for segment in segments] == cues
    for segment, span in zip(segments, spans, strict=True):
        assert (segment.start, segment.end) == pytest.approx(span, abs=0.5)
        assert {word.speaker for word in segment.words} == {segment.speaker}


def test_speakers_of_single_words_stay_and_the_result_can_be_saved(base):
    spoken = [f" {word}" for word in text("phrase").split()]
    words = [Word(word=word, start=9, end=9, probability=1, speaker="AB"[i > 1]) for i, word in enumerate(spoken)]
    given = Transcript(
        segments=(Segment(start=9, end=9, text="".join(spoken), words=tuple(words)),), language=None, duration=9
    )
    transcript = base.align(speech("phrase"), given)
    assert [(word.word, word.speaker) for word in words_of(transcript)] == [(word.word, word.speaker) for word in words]
    assert asr.parse_transcript(asr.render(transcript, "json").encode()) == transcript


def test_start_and_end_keep_the_recordings_clock(base):
    audio, spans = recording("train", "phrase", "kitchen")
    transcript = base.align(audio, text("phrase"), start=spans[0][1], end=spans[2][0])
    check(transcript, (text("phrase"), spans[1]))


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        ("Hello.", {"beam_size": 3}, "beam_size does not apply"),
        ("Hello.", {"task": "translate"}, "task does not apply"),
        ("talk.srt", {}, "for the file, give Path"),
        (["Hello."], {}, "not list"),
    ],
)
def test_what_does_not_apply_is_refused(base, given, options, cause):
    with pytest.raises(OptionError, match=cause):
        base.align(speech("word"), given, **options)


def test_a_ctc_aligner_refuses_a_script_that_it_lacks(tmp_path):
    save_random(tmp_path)
    with Transcriber(tmp_path) as transcriber, pytest.raises(OptionError, match="lacks most of this text's letters"):
        transcriber.align(speech("mandarin"), text("mandarin"))


@pytest.fixture(scope="module")
def untimed(tmp_path_factory):
    """A model with no word times of its own. Its weights are random, and so is its text."""
    oracle = cohere.random_oracle()
    oracle.proj_out.bias.data[: cohere.PIECES.index("▁")] -= 20  # single bytes would make no words
    return cohere.save_as_published(oracle, tmp_path_factory.mktemp("cohere"))


def test_a_model_without_word_times_gets_them_from_the_aligner(untimed):
    options = asr.Options(language="en", max_tokens=8, logprob_threshold=-1000)
    with Transcriber(untimed, detector="none", aligner="tiny") as transcriber:
        plain = transcriber.transcribe(speech("phrase"), options)
        timed = transcriber.transcribe(speech("phrase"), options, word_timestamps=True)
        assert transcriber.align(speech("phrase"), text("phrase"), language="en").model == "tiny"
    assert "".join(word.word for word in words_of(timed)).strip() == plain.text != ""
    with Transcriber(untimed, detector="none", aligner="none") as transcriber:
        with pytest.raises(OptionError, match="without an aligner"):
            transcriber.transcribe(speech("phrase"), options, word_timestamps=True)
        with pytest.raises(OptionError, match="cannot align a text"):
            transcriber.align(speech("phrase"), "Hello.")
    with pytest.raises(OptionError, match="cannot be the aligner"):
        Transcriber("tiny", aligner=str(untimed))


@pytest.mark.system
def test_a_chosen_aligner_retimes_whispers_words(base, wav2vec2):
    with Transcriber("base", aligner=PUBLISHED) as transcriber:
        transcript = transcriber.transcribe(speech("garden"), word_timestamps=True)
    assert transcript.text == base.transcribe(speech("garden")).text
    expected = words_of(wav2vec2.align(speech("garden"), transcript.text))
    assert [word.start for word in words_of(transcript)] == pytest.approx([word.start for word in expected], abs=0.05)


def test_aligning_subtitles_changes_only_their_times(base):
    first, second = text("garden").split(". ")
    texts = [rf"{{\an8}}<i>{first}.</i>", "[birds sing]", second.replace(" and ", "\nand <b>") + "</b>"]
    times = ["01:00,000 --> 00:01:03,000", "01:03,100 --> 00:01:03,600", "01:04,000 --> 00:01:09,000"]
    late = "".join(f"{n}\n00:{time}\n{cue}\n\n" for n, (time, cue) in enumerate(zip(times, texts, strict=True), 1))
    aligned = base.align(recordings.path("garden"), late)
    assert [block.split("\n", 2)[2] for block in asr.render(aligned, "srt").split("\n\n")[:-1]] == texts
    assert [segment.start for segment in aligned.segments] == pytest.approx([0.1, 3.1, 4], abs=0.4)
    assert f"{first}." not in asr.render(aligned, "srt", asr.SubtitleStyle(recut=True))
