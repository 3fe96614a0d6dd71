"""Real weights on the samples' two voices, through each front door."""

import base64
import json
from itertools import groupby

import kaldi_native_fbank as kaldi
import numpy as np
import pytest
import torch

import asr
from asr.diarization.models import SpeakerModels
from asr.loading.speaker_files import find_speaker_models
from serving.cli import main
from tests import recordings, speaker_weights
from tests.servers import Server

pytestmark = pytest.mark.system

TURNS = ["garden", "spanish-school", "train"]
PARTS = [recordings.join(recordings.speech(name), recordings.silence(0.3)) for name in TURNS]
EDGES = np.cumsum([0, *map(len, PARTS)]) / recordings.RATE


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return str(speaker_weights.export(tmp_path_factory.mktemp("weights") / "campplus.onnx"))


@pytest.fixture(scope="module")
def transcriber(exported):
    with asr.Transcriber("base", speaker_model=exported) as transcriber:
        yield transcriber


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    return recordings.write(tmp_path_factory.mktemp("talk") / "talk.wav", recordings.join(*PARTS))


def speakers_of(segments):
    return [speaker for speaker, _ in groupby(segment.speaker for segment in segments)]


@torch.no_grad()
def test_both_kinds_of_file_embed_as_the_makers_network_does(exported):
    clip = recordings.speech("garden")[:80_240]  # 500 frames, of which the loudest 350 are embedded
    settings = kaldi.FbankOptions()
    settings.frame_opts.dither, settings.mel_opts.num_bins = 0, 80
    bank = kaldi.OnlineFbank(settings)
    bank.accept_waveform(16_000, clip * 0.5 / np.abs(clip).max())
    features = torch.tensor(np.array([bank.get_frame(index) for index in range(bank.num_frames_ready)]))
    features = features[features.mean(1) >= features.mean(1).quantile(0.3)]
    expected = torch.nn.functional.normalize(speaker_weights.oracle()((features - features.mean(0))[None]))
    for path in (exported, str(speaker_weights.checkpoint().parent)):
        models = SpeakerModels(*find_speaker_models(asr.Settings(speaker_model=path)))
        assert models.embed(0.01 * clip[None]) == pytest.approx(expected.numpy(), abs=2e-3)


def test_the_same_words_get_their_speakers(transcriber, talk):
    transcript = transcriber.transcribe(talk, diarize=True)
    assert transcript.text == transcriber.transcribe(talk).text
    assert speakers_of(transcript.segments) == speakers_of(transcript.turns) == ["A", "B", "A"]
    for segment in transcript.segments:
        assert {word.speaker for word in segment.words} == {segment.speaker}
        assert (segment.speaker == "B") == (EDGES[1] < (segment.start + segment.end) / 2 < EDGES[2])


def test_one_voice_is_one_speaker_and_silence_none(transcriber):
    alone = transcriber.transcribe(recordings.speech("garden", "train", "kitchen"), diarize=True)
    assert speakers_of(alone.segments) == ["A"]
    assert speakers_of(transcriber.transcribe(recordings.speech("word"), diarize=True).segments) == ["A"]
    assert transcriber.transcribe(recordings.silence(3), diarize=True).turns == ()


def test_a_count_holds_and_turns_keep_the_recordings_clock(transcriber, talk):
    assert speakers_of(transcriber.transcribe(talk, speakers=1).segments) == ["A"]
    turns = transcriber.transcribe(talk, diarize=True, start=EDGES[1]).turns
    assert next(turn.start for turn in turns if turn.speaker == "B") == pytest.approx(EDGES[2], abs=0.5)


def test_a_channel_may_hold_several_people(transcriber):
    both = recordings.join(*PARTS[:2])
    agent = recordings.join(recordings.silence(EDGES[2]), recordings.speech("kitchen"))
    transcript = transcriber.transcribe(recordings.channels(both, agent), diarize=True, channel_names=["home", "agent"])
    assert speakers_of(transcript.segments) == ["home 1", "home 2", "agent"]


def test_bad_clips_and_models_are_named(transcriber, talk, tmp_path, exported):
    quiet = recordings.write(tmp_path / "quiet.wav", recordings.silence(3))
    for clip, cause in ((quiet, "no speech"), (tmp_path / "absent.wav", "no such file")):
        with pytest.raises(asr.OptionError, match=f"known speaker Ada: .*{clip.name}: {cause}"):
            transcriber.transcribe(talk, known_speakers={"Ada": clip})
    with pytest.raises(asr.ModelError, match="not a segmentation model"):
        SpeakerModels(*find_speaker_models(asr.Settings(speaker_model=exported, segmentation_model=exported)))


def test_downloaded_models_name_known_speakers_and_are_scored(exported, talk, tmp_path, capsys):
    assert main(["models", "download", "tiny", "--to", str(tmp_path), "--speaker-model", exported]) == 0
    model = ["--model", str(tmp_path / "tiny")]
    known = ["--known-speaker", f"Ada={recordings.path('kitchen')}"]
    assert main([str(talk), *model, *known, "-f", "rttm,srt", "-o", str(tmp_path)]) == 0
    assert {line.split()[7] for line in (tmp_path / "talk.rttm").read_text().splitlines()} == {"Ada", "A"}
    assert "Ada" in (tmp_path / "talk.srt").read_text("utf-8")

    lines = [f"SPEAKER talk 1 {EDGES[i]} {EDGES[i + 1] - EDGES[i]} <NA> <NA> {who}" for i, who in enumerate("xyx")]
    (tmp_path / "truth.rttm").write_text("\n".join(lines))
    (tmp_path / "m.jsonl").write_text(json.dumps({"audio": str(talk), "rttm": "truth.rttm"}))
    capsys.readouterr()
    assert main(["eval", str(tmp_path / "m.jsonl"), *model]) == 0
    heading, row, _ = capsys.readouterr().out.splitlines()
    assert heading.split()[1] == "DER" and 0 < float(row.split()[1]) < 20


def test_the_official_sdk_gets_named_speakers_whole_and_streamed(exported, talk):
    reference = "data:audio/flac;base64," + base64.b64encode(recordings.path("kitchen").read_bytes()).decode()
    fields = {"model": "gpt-4o-transcribe-diarize", "response_format": "diarized_json", "chunking_strategy": "auto"}
    known = {"known_speaker_names": ["Lee, Ada"], "known_speaker_references": [reference]}
    with Server("--model", "tiny", "--speaker-model", exported) as server:
        create = server.openai().audio.transcriptions.create
        assert speakers_of(create(file=talk, **fields).segments) == ["A", "B", "A"]
        *events, done = create(file=talk, stream=True, **fields, **known)
        assert speakers_of(events[1::2]) == ["Lee, Ada", "A", "Lee, Ada"]
        assert "".join(event.delta for event in events[::2]) == done.text


def test_too_little_speech_for_the_speakers_is_reported(transcriber):
    warnings = transcriber.transcribe(recordings.speech("word"), speakers=4).warnings
    assert any("of 4 speakers" in notice.message for notice in warnings)


def test_a_checkpoint_keeps_the_speakers(transcriber, tmp_path, monkeypatch):
    audio = recordings.join(recordings.speech("phrase"), recordings.silence(60))
    whole = transcriber.transcribe(audio, diarize=True, checkpoint=tmp_path / "checkpoint")
    monkeypatch.setattr("asr.diarization.diarizer.Diarizer.diarize", None)
    assert whole.turns and transcriber.transcribe(audio, diarize=True, checkpoint=tmp_path / "checkpoint") == whole
