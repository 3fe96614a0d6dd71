"""The recordings that make speech servers invent, lose or mistime words. Real weights, default settings."""

import re

import numpy as np
import pytest

import asr
from tests import recordings
from tests.pipeline.expectations import assert_on_time, assert_text, codes, normalise, sound_bounds, words_of
from tests.recordings import RATE, chord, gain, join, noise, silence, speech, text

GARDEN, TRAIN, SPANISH = speech("garden"), speech("train"), speech("spanish-school")
PROSE = ("garden", "train", "kitchen", "science", "phrase")
TIGHT = recordings.without_pauses(speech(*PROSE))
MOST_WER = {"en": 0.15, "es": 0.25}  # the Spanish samples are hard for a small model


@pytest.fixture(scope="module", params=["base", pytest.param("parakeet", marks=pytest.mark.system)])
def transcriber(request):
    return request.getfixturevalue(request.param)


def cues(srt):
    def seconds(clock):
        hours, minutes, rest = clock.split(":")
        return int(hours) * 3600 + int(minutes) * 60 + float(rest.replace(",", "."))

    blocks = [block.splitlines() for block in srt.strip().split("\n\n")]
    return [(*map(seconds, timing.split(" --> ")), lines) for _, timing, *lines in blocks]


@pytest.mark.parametrize("prompt", [None, "Zbigniew Okonkwo, Siobhan Vasquez and Thaddeus Nakamura."])
@pytest.mark.parametrize("sound", [silence(30), noise(10, -70), noise(10, -25), chord(20)], ids=range(4))
@pytest.mark.parametrize("vad", [True, False])
def test_nothing_is_written_where_nobody_speaks(transcriber, sound, prompt, vad):
    assert transcriber.transcribe(sound, prompt=prompt, vad=vad, language=None if vad else "en").segments == ()


def test_nothing_follows_the_last_word(transcriber):
    assert_text(transcriber.transcribe(join(GARDEN, silence(25))).text, text("garden"))


@pytest.mark.parametrize("word_timestamps", [False, True])
def test_speech_between_music(transcriber, word_timestamps):
    transcript = transcriber.transcribe(join(chord(40), GARDEN, chord(40)), word_timestamps=word_timestamps)
    assert_text(transcript.text, text("garden"))
    assert_on_time(transcript.segments, GARDEN, 40)


@pytest.mark.parametrize("copies", [4, 8, 12])
def test_real_repetition_is_kept(transcriber, copies):
    transcript = transcriber.transcribe(join(*[speech("phrase")] * copies, silence(30), TRAIN))
    phrase = normalise(text("phrase")).strip()
    assert abs(normalise(transcript.text).count(phrase) - copies) <= 1
    assert_text(normalise(transcript.text).replace(phrase, ""), text("train"))


@pytest.mark.parametrize(("copies", "pause_seconds"), [(2, 0), (3, 0), (3, 1)])
def test_a_sentence_said_a_few_times_is_not_written_once(transcriber, copies, pause_seconds):
    transcript = transcriber.transcribe(join(*[speech("phrase"), silence(pause_seconds)] * copies), language="en")
    assert_text(transcript.text, text(*["phrase"] * copies))


@pytest.mark.parametrize(("copies", "pause_seconds"), [(4, 0.3), (7, 0.5), (10, 0.3)])
def test_every_repeat_of_two_words_is_kept(transcriber, copies, pause_seconds):
    two_words = GARDEN[: round(0.82 * RATE)]
    transcript = transcriber.transcribe(join(*[two_words, silence(pause_seconds)] * copies), language="en")
    assert normalise(transcript.text).split() == ["every", "morning"] * copies


def test_without_vad_every_check_still_runs(base, script):
    script(lambda request: None if request.is_retry else (0, f" {text('garden')}", 8.6))
    assert_text(base.transcribe(join(GARDEN, TRAIN), language="en", vad=False).text, text("garden", "train"))


@pytest.mark.parametrize("lead_seconds", [0, 0.3, 0.7, 1])
def test_no_word_is_harmed_by_a_cut_with_no_pause(transcriber, lead_seconds):
    transcript = transcriber.transcribe(join(silence(lead_seconds), TIGHT), language="en")
    assert normalise(transcript.text).split() == normalise(text(*PROSE)).split()


def test_a_full_window_ends_on_time(transcriber):
    assert transcriber.transcribe(TIGHT[: int(29.4 * RATE)]).segments[-1].end > 29.4 - 0.7


def test_what_is_left_when_the_tokens_run_out_is_decoded_again(base, monkeypatch):
    family = type(base._catalogue.families["base"])
    prompt = family.prompt
    monkeypatch.setattr(family, "prompt", lambda *arguments: prompt(*arguments)._replace(max_new_tokens=40))
    transcript = base.transcribe(TIGHT, language="en")
    assert_text(transcript.text, text(*PROSE))
    assert_on_time(transcript.segments, TIGHT, 0)


def test_fast_speech(transcriber):
    fast = np.interp(np.arange(0, len(TIGHT), 1.25), np.arange(len(TIGHT)), TIGHT)
    assert_text(transcriber.transcribe(fast, language="en").text, text(*PROSE))


def test_a_quiet_speaker_among_loud_ones(transcriber):
    recording = join(GARDEN, silence(1), gain(TRAIN, -40), silence(1), speech("kitchen"))
    assert_text(transcriber.transcribe(recording).text, text("garden", "train", "kitchen"))


@pytest.mark.parametrize("decibels", [0, -40])
def test_one_word(transcriber, decibels):
    assert normalise(transcriber.transcribe(gain(speech("word"), decibels), language="en").text).split() == ["yes"]


@pytest.mark.parametrize(
    "prompt", ["Minutes of the harbour board, item nine. " * 290, "今天的会议讨论了明年的计划。" * 43], ids=range(2)
)
def test_a_prompt_too_long_for_the_model(base, prompt):
    transcript = base.transcribe(GARDEN, prompt=prompt)
    assert_text(transcript.text, text("garden"))
    assert "hint_trimmed" in codes(transcript)


@pytest.mark.parametrize("seconds", [0, 0.01, 30])
def test_nothing_to_write(transcriber, tmp_path, seconds):
    recordings.soundfile.write(tmp_path / "x.wav", silence(seconds), RATE)
    transcript = transcriber.transcribe(tmp_path / "x.wav", word_timestamps=True)
    assert (transcript.segments, transcript.duration) == ((), seconds)
    assert (asr.render(transcript, "srt"), asr.render(transcript, "vtt").strip()) == ("", "WEBVTT")


def test_times_do_not_drift(transcriber):
    copy = join(GARDEN, silence(2.3))
    words = words_of(transcriber.transcribe(np.tile(copy, 12), word_timestamps=True, language="en"))
    count = len(text("garden").split())
    assert len(words) == 12 * count
    for index in range(12):
        assert_on_time(words[index * count : (index + 1) * count], GARDEN, index * len(copy) / RATE)


def test_speech_after_a_long_silence(transcriber):
    transcript = transcriber.transcribe(join(silence(33), GARDEN, silence(25)), word_timestamps=True)
    assert_on_time(transcript.segments, GARDEN, 33)
    times = [time for word in words_of(transcript) for time in (word.start, word.end)]
    assert times == sorted(times)
    assert all(each.start <= each.words[0].start and each.words[-1].end <= each.end for each in transcript.segments)


@pytest.mark.parametrize("index", [2, 4, 6])
def test_a_word_after_a_long_pause_is_timed_after_it(transcriber, index):
    cut = words_of(transcriber.transcribe(GARDEN, word_timestamps=True))[index].start
    paused = join(GARDEN[: round(cut * RATE)], silence(1.5), GARDEN[round(cut * RATE) :])
    words = words_of(transcriber.transcribe(paused, word_timestamps=True, language="en"))
    assert words[index - 1].end < cut + 0.3 and words[index].start > cut + 1.2


def test_numbers_are_timed(base):
    transcript = base.transcribe(speech("numbers"), word_timestamps=True)
    assert "".join(word.word for word in words_of(transcript)).strip() == transcript.text
    figures = [word for word in words_of(transcript) if re.search(r"\d", word.word)]
    assert [word.word.strip(" ,") for word in figures] == ["1987", "$45"]
    assert all(word.end > word.start + 0.2 for word in figures)


@pytest.mark.parametrize("pause_seconds", [2.2, 5])
def test_subtitles_stay_out_of_a_pause(transcriber, pause_seconds):
    transcript = transcriber.transcribe(
        join(GARDEN[: 4 * RATE], silence(pause_seconds), GARDEN[4 * RATE :]), word_timestamps=True
    )
    for start, end, _ in cues(asr.render(transcript, "srt")):
        assert end <= 4 + 1.5 or start >= 4 + pause_seconds - 0.2


def test_subtitles_over_fast_speech(transcriber):
    transcript = transcriber.transcribe(TIGHT, word_timestamps=True)
    written = cues(asr.render(transcript, "srt"))
    assert all(end - start <= 7 and len(lines) <= 2 and max(map(len, lines)) <= 42 for start, end, lines in written)
    assert (
        " ".join(line for *_, lines in written for line in lines)
        == transcript.text
        == transcriber.transcribe(TIGHT).text
    )


@pytest.mark.parametrize("opening", [chord(40), silence(30)], ids=["music", "silence"])
def test_the_language_is_detected_on_speech(transcriber, opening):
    transcript = transcriber.transcribe(join(opening, SPANISH))
    assert transcript.language == "es"
    assert_text(transcript.text, text("spanish-school"))


def test_a_greeting_does_not_decide_the_language(transcriber):
    transcript = transcriber.transcribe(join(GARDEN[: 3 * RATE], silence(30), SPANISH, SPANISH, SPANISH))
    assert transcript.language == "es"
    heard = "".join(each.text for each in transcript.segments if each.start > 30)
    assert_text(heard, text(*["spanish-school"] * 3), MOST_WER["es"])


@pytest.mark.parametrize("spanish", [["spanish-school"], ["spanish-school", "spanish-family"] * 2])
def test_the_language_follows_a_lasting_change(transcriber, spanish):
    english = ("garden", "train", "kitchen", "science", "hello")
    transcript = transcriber.transcribe(speech(*english, *spanish))
    for language, names in {"en": english, "es": spanish}.items():
        heard = "".join(each.text for each in transcript.segments if each.language == language)
        assert_text(heard, text(*names), MOST_WER[language])


def test_silence_that_is_decoded_does_not_choose_the_language(base, monkeypatch):
    monkeypatch.setattr("asr.pipeline.language.MOST_WAITING_PASSAGES", 1)
    assert base.transcribe(join(silence(6), SPANISH), vad=False).language == "es"


def test_two_languages(transcriber):
    parts = {"en": ("garden", "train", "kitchen"), "es": ("spanish-school", "spanish-family", "spanish-school")}
    transcript = transcriber.transcribe(speech(*parts["en"], *parts["es"]), language_per_window=True)
    for language, names in parts.items():
        heard = "".join(each.text for each in transcript.segments if each.language == language)
        assert_text(heard, text(*names), MOST_WER[language])


@pytest.mark.parametrize(("tag", "word"), [("zh-CN", "天气"), ("zh_TW", "天氣")])
def test_a_region_tag_chooses_the_script(base, tag, word):
    transcript = base.transcribe(speech("mandarin"), language=tag, word_timestamps=True)
    assert word in transcript.text and "\ufffd" not in transcript.text
    assert "".join(word.word for word in words_of(transcript)) == transcript.text
    assert transcript.language == "zh" and len(words_of(transcript)) > 8


CONTAINERS = {
    "phone": (0, lambda at: recordings.write(at / "x.m4a", recordings.channels(GARDEN, GARDEN), rate=48_000)),
    "browser": (0, lambda at: recordings.write(at / "x.webm", GARDEN, options={"live": "1"})),
    "late audio": (5, lambda at: recordings.write_video(at / "x.mkv", [GARDEN], audio_delay=5)),
    "default track": (0, lambda at: recordings.write_video(at / "x.mkv", [TRAIN, GARDEN], default_track=1)),
    "cancelling channels": (0, lambda at: recordings.write(at / "x.wav", recordings.channels(GARDEN, -GARDEN))),
    "wrong length": (0, lambda at: recordings.misstate_wav_length(recordings.write(at / "x.wav", GARDEN), 0)),
    "cover art": (0, lambda at: recordings.write_with_cover_art(at / "x.flac", GARDEN)),
    "mu-law": (0, lambda at: recordings.write(at / "x.ul", GARDEN)),
    "A-law": (0, lambda at: recordings.write(at / "x.al", GARDEN)),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_media_as_people_bring_it(transcriber, tmp_path, kind):
    offset, build = CONTAINERS[kind]
    transcript = transcriber.transcribe(build(tmp_path))
    assert_text(transcript.text, text("garden"))
    assert_on_time(transcript.segments, GARDEN, offset)


def test_a_format_that_changes_mid_file(transcriber, tmp_path):
    file = recordings.write_joined(tmp_path / "x.mp3", (GARDEN, 44_100), (recordings.channels(TRAIN, TRAIN), 48_000))
    assert_text(transcriber.transcribe(file).text, text("garden", "train"))


def test_speech_after_lost_packets_is_on_time(transcriber, tmp_path):
    transcript = transcriber.transcribe(recordings.write_with_gap(tmp_path / "x.ts", join(GARDEN, TRAIN), 3, 6))
    assert abs(transcript.segments[-1].end - len(GARDEN) / RATE - sound_bounds(TRAIN)[1]) < 0.7
    assert "gap" in codes(transcript)


def test_damage_in_the_middle(transcriber, tmp_path):
    transcript = transcriber.transcribe(recordings.damage(recordings.write(tmp_path / "x.m4a", TIGHT)))
    [warning] = [each for each in transcript.warnings if each.code == "damaged_audio"]
    assert 0.3 < warning.start / transcript.duration < warning.end / transcript.duration < 0.6
    for name in (PROSE[0], PROSE[-1]):
        assert normalise(text(name)).strip() in normalise(transcript.text)
    assert_on_time(transcript.segments, TIGHT, 0)
