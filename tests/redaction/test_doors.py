"""Redaction with the real classifier, through each front door.

In names.flac, the samples' Piper voice says "This is Sarah Johnson. Please call 555 0134 tomorrow morning."
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers

import asr
from asr import Options
from asr.core.threads import Priority
from asr.redaction.entities import Classifier
from asr.utils import NAME_CLASSIFIER
from serving.cli import main
from tests import recordings
from tests.recordings import SAMPLES
from tests.redaction.test_text import said
from tests.servers import Server

pytestmark = pytest.mark.system

CALL = Path(__file__).with_name("names.flac")
SECRET = re.compile(r"(?i)sarah?|johnson|five|555|0134")
REDACTED = re.compile(r"This is \[NAME\].*\[NUMBER\].*morning")


def is_redacted(text):
    return REDACTED.search(text) and not SECRET.search(re.sub(r'\d+\.\d+|"[\da-f-]{8,}"', "", text))


@pytest.fixture(scope="module")
def classifier():
    with asr.Transcriber(NAME_CLASSIFIER, device="cpu", exact=True) as transcriber:
        yield transcriber


def test_each_words_probabilities_are_those_of_transformers(classifier):
    sentences = ["Ask Dr. Okonkwo-Smith, at O'Hare's [SEP] café.", "Angela left Siemens\u200b for Kraków!"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME_CLASSIFIER)
    oracle = transformers.AutoModelForTokenClassification.from_pretrained(NAME_CLASSIFIER)
    model, runtime = classifier.text_models[NAME_CLASSIFIER]._model, classifier._runtime
    words, ours = runtime.wait(Classifier(model, runtime.client(), Priority.SHORT).classify(" ".join(sentences)))
    compared = 0
    for text, offset in zip(sentences, (0, len(sentences[0]) + 1), strict=True):
        inputs = tokenizer(text, return_tensors="pt", split_special_tokens=True)
        with torch.no_grad():
            expected = oracle(**inputs).logits[0].softmax(1)
        for word, probabilities in zip(words, ours, strict=True):
            if word.start() >= offset and (token := inputs.char_to_token(word.start() - offset)) is not None:
                np.testing.assert_allclose(probabilities, expected[token], atol=1e-4)
                compared += 1
    assert compared >= len(words) - 1  # the invisible space has no token


def test_a_name_that_is_found_once_goes_everywhere_and_each_kind_only_when_asked(classifier):
    lines = ("agent", "The okonkwo file will do."), ("Will", "I met Will Okonkwo of Microsoft in Berlin.")
    names = asr.redact(said(*lines), Options(redact="names"), classifier)
    assert names.text == "The [NAME] file will do. I met [NAME] of Microsoft in Berlin."
    assert [segment.speaker for segment in names.segments] == ["agent", "Speaker 1"]
    others = asr.redact(said(lines[1]), Options(redact="places,organisations"), classifier)
    assert others.text == "I met Will Okonkwo of [ORGANISATION] in [PLACE]."


def test_a_rare_name_is_not_left_for_a_firm_or_a_month(classifier):
    text = "{} sold 25,000 units in 2019. Sorry, {}, Siemens sold none."
    redacted = asr.redact(said(text.format("Elser Jovanovic", "May")), Options(redact="names"), classifier)
    assert redacted.text == text.format("[NAME]", "[NAME]")


def test_a_first_word_or_a_role_is_not_taken_for_a_name(classifier):
    plain = said(("Customer", "Good day. - Call me. Customer first."), ("Agent", 'Good. "Ask them."'))
    assert asr.redact(plain, Options(redact="names"), classifier) == plain


def test_a_sentence_longer_than_the_classifiers_limit_is_read_to_its_end(classifier):
    text = "and so on, " * 130 + "said Margaret Thatcher"
    assert asr.redact(said(text), Options(redact="names"), classifier).text.endswith("on, said [NAME]")


def test_python_streams_only_redacted_text_and_keeps_no_checkpoint(base, tmp_path):
    assert len(SECRET.findall(base.transcribe(CALL).text)) > 2
    audio = recordings.join(soundfile.read(CALL, dtype="float32")[0], recordings.silence(60))
    stream = base.stream(audio, redact="names,numbers", checkpoint=tmp_path / "progress")
    segments = list(stream)
    assert is_redacted(stream.result().text) and tuple(segments) == stream.result().segments
    assert not any(each.tokens for each in segments) and not any(tmp_path.iterdir())


def test_live_audio_and_other_languages_are_refused(base):
    with pytest.raises(asr.OptionError, match="not for live audio"):
        base.live(redact_phrases="Sarah")
    with pytest.raises(asr.OptionError, match="in German"):
        base.stream(CALL, redact="names", language="de")
    with pytest.raises(asr.OptionError, match="in Spanish"):
        base.transcribe(SAMPLES / "spanish-school.flac", redact="numbers")


def test_the_command_writes_text_and_audio_that_give_nothing_back(base, tmp_path, capfd):
    flags = ["--model", "base", "--redact", "names,numbers", "--redacted-audio", "--verbose"]
    assert main([str(CALL), "-o", str(tmp_path), *flags]) == 0
    assert is_redacted(" ".join("".join(capfd.readouterr()).split()))
    assert is_redacted((tmp_path / "names.json").read_text())
    heard = base.transcribe(tmp_path / "names.redacted.flac").text
    assert "morning" in heard and not SECRET.search(heard)


def test_render_redacts_a_saved_transcript_and_its_recording(base, tmp_path):
    (saved := tmp_path / "names.json").write_text(asr.render(base.transcribe(CALL, word_timestamps=True), "json"))
    flags = ["--redact", "names,numbers", "--redact-phrases", "tomorrow, x", "--redacted-audio", "--audio", str(CALL)]
    assert main(["render", str(saved), "-o", str(tmp_path / "out"), "-f", "json", *flags]) == 0
    redacted = asr.read_transcript(tmp_path / "out/names.json")
    assert is_redacted(redacted.text) and "[REDACTED] morning" in redacted.text
    samples, rate = soundfile.read(tmp_path / "out/names.redacted.flac")
    [name] = [word for segment in redacted.segments for word in segment.words if "[NAME]" in word.word]
    assert samples.any() and not samples[round(name.start * rate) : round(name.end * rate)].any()


def test_a_batch_leaves_nothing_in_its_folder(tmp_path):
    shutil.copy(CALL, tmp_path / "call.flac")
    rows = [{"audio": "call.flac", "redact_phrases": "Sarah Johnson, Sara"}, {"audio": str(SAMPLES / "mandarin.flac")}]
    (manifest := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = ["--model", "base", "--engines", "1", "--redact", "numbers", "-f", "srt", "--csv"]
    assert main(["batch", str(manifest), "-o", str(tmp_path / "out"), *flags]) == 1
    done, refused = map(json.loads, (tmp_path / "out/results.jsonl").read_text().splitlines())
    assert re.search(r"\[REDACTED\].*\[NUMBER\]", done["text"]) and "only English" in refused["error"]
    assert not any(re.search(rb"Sara|Johnson", path.read_bytes()) for path in (tmp_path / "out").iterdir())


def test_the_server_redacts_in_each_protocol(base):
    plain = asr.render(base.transcribe(CALL), "json")
    with Server("--model", "base", "--engines", 1) as server:
        fields = {"redact": "names,numbers", "include[]": ["logprobs", "transcript"], "stream": "true"}
        events = server.http.post("/v1/audio/transcriptions", files={"file": CALL.read_bytes()}, data=fields)
        assert is_redacted(" ".join(events.text.split()))
        reply = server.http.post("/v1/listen?redact=pci&redact=name", content=CALL.read_bytes()).json()
        [best] = reply["results"]["channels"][0]["alternatives"]
        assert is_redacted(best["transcript"]) and "[NAME]" in [word["word"] for word in best["words"]]
        assert [warning["parameter"] for warning in reply["metadata"]["warnings"]] == ["redact"]
        assert is_redacted(
            server.http.post("/v1/render?format=txt&redact=names,numbers", content=plain).text.replace("\n", " ")
        )
        assert not re.search("Sara|Johnson", server.log)
