"""Hotwords from end to end, and how they are spelled."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import asr
from asr.pipeline.hotwords import Part, Spelling
from asr.pipeline.words import Token, TokenWord
from asr.sampling import hotwords as sampling
from tests.models.parakeet.checkpoints import random_oracle, save
from tests.models.test_four_families import OPTIONS, tiny_checkpoints
from tests.pipeline.expectations import assert_text
from tests.recordings import speech, text

UNSPOKEN = [f"{first} {last}{number}" for first in ("Anna", "Okonkwo") for last in "ABCDE" for number in range(100)]


@pytest.mark.parametrize("beam_size", [1, 3])
def test_a_listed_spelling_is_written_and_1000_unspoken_phrases_are_not(base, beam_size):
    options = {"language": "en", "beam_size": beam_size, "word_timestamps": True}
    transcript = base.transcribe(speech("garden"), hotwords=[*UNSPOKEN, "neighbour", "NewsPaper"], **options)
    assert_text(transcript.text, text("garden"))
    assert "neighbour" in transcript.text and "NewsPaper" in transcript.text and transcript.warnings == ()
    assert "".join(word.word for segment in transcript.segments for word in segment.words).strip() == transcript.text
    assert not any(map(str.isdigit, transcript.text))


def test_a_hotword_does_not_raise_confidence(base):
    plain, listed = (
        base.transcribe(speech("phrase"), language="en", hotwords=hotwords).segments[0] for hotwords in ((), ["window"])
    )
    assert listed.text == plain.text
    assert (listed.confidence, listed.avg_logprob) == pytest.approx((plain.confidence, plain.avg_logprob), abs=0.01)


def test_a_weight_of_0_leaves_only_the_spelling(base):
    plain = base.transcribe(speech("garden"), language="en").text
    listed = base.transcribe(speech("garden"), language="en", hotwords="rozes, NewsPaper", hotword_weight=0).text
    assert listed == plain.replace("newspaper", "NewsPaper") != plain


def test_a_listed_name_leaves_the_ordinary_word_alone(base):
    assert " waters the roses" in base.transcribe(speech("garden"), language="en", hotwords=["Waters", "Roses"]).text


@pytest.mark.parametrize("has_own_phrases", [False, True])
def test_recordings_that_start_together_compile_their_list_once(base, monkeypatch, has_own_phrases):
    shared = [f"{phrase} {has_own_phrases}" for phrase in UNSPOKEN]
    compiled, keys = [], sampling._keys
    monkeypatch.setattr(sampling, "_keys", lambda phrase: compiled.append(phrase) or keys(phrase))

    def transcribe(row):
        own = [f"WinDow{row}", "WinDow"] if has_own_phrases else []
        return base.transcribe(speech("phrase"), language="en", hotwords=[*shared, *own]).text

    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(transcribe, range(4)))
    assert compiled.count(shared[0]) == 1
    assert all(("WinDow" in each) == has_own_phrases for each in texts)


def test_a_phrase_that_the_model_cannot_write_is_reported(tmp_path):
    with asr.Transcriber(save(random_oracle("ctc"), tmp_path), threads=1, detector="none") as transcriber:
        transcript = transcriber.transcribe(speech("word"), hotwords=["Dvořák", "北京", "C++", "R2"])
    [message] = [notice.message for notice in transcript.warnings if notice.code == "hint_unused"]
    assert "2 of the hotwords, such as '北京'" in message


@pytest.mark.system
def test_every_family_writes_a_hotword_that_is_strong_enough(tmp_path_factory):
    """Their weights are random, so anything is about as likely as anything else."""
    models = tiny_checkpoints(tmp_path_factory.mktemp)
    del models["whisper"]
    phrases = ["sAtE.", "你好你"]  # after either, any token ends the word
    models |= {kind: save(random_oracle(kind), tmp_path_factory.mktemp(kind)) for kind in ("tdt", "rnnt", "ctc")}
    for name, source in models.items():
        with asr.Transcriber(source, threads=1, detector="none") as transcriber:
            options = asr.Options(**OPTIONS | {"max_tokens": 40})
            plain = transcriber.transcribe(speech("phrase"), options).text
            listed = transcriber.transcribe(speech("phrase"), options, hotwords=phrases, hotword_weight=10).text
        assert not any(phrase in plain for phrase in phrases), name
        assert any(phrase in listed for phrase in phrases), name


@pytest.mark.parametrize(
    ("phrases", "written", "expected"),
    [
        (["TeamViewer"], " Teamviewer's teamviewers", " TeamViewer's teamviewers"),
        (["iPhone"], " Iphone sales", " iPhone sales"),
        (["kubectl"], " Kubectl runs. Kubectl, or Kubectl", " Kubectl runs. Kubectl, or kubectl"),
        (["Dvořák", "résumé"], " Dvorak will resume", " Dvořák will resume"),
        (["Côté", "Résumé"], " une cote, I resume. Resume it, Mr Cote", " une cote, I resume. Resume it, Mr Côté"),
        (["Waters", "Okonkwo", "Kubernetes"], " okonkwo waters kubernetes", " Okonkwo waters Kubernetes"),
        (["São Paulo", "ReSume"], " sao paulo, resume", " São Paulo, ReSume"),
        (["new YORK", "New York Times"], " the new york times in New York", " the New York Times in new YORK"),
        (["US", "Will", "AWS"], " Aws will tell us", " AWS will tell us"),
        (["Apple", "apple"], " an apple from Apple", " an apple from Apple"),
        (["O’Neill", "C++"], " o'neill likes c++.", " O’Neill likes C++."),
        (["OpenAI"], "我用openai的", "我用OpenAI的"),
    ],
)
def test_spelling(phrases, written, expected):
    words = [TokenWord(word) for word in written.replace(" ", "| ").split("|") if word]
    respell(words, phrases, [bytes([byte]) for byte in range(256)])
    assert "".join(word.text for word in words) == expected


def respell(words, phrases, letters):
    index = sampling.TokenIndex([b" us", b" will", b" apple", b" waters", b" resume", b" Kubernetes", *letters])
    Spelling([Part(phrases, index)], index).respell(words)


def test_symbols_that_the_model_lacks_replace_their_words():
    written = "C plus plus, C sharp at AT and T or Black and Decker, a plus"
    words = [
        TokenWord(f" {word}", [Token(place, 0, b"", 0)], [Token(place, 0, b"", 0)])
        for place, word in enumerate(written.split())
    ]
    respell(words, ["C++", "C#", "AT&T", "Black & Decker", "A+"], [b"abcdefghijklmnopqrstuvwxyz"])
    assert [word.text for word in words] == [" C++,", " C#", " at", " AT&T", " or", " Black & Decker,", " a", " plus"]
    assert [token.position for word in words for token in word.spoken] == list(range(len(written.split())))
