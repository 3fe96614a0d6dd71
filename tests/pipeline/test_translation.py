"""Translations, times and silence, with a model that gives only text: a scripted Canary, helped by the real Whisper."""

import json
from contextlib import nullcontext

import numpy as np
import pytest

from asr import OptionError, Transcriber
from asr.audio import VoiceDetector
from serving.cli import main
from serving.jobs.batch.workers import LocalWorkers
from tests.models.canary import checkpoints
from tests.pipeline.expectations import assert_on_time, codes, words_of
from tests.recordings import RATE, chord, join, path, silence, speech, text
from tests.serving.jobs.batches import copy_samples, results, write_manifest

FIRST, SECOND = speech("phrase"), speech("word")
TWO = join(FIRST, silence(1.5), SECOND)
SAID = [" Please close the window before you leave.", " Yes."]
GERMAN = [" Bitte schließen Sie das Fenster, bevor Sie gehen.", " Ja."]
SPANISH = f" {text('spanish-family')}"


@pytest.fixture(scope="module")
def canary(tmp_path_factory):
    folder = checkpoints.save(checkpoints.random_oracle(), tmp_path_factory.mktemp("canary"))
    with Transcriber({"scripted": folder}, device="cpu") as transcriber:
        yield transcriber


@pytest.fixture
def says(canary, script):
    """`says(en=..., en_de=...)`: the text for a language or a pair, or a function of the clip's seconds.

    Returns the languages that the model is asked for, in order.
    """

    def install(**replies):
        asked = []

        def reply(request):
            if request.clip.model is not canary._catalogue.families["scripted"]:
                return None
            prompt = [checkpoints.PIECES[token].strip("<|>") for token in request.sequences[0].tokens]
            asked.append("_".join(dict.fromkeys(prompt[4:6])))
            said = replies[asked[-1]]
            return [said(len(request.clip.samples) / RATE) if callable(said) else said]

        script(reply)
        return asked

    return install


def by_piece(whole):
    """Reply to all of TWO, or to the piece that holds one of its sentences."""
    return lambda seconds: whole if seconds > 4.5 else GERMAN[0] if seconds > 2.5 else GERMAN[1]


def times(transcript):
    return [(segment.start, segment.end) for segment in transcript.segments]


def texts(transcript):
    return [segment.text for segment in transcript.segments]


def assert_timed_as_spoken(transcript):
    first, second = transcript.segments
    assert_on_time([first], FIRST, 0)
    assert_on_time([second], SECOND, (len(TWO) - len(SECOND)) / RATE)


def test_the_aligner_times_each_sentence_though_no_word_times_are_asked_for(canary, says):
    says(en="".join(SAID))
    transcript = canary.transcribe(TWO, language="en")
    assert texts(transcript) == SAID and not words_of(transcript)
    assert_timed_as_spoken(transcript)


def test_translated_sentences_take_the_times_of_the_spoken_ones_and_their_words_share_them(canary, says):
    asked = says(en="".join(SAID), en_de="".join(GERMAN))
    transcript = canary.transcribe(TWO, language="en", to_language="German", word_timestamps=True)
    assert asked == ["en", "en_de"]
    assert (texts(transcript), transcript.language, codes(transcript)) == (GERMAN, "en", [])
    assert times(transcript) == times(canary.transcribe(TWO, language="en"))
    paces = [(word.end - word.start) / len(word.word) for word in transcript.segments[0].words]
    assert paces == pytest.approx([paces[0]] * 8, abs=0.001)


@pytest.mark.parametrize(
    "whole",
    [GERMAN[0], " Bitte schließen Sie das Fenster, bevor Sie gehen, ja.", "".join(reversed(GERMAN))],
    ids=["leaves one out", "merges them", "has other lengths"],
)
def test_sentences_are_translated_one_by_one_if_the_whole_does_not_match(canary, says, whole):
    asked = says(en="".join(SAID), en_de=by_piece(whole))
    transcript = canary.transcribe(TWO, language="en", to_language="de")
    assert (texts(transcript), asked) == (GERMAN, ["en", "en_de", "en_de", "en_de"])
    assert_timed_as_spoken(transcript)


def test_speech_that_gets_no_translation_is_reported(canary, says):
    says(en="".join(SAID), en_de="")
    transcript = canary.transcribe((TWO, RATE), language="en", to_language="de")
    assert transcript.text == "" and set(codes(transcript)) == {"missing_text"}


def test_one_spoken_sentence_may_become_two(canary, says):
    asked = says(en=SAID[0], en_de=" Sie gehen gleich. Schließen Sie das Fenster.")
    first, second = (transcript := canary.transcribe(FIRST, language="en", to_language="de")).segments
    assert first.end == second.start and len(asked) == 2
    assert_on_time(transcript.segments, FIRST, 0)


def test_an_ordinal_ends_no_sentence(canary, says):
    dated = [" Schließen Sie am 10. Mai das Fenster, bevor Sie gehen.", GERMAN[1]]
    says(en="".join(SAID), en_de="".join(dated))
    assert texts(canary.transcribe(TWO, language="en", to_language="de")) == dated


@pytest.mark.parametrize("options", [{"task": "translate"}, {"to_language": "en"}], ids=str)
def test_english_is_the_default_target_and_is_itself_only_transcribed(canary, says, options):
    asked = says(en=SAID[0], es=SPANISH, es_en=" My family has a house in the country. We spend a happy week there.")
    assert canary.transcribe(speech("spanish-family"), **options).text.startswith("My family")
    assert texts(canary.transcribe(FIRST, **options)) == SAID[:1]
    assert asked == ["es", "es_en", "en"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "es", "to_language": "de"}, "cannot translate Spanish into German; models translate only"),
        ({"to_language": "ja"}, "cannot translate into Japanese; .* into European languages"),
    ],
)
def test_a_pair_that_no_model_has_is_refused_at_once(canary, options, message):
    with pytest.raises(OptionError, match=message) as refusal:
        canary.stream(FIRST, **options)
    assert refusal.value.option == "to_language"


def test_punctuation_cannot_be_turned_off(canary):
    with pytest.raises(OptionError, match="cannot turn punctuation off"):
        canary.stream(FIRST, punctuation=False)


def test_a_refusal_names_a_model_that_has_the_pair(base):
    with pytest.raises(OptionError, match=r"base cannot translate English into German; use canary$"):
        base.stream(FIRST, language="en", to_language="de")


def test_a_later_passage_in_a_language_with_no_pair_is_transcribed_with_a_warning(canary, says):
    says(en=f" {text('train')}", en_de=" Der letzte Zug fuhr vor Mitternacht ab, also gingen wir heim.", es=SPANISH)
    transcript = canary.transcribe(join(speech("train"), silence(3), speech("spanish-family")), to_language="de")
    assert transcript.text.startswith("Der letzte Zug") and transcript.text.endswith(SPANISH)
    [warning] = transcript.warnings
    assert warning.code == "untranslated" and 9 < warning.start < 11.5


def test_live_audio_in_a_language_with_no_pair_goes_on_with_a_warning(canary, says):
    says(es=SPANISH, es_de=" Unsinn.")
    *_, last = canary.live([speech("spanish-family")], to_language="de")
    assert "familia" in last.transcript.text and "untranslated" in codes(last.transcript)


def test_a_file_in_a_language_with_no_pair_fails_alone(canary, says, monkeypatch, capsys):
    says(en=SAID[0], en_de=GERMAN[0], es=SPANISH)
    monkeypatch.setattr("serving.cli.transcribe.open_transcriber", lambda *given: nullcontext(canary))
    command = [str(path("spanish-family")), str(path("phrase")), "--to-language", "de"]
    assert main(command) == 1
    printed, messages = capsys.readouterr()
    assert "Fenster" in printed and "spanish-family.flac: the model scripted cannot translate Spanish" in messages
    assert main([*command, "--language", "es"]) == 2


@pytest.mark.parametrize("column", [{}, {"language": "es"}], ids=json.dumps)
def test_a_row_in_a_language_with_no_pair_fails_alone(canary, says, monkeypatch, tmp_path, column):
    says(en=SAID[0], en_de=GERMAN[0], es=SPANISH)
    monkeypatch.setattr("serving.cli.batch._open_workers", lambda *given: nullcontext(LocalWorkers(canary, given[-1])))
    copy_samples(tmp_path, {"a.flac": "spanish-family", "b.flac": "phrase"})
    manifest = write_manifest(tmp_path / "list.jsonl", [{"audio": "a.flac", **column}, {"audio": "b.flac"}])
    assert main(["batch", str(manifest), "--output-dir", str(tmp_path / "output"), "--to-language", "de"]) == 1
    refused, translated = results(tmp_path / "output")
    assert "cannot translate Spanish" in refused["error"] and translated["text"] == GERMAN[0].strip()


@pytest.mark.parametrize(("sound", "is_kept"), [(chord(1.5), False), (SECOND, True)], ids=["music", "a word"])
def test_under_weak_voice_activity_the_helper_says_whether_anybody_speaks(canary, says, monkeypatch, sound, is_kept):
    monkeypatch.setattr(VoiceDetector, "probabilities", lambda _, samples: np.full(len(samples) // 512, 0.3))
    monkeypatch.setattr("asr.audio.window.Window.is_steady", lambda *given: False)  # which would be a sign of its own
    says(en=" Yeah.")
    transcript = canary.transcribe((sound, RATE), language="en")
    assert (transcript.text, codes(transcript)) == (("Yeah.", []) if is_kept else ("", ["hallucination"]))


def test_the_helper_is_not_asked_about_clear_speech(canary, says):
    says(en=SAID[0])
    assert [segment.no_speech_prob for segment in canary.transcribe(FIRST, language="en").segments] == [0]
