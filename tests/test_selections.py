"""auto and best, with Whisper tiny standing in for every member but the lead."""

import json
import logging
import re
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest

import asr
from asr.core.errors import ModelError
from asr.loading import on_demand
from asr.loading.hub import find_model
from asr.loading.selections import MARKER_FILE, SELECTIONS, SIZES, Selection, Size, selection_name
from asr.pipeline.routing import is_in_another_script
from serving.cli import main
from tests.oracles import SAMPLES, SENTENCES, sample

PHRASE, MANDARIN = SAMPLES / "phrase.flac", SAMPLES / "mandarin.flac"


def export(folder, members=("parakeet", "canary", "turbo", "small", "base")):
    for name in members:
        (folder / name).symlink_to(find_model("base" if name == "base" else "tiny"))
    for name in SELECTIONS:
        (folder / name).mkdir()
        (folder / name / MARKER_FILE).write_text(name)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return export(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def auto(folder):
    with asr.Transcriber({name: folder / name for name in SELECTIONS}, memory_budget="100%") as transcriber:
        yield transcriber


@pytest.fixture
def offline(monkeypatch, tmp_path):
    def cut_off():
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))

    return cut_off


@pytest.fixture
def room_for_one(monkeypatch, folder):
    with asr.Transcriber(folder / "auto") as transcriber:
        for name in ("parakeet", "turbo"):
            monkeypatch.setitem(SIZES, name, Size(0, 0.6 * transcriber.memory.page_bytes))
        yield transcriber


def models_of(transcript):
    return list(dict.fromkeys(segment.model for segment in transcript.segments))


def test_a_lent_window_waits_for_its_model_but_not_for_ever(room_for_one):
    models = room_for_one._runtime.on_demand

    async def scenario():
        assert await models.loads_within("parakeet", 60)
        async with models.using("parakeet"):
            assert not await models.loads_within("turbo", 0.1)
        assert await models.loads_within("turbo", 60)

    room_for_one._runtime.wait(scenario())


def test_each_passage_goes_to_the_model_for_its_language(auto):
    pause = np.zeros(16_000, np.float32)
    transcript = auto.transcribe(np.concatenate([sample("garden"), pause, sample("mandarin"), pause, sample("train")]))
    written = list(dict.fromkeys((segment.language, segment.model) for segment in transcript.segments))
    assert written == [("en", "parakeet"), ("zh", "turbo")] and transcript.segments[-1].model == "parakeet"
    assert transcript.model == "auto" and "roses" in transcript.text
    assert re.search(r"[\u4e00-\u9fff]{5}", transcript.text)
    assert models_of(asr.parse_transcript(asr.render(transcript, "json").encode())) == ["parakeet", "turbo"]


@pytest.mark.parametrize(
    ("audio", "options", "model"),
    [
        (PHRASE, {"language": "en", "hotwords": "window"}, "parakeet"),
        (PHRASE, {"beam_size": 2}, "canary"),
        (PHRASE, {"temperature": 0.2}, "canary"),
        (PHRASE, {"prompt": "A request."}, "turbo"),
        (PHRASE, {"condition_on_previous_text": True}, "turbo"),
        (PHRASE, {"suppress_tokens": [-1, 50]}, "turbo"),
        (SAMPLES / "spanish-school.flac", {"task": "translate"}, "canary"),
        (MANDARIN, {"task": "translate"}, "small"),
        (PHRASE, {"model": "small"}, "small"),
    ],
    ids=str,
)
def test_a_model_that_can_honour_the_request_gets_it(auto, audio, options, model):
    transcript = auto.transcribe(audio, **options)
    assert models_of(transcript) == [model]
    assert "hint_unused" not in [warning.code for warning in transcript.warnings]


def test_english_that_came_out_in_another_script_is_written_again_with_no_download(auto, monkeypatch):
    monkeypatch.setattr("asr.pipeline.writing.is_in_another_script", lambda text, language: True)
    assert models_of(auto.transcribe(SAMPLES / "garden.flac")) == ["base"]
    assert models_of(auto.transcribe(SAMPLES / "spanish-school.flac")) == ["parakeet"]


def test_a_given_language_is_forced_by_a_model_that_can_be_told(auto):
    transcript = auto.transcribe(SAMPLES / "garden.flac", language="de")
    assert models_of(transcript) == ["canary"] and transcript.language == "de"
    assert "uncertain_language" in [warning.code for warning in transcript.warnings]
    assert is_in_another_script(" Найн.", "en") and is_in_another_script(" Da.", "ru")
    assert not any(is_in_another_script(text, "en") for text in (" Nine.", " 9", ""))


def test_what_no_member_can_do_is_refused_and_what_only_another_can_is_reported(auto):
    with pytest.raises(asr.OptionError, match="cannot translate Chinese into German"):
        auto.transcribe(MANDARIN, to_language="de")
    with pytest.raises(asr.OptionError, match="parakeet does not know Chinese"):
        auto.stream(MANDARIN, model="parakeet", language="zh")
    transcript = auto.transcribe(MANDARIN, itn=False)
    assert "朋友" in transcript.text and "writes figures itself" in transcript.warnings[0].message


def test_members_are_listed_after_the_selections(auto):
    assert list(auto.models) == ["auto", "best", "parakeet", "canary", "turbo", "small", "base"]
    assert [name for name, model in auto.models.items() if not model.on_demand] == ["auto", "best"]
    assert {"en", "zh", "yue"} <= {*auto.models["auto"].languages} and auto.download_models() == []


def test_best_can_be_asked_for_beside_auto(folder):
    with asr.Transcriber({"auto": folder / "auto"}) as transcriber:
        assert list(transcriber.models)[:2] == ["auto", "best"] and transcriber.download_models() == []
        assert models_of(transcriber.transcribe(PHRASE, model="best")) == ["parakeet+canary"]


def test_the_third_model_votes_only_where_two_differ(auto):
    assert models_of(agreed := auto.transcribe(PHRASE, model="best", word_timestamps=True)) == ["parakeet+canary"]
    assert agreed.text == SENTENCES["phrase"] and len(agreed.segments[0].words) == 7
    assert models_of(auto.transcribe(MANDARIN, model="best")) == ["turbo+small"]


def test_alignment_keeps_a_whisper_and_live_audio_a_quick_one(auto):
    assert auto.align(PHRASE, SENTENCES["phrase"]).model == "small"
    for name, model in (("garden", "parakeet"), ("mandarin", "small")):
        turns = [event.transcript for event in auto.live([sample(name)], model="best") if event.transcript]
        assert {segment.model for turn in turns for segment in turn.segments} == {model}


def test_a_folder_or_a_served_model_of_that_name_wins(tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "best").mkdir()  # such as a folder of recordings
    (tmp_path / "auto").symlink_to(find_model("tiny"))
    assert (selection_name("auto"), selection_name("best")) == (None, "best")
    with asr.Transcriber({"ours": folder / "auto", "best": "tiny", "small": "base"}) as transcriber:
        assert models_of(transcriber.transcribe(PHRASE, model="best")) == ["best"]
        assert transcriber.models["small"].source == "openai/whisper-base"


def test_with_no_network_the_best_at_hand_stands_in_and_says_so(tmp_path, offline):
    export(tmp_path, members=("small",))
    offline()
    with asr.Transcriber(tmp_path / "auto") as transcriber:
        transcript = transcriber.transcribe(PHRASE)
        assert len(transcriber.download_models()) == 4
    assert (transcript.text, models_of(transcript)) == (SENTENCES["phrase"], ["small"])
    [warning] = transcript.warnings
    assert warning.code == "model_unavailable" and "parakeet" in warning.message


def test_with_no_model_at_hand_the_download_is_named(offline):
    offline()
    with pytest.raises(ModelError, match="cannot download the model 'openai/whisper-base'"):
        asr.Transcriber()


def test_a_model_that_does_not_fit_is_passed_over(auto, monkeypatch):
    for name in ("parakeet", "canary"):
        monkeypatch.setitem(SIZES, name, Size(0, auto.memory.budget_bytes))
    transcript = auto.transcribe(PHRASE)
    assert models_of(transcript) == ["turbo"]
    [warning] = transcript.warnings
    assert warning.code == "model_unavailable" and "no room for parakeet" in warning.message
    with pytest.raises(asr.MemoryBudgetError, match="no room for canary"):
        auto.stream(PHRASE, model="canary")


def test_alignment_says_when_its_whisper_does_not_fit(auto, monkeypatch):
    monkeypatch.setitem(SIZES, "small", Size(0, auto.memory.budget_bytes))
    assert [warning.code for warning in auto.align(PHRASE, SENTENCES["phrase"]).warnings] == ["model_unavailable"]


def test_a_language_that_no_live_model_has_is_refused_at_once(auto):
    with pytest.raises(asr.OptionError, match="does not know Cantonese"):
        auto.live(language="yue")


def test_live_audio_reports_an_option_that_its_model_lacks(auto):
    turns = [event.transcript for event in auto.live([sample("mandarin")], itn=False) if event.transcript]
    assert all("writes figures itself" in turn.warnings[0].message for turn in turns) and turns


def test_a_load_that_has_failed_is_tried_again(room_for_one, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(on_demand, "load_published", Mock(side_effect=MemoryError))
        room_for_one.transcribe(PHRASE)
    assert room_for_one.transcribe(PHRASE).text == SENTENCES["phrase"]


def test_an_alignment_whose_reader_pauses_keeps_no_other_model_out(room_for_one, monkeypatch):
    monkeypatch.setitem(SIZES, "small", SIZES["turbo"])
    with ThreadPoolExecutor(1) as pool, closing(room_for_one.stream(PHRASE, text=SENTENCES["phrase"])) as paused:
        assert next(segments := iter(paused)).words
        assert pool.submit(room_for_one.transcribe, PHRASE).result(60).text and not list(segments)


def test_several_models_leave_room_for_the_speaker_models(room_for_one, monkeypatch, caplog):
    room_bytes = room_for_one.memory.page_bytes - on_demand.LEAST_PAGE_BYTES - on_demand.STEP_BYTES
    for name in ("parakeet", "turbo"):
        monkeypatch.setitem(SIZES, name, Size(0, room_bytes / 2 - 1))
    with caplog.at_level(logging.INFO, "sayso"):
        assert all(room_for_one.transcribe(audio).text for audio in (PHRASE, MANDARIN))
    assert "parakeet has left memory" in caplog.text


def test_a_model_leaves_memory_only_when_another_needs_the_room(room_for_one, caplog, monkeypatch):
    encoders, load = [], on_demand.load_published

    def watched(*arguments):
        assert not any(encoder() for encoder in encoders), "the one before is gone by now"
        model, kernels = load(*arguments)
        encoders.append(weakref.ref(model.encoder))
        return model, kernels

    monkeypatch.setattr(on_demand, "load_published", watched)
    with caplog.at_level(logging.INFO, "sayso"):
        texts = [room_for_one.transcribe(audio).text for audio in (PHRASE, PHRASE, MANDARIN, PHRASE)]
    assert len(encoders) == 3 and texts[0] == texts[3] and caplog.text.count("has left memory") == 2


def test_recordings_that_compete_for_the_room_all_finish(room_for_one):
    transcripts = [each.result() for each in room_for_one.transcribe_many([PHRASE, MANDARIN] * 4)]
    assert [models_of(each) for each in transcripts] == [["parakeet"], ["turbo"]] * 4
    assert len({each.text for each in transcripts}) == 2


def test_others_go_on_while_a_model_loads(folder, monkeypatch):
    is_loading, may_load, load = threading.Event(), threading.Event(), on_demand.load_published

    def slow(location, *arguments):
        if location.name == "turbo":
            is_loading.set()
            may_load.wait(60)
        return load(location, *arguments)

    monkeypatch.setattr(on_demand, "load_published", slow)
    with asr.Transcriber(folder / "auto") as transcriber, ThreadPoolExecutor(1) as pool:
        transcriber.transcribe(PHRASE)
        waiting = pool.submit(transcriber.transcribe, MANDARIN)
        assert is_loading.wait(60) and transcriber.transcribe(sample("word")).text and not waiting.done()
        may_load.set()
        assert "朋友" in waiting.result().text


def test_a_batch_keeps_the_default_that_it_began_with(tmp_path, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)  # where `small` is the stand-in
    (manifest := tmp_path / "list.csv").write_text(f"audio,confidence\n{PHRASE},high\n", encoding="utf-8")
    command = ["batch", str(manifest), "-o", str(tmp_path / "out")]
    assert main([*command, "--model", "small"]) == main(command) == 0
    assert "0 of 1 to do" in capsys.readouterr().err
    result = json.loads((tmp_path / "out/results.jsonl").read_bytes())
    assert (result["model"], result["input_confidence"]) == ("small", "high") and 0.5 < result["confidence"] <= 1


def test_an_exported_selection_needs_no_network(tmp_path, folder, monkeypatch, offline, capsys):
    monkeypatch.chdir(folder)
    monkeypatch.setitem(SELECTIONS, "auto", Selection(("turbo", "base"), ("base",)))
    assert main(["models", "download", "auto", "--to", str(tmp_path / "copy"), "--no-diarize"]) == 0
    monkeypatch.chdir(tmp_path)
    offline()
    capsys.readouterr()
    assert main([str(PHRASE), "--model", "copy/auto", "-f", "json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["segments"][0]["model"], printed["warnings"]) == ("turbo", [])


@pytest.mark.system
def test_by_default_parakeet_writes_english_as_whisper_would():
    with asr.Transcriber() as transcriber:
        transcript = transcriber.transcribe(SAMPLES / "numbers.flac", word_timestamps=True)
    assert models_of(transcript) == ["parakeet"] and "1987" in transcript.text and "$45" in transcript.text
