"""The language is followed from sentence to sentence, and text is checked alike in every script."""

import numpy as np
import pytest

from asr.contract.family import Instruction
from asr.engine.client import EngineClient
from asr.pipeline.language_path import LanguageChain
from asr.pipeline.pace import english_tokens, longest_window_seconds
from asr.text.chinese import script_of
from tests.pipeline.expectations import assert_text, codes
from tests.recordings import RATE, join, silence, speech, text
from tests.servers import wait_for

CODES = ("en", "de", "zh", "hi", "ur", "la")
MIXED = ("garden", "spanish-school", "train")


def path(stretches, known=(), current=None):
    """Each stretch is 4 s of speech, given as the probabilities of some languages."""
    chain, seconds = LanguageChain(CODES, CODES, known, current), np.full(len(stretches), 4.0)
    probabilities = np.array([[each.get(code, 0.002) for code in CODES] for each in stretches])
    evidence = chain.evidence(chain.shares(probabilities, seconds), np.sqrt(seconds / 2))
    return chain.best_path(evidence, [1] * len(stretches))


def test_one_clear_sentence_changes_the_language():
    assert path([{"en": 1}, {"de": 0.98}, {"en": 1}], ["en"], "en") == (["en", "de", "en"], True)


@pytest.mark.parametrize("accent", [{"en": 0.1, "zh": 0.8}, {"en": 0.05, "la": 0.9}])
def test_an_accent_does_not(accent):
    assert path([{"en": 1}, accent, {"en": 1}], ["en"], "en").languages == ["en"] * 3


def test_a_kindred_language_must_last():
    urdu = {"ur": 0.95, "hi": 0.04}
    assert path([urdu, {"hi": 0.9}], ["hi"], "hi").languages == ["hi", "hi"]
    assert path([{"ur": 0.995}] * 2, ["hi"], "hi").languages == ["ur", "ur"]


def test_a_doubtful_stretch_waits_for_the_next():
    assert not path([{"de": 0.8, "en": 0.1}], ["en"], "en").is_settled


@pytest.mark.parametrize("pause_seconds", [0, 3])
def test_a_sentence_in_another_language_is_followed(base, pause_seconds):
    transcript = base.transcribe(join(*(join(speech(name), silence(pause_seconds)) for name in MIXED)))
    for language, names, most_wer in [("en", MIXED[::2], 0.15), ("es", MIXED[1:2], 0.3)]:
        heard = "".join(each.text for each in transcript.segments if each.language == language)
        assert_text(heard, text(*names), most_wer)
    wait_for(lambda: base.status().used_page_bytes == 0, 10)


def test_a_model_with_no_scout_follows_it_too(base, monkeypatch):
    monkeypatch.setitem(base._catalogue.scouts, "base", None)
    assert {each.language for each in base.transcribe(speech(*MIXED)).segments} == {"en", "es"}


def test_windows_are_probed_ahead_for_several_engines_with_the_same_result(base, monkeypatch):
    audio, events, detect = join(*(join(speech(name), silence(3)) for name in MIXED)), [], EngineClient.detect

    async def noting(*arguments):
        events.append("asked")
        probabilities = await detect(*arguments)
        events.append("answered")
        return probabilities

    monkeypatch.setattr(EngineClient, "detect", noting)
    in_turn, probes = base.transcribe(audio), events.count("asked")
    events.clear()
    monkeypatch.setattr(EngineClient, "probes_ahead", 8)
    assert base.transcribe(audio) == in_turn and events.count("asked") == probes
    assert events[:2] == ["asked", "asked"]
    wait_for(lambda: base.status().used_page_bytes == 0, 10)


def test_live_audio_follows_it(base):
    chunks = np.array_split(join(*(join(speech(name), silence(1.5)) for name in MIXED)), 50)
    languages = [event.transcript.language for event in base.live(chunks) if event.transcript]
    assert (languages[0], "es" in languages, languages[-1]) == ("en", True, "en")


def test_following_eagerly_leaves_one_language_as_it_is(base):
    audio = speech("garden", "train")
    assert base.transcribe(audio, language_per_window=True).segments == base.transcribe(audio).segments


def test_speech_in_another_language_than_the_given_one_is_reported(base):
    [warning] = [each for each in base.transcribe(speech("train"), language="de").warnings if "lang" in each.code]
    assert "sounds like English, but was given as German" in warning.message
    assert codes(base.transcribe(speech("train"), language="en")) == []


@pytest.mark.parametrize(
    ("options", "expected"), [({}, "Hans"), ({"prompt": "以下是繁體中文。"}, "Hant"), ({"language": "zh-TW"}, "Hant")]
)
def test_chinese_keeps_one_script(base, script, options, expected):
    said = iter(["今天天氣很好，我們去看風景。", "明天会下雨，我们在家里学习。"] * 9)
    script(lambda request: (0, next(said), 2.5))
    audio = join(speech("phrase"), silence(4), speech("phrase"))
    transcript = base.transcribe(audio, **{"language": "zh"} | options)
    assert [script_of(each.text) for each in transcript.segments] == [expected] * 2
    assert all(
        b"".join(piece for piece, _ in each.token_logprobs) == each.text.encode() for each in transcript.segments
    )


def test_a_text_takes_about_as_long_in_any_script():
    versions = ["We go to the market tomorrow", "我们明天去市场", "우리는 내일 시장에 가요", "हम कल बाज़ार जाएँगे"]
    assert all(4 < english_tokens(each) < 8 for each in versions)


def test_windows_fit_the_script(base, script):
    model = base._catalogue.families["base"]
    seconds = {code: longest_window_seconds(model, Instruction(language=code)) for code in ("de", "hi")}
    assert seconds["hi"] < 15 < 26 < seconds["de"]
    requests = script(lambda request: (0, " नमस्ते", 1))
    base.transcribe(speech("garden", "train", "kitchen"), language="hi", fallback_step=None)
    assert max(len(request.clip.samples) for request in requests) <= seconds["hi"] * RATE + 512


def test_one_hindi_word_does_not_pass_for_a_sentence(base, script):
    requests = script(lambda request: (0, " निर्वाचितराष्ट्रपति", len(request.clip.samples) / RATE))
    base.transcribe(speech("garden"), language="hi")
    assert any(request.is_retry for request in requests)


def test_words_that_only_a_losing_retry_found_are_reported(base, script, monkeypatch):
    monkeypatch.setattr("asr.pipeline.fallback._wins", lambda *_: False)
    short = " Every morning my neighbor waters the roses in her garden until noon or so."
    script(lambda request: None if request.is_retry else (0, short, 8.5))
    assert codes(base.transcribe((speech("garden"), RATE), language="en"))[0] == "missing_text"


def test_a_copied_sentence_of_a_translation_is_mended_or_reported(base, script):
    first, second = " The roses are in the garden of my neighbor's house.", " Then she sits under the tree and reads."
    copied = (0, " We go there every day.", 3, 3, first + second, 9, 9, " We go there every day.", 11.2)
    script(lambda request: None if request.is_retry else copied)
    transcript = base.transcribe(join(speech("garden", "phrase"), silence(0.4)), language="es", task="translate")
    assert transcript.text.count("We go there") < 2 or "repetition" in codes(transcript)


def test_very_faint_speech_is_heard(base):
    faint = speech("numbers") / np.abs(speech("numbers")).max() * 10 ** (-80 / 20)
    assert base.transcribe(faint, language="en").text == base.transcribe(speech("numbers"), language="en").text
