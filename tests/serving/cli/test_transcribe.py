import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

import asr
from asr.engine.profile import resident_bytes
from serving.cli import main
from serving.outputs.names import output_stems
from tests import recordings
from tests.pipeline.expectations import assert_text
from tests.recordings import path, speech, text
from tests.servers import wait_for
from tests.systems import posix_only

TINY = ("--model", "tiny")
PROCESS = [sys.executable, "-m", "serving.cli", *TINY]


def test_text_goes_to_standard_output_in_the_order_given(command):
    outcome = command(path("garden"), path("phrase"), *TINY)
    assert_text(outcome.out, text("garden", "phrase"))
    assert outcome.status == 0 and outcome.err.splitlines()[-1].startswith("Model tiny, ")


def test_bad_files_are_named_and_the_others_finish(command, tmp_path):
    (tmp_path / "notes.wav").write_text("These are only some notes.")
    (tmp_path / "empty.mp3").touch()
    silent_film = recordings.write_video(tmp_path / "film.mp4", [])
    bad = [tmp_path / "missing.wav", tmp_path / "notes.wav", tmp_path / "empty.mp3", silent_film, tmp_path]
    outcome = command(*bad, path("phrase"), *TINY)
    assert_text(outcome.out, text("phrase"))
    assert outcome.status == 1 and "Traceback" not in outcome.err
    causes = ["no such file", "not audio", "empty", "no sound", "folder"]
    for file, cause, line in zip(bad, causes, outcome.errors, strict=True):
        assert file.name in line and cause in line


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model", "smal"], "smal"),
        ([*TINY, "--language", "Klingon"], "Klingon"),
        (["--loudness", "3"], "--loudness"),
        (["--beam-size", "99"], "beam_size must be from 1 to 16"),
        (["--beam-size", "many"], "--beam-size"),
        (["--output-format", "pdf"], "pdf"),
        (["--output-format", "srt,vtt"], "--output-dir"),
        ([path("word"), "--output-format", "vtt"], "--output-dir"),
        (["--prompt", "caf\udce9"], "prompt is not valid UTF-8"),
        (["--memory-budget", "plenty"], "memory_budget"),
        ([*TINY, "--memory-budget", "100MB"], "MB is needed"),
        (["--model_dir", "x"], "--model_dir is not supported"),
        (["--hallucination_silence_threshold", "2"], "--hallucination_silence_threshold is not supported"),
        (["--carry_initial_prompt", "False"], "--carry_initial_prompt False is not supported"),
        (["--clip_timestamps", "0,1,2,3"], "--clip_timestamps"),
    ],
)
def test_wrong_usage_is_one_line_with_the_cause(command, flags, cause):
    outcome = command(path("phrase"), *flags)
    [line] = outcome.errors
    assert (outcome.status, outcome.out) == (2, "") and cause in line and "Traceback" not in outcome.err


def test_an_output_folder_gets_every_format_and_no_file_overwrites_another(command, tmp_path):
    inputs = [
        shutil.copy(path("phrase"), tmp_path / "talk.flac"),
        recordings.write(tmp_path / "talk.wav", speech("train")),
    ]
    assert command(*inputs, *TINY, "--output_dir", tmp_path / "out").status == 0
    written = {file.name for file in (tmp_path / "out").glob("[!.]*")}
    assert written == {f"{file.name}.{name}" for file in inputs for name in asr.FORMATS}
    assert_text((tmp_path / "out/talk.wav.txt").read_text(), text("train"))

    assert command("render", tmp_path / "out/talk.wav.json", "-o", tmp_path / "again").status == 0
    for name in asr.FORMATS:
        assert (tmp_path / f"again/talk.wav.{name}").read_text() == (tmp_path / f"out/talk.wav.{name}").read_text()


def test_an_input_is_never_overwritten(command, tmp_path):
    (saved := tmp_path / "talk.json").write_text(
        mine := '{"segments": [{"start": 0, "end": 1, "text": "Hi"}], "mine": 1}'
    )
    assert command("render", saved, "-o", tmp_path).status == 0
    assert saved.read_text() == mine and (tmp_path / "talk.txt").read_text() == "Hi\n"


def test_only_its_own_unchanged_output_is_replaced(command, tmp_path):
    out, flags = tmp_path / "out", (*TINY, "-o", tmp_path / "out", "-f", "srt,json")
    command(path("phrase"), *flags)
    corrected = (out / "phrase.json").read_text().replace("window", "door")
    (out / "phrase.json").write_text(corrected)
    (out / "hello.srt").write_text("Mine")
    assert command("render", out / "phrase.json", "-o", out, "-f", "srt").status == 0

    outcome = command(path("phrase"), path("hello"), path("word"), *flags)
    assert outcome.status == 1 and "has changed since" in outcome.errors[0] and "Sayso's own" in outcome.errors[1]
    assert (out / "phrase.json").read_text() == corrected and "door" in (out / "phrase.srt").read_text()
    assert (out / "hello.srt").read_text() == "Mine" and "Yes" in (out / "word.srt").read_text()

    (out / "phrase.srt").write_text("Retimed")
    assert command("render", out / "phrase.json", "-o", out, "-f", "srt").status == 1
    assert "another recording" in command(shutil.copy(path("train"), tmp_path / "word.flac"), *flags).errors[0]
    assert command(shutil.copy(path("word"), tmp_path), path("phrase"), *flags, "--overwrite").status == 0
    assert "window" in (out / "phrase.srt").read_text()


@pytest.mark.parametrize(
    ("flags", "hotwords"),
    [
        (["--hotwords", "Smith, John", "--hotwords=7"], ("Smith", "John", "7")),
        (["--hotwords", '["Smith, John", "Ann"]'], ("Smith, John", "Ann")),
    ],
)
def test_a_list_is_split_at_commas_unless_it_is_json(monkeypatch, flags, hotwords):
    seen = []
    monkeypatch.setattr(asr.Options, "__post_init__", lambda options: seen.append(options.hotwords))
    main(["missing.wav", *flags])
    assert seen == [hotwords]


def test_stems():
    inputs = [Path(name) for name in ("a/x.wav", "b/x.wav", "X.mp3", "x.wav.flac", "y.wav", "-")]
    assert output_stems(inputs) == ["x.wav-2", "x.wav-3", "X.mp3", "x.wav", "y", "stdin"]


def test_a_command_line_written_for_openai_whisper(command, tmp_path):
    flags = """--language English --task transcribe --fp16 False --threads 0 --temperature 0 --beam_size 5 --best_of 5
        --patience None --length_penalty None --temperature_increment_on_fallback None --suppress_tokens -1
        --compression_ratio_threshold 2.4 --logprob_threshold -1.0 --no_speech_threshold 0.6 --initial_prompt None
        --condition_on_previous_text True --carry_initial_prompt True --clip_timestamps 0 --word_timestamps True
        --highlight_words True --max_line_width 20 --max_line_count 1 --max_words_per_line 3 --verbose True
        --hallucination_silence_threshold None --model_dir None --device cpu --output_format all"""
    outcome = command(path("phrase"), *TINY, *flags.split(), "-o", tmp_path)
    assert outcome.status == 0 and outcome.out.startswith("[00:00.")
    saved = json.loads((tmp_path / "phrase.json").read_text())
    assert_text(saved["text"], text("phrase"))
    keys = {"id", "seek", "start", "end", "text", "tokens", "temperature", "avg_logprob", "compression_ratio"}
    assert saved["language"] == "en" and keys | {"no_speech_prob", "words"} <= saved["segments"][0].keys()
    assert "<u>" in (tmp_path / "phrase.srt").read_text()


def test_the_environment_sets_flags_and_the_command_line_wins(command, monkeypatch):
    for name, value in {"MODEL": "tiny", "OUTPUT_FORMAT": "json", "THREADS": "1", "LANGUAGE": "Klingon"}.items():
        monkeypatch.setenv(f"TRANSCRIBE_{name}", value)
    monkeypatch.setenv("TRANSCRIBE_CHANNEL_NAMES", "Ann Lee")
    outcome = command(path("phrase"), "--language", "en")
    assert json.loads(outcome.out)["segments"][0]["speaker"] == "Ann Lee"
    assert json.loads(outcome.out)["model"] == "tiny" and "1 thread" in outcome.err


def test_profile(command):
    budget_mb = resident_bytes() // 10**6 + 1500  # earlier tests have left memory in this process
    outcome = command("profile", *TINY, "--memory-budget", f"{budget_mb}MB")
    figures = {line[:28].strip(): int(line[28:].strip(" MB").replace(",", "")) for line in outcome.out.splitlines()}
    parts = ["program and weights", "peak of one step", "audio in flight", "pages, used as needed"]
    assert figures["Budget"] == budget_mb == pytest.approx(sum(figures[part] for part in parts), abs=2)
    assert figures["Full windows that fit"] > 16


def test_eval_scores_and_saves_each_file(command, tmp_path):
    file = recordings.write(tmp_path / "x.wav", speech("word", "phrase", "train"))
    rows = f"{file};Please close the door before you leave.;en;0,8;3,6\n{tmp_path / 'missing.wav'};lost words;en;;\n"
    (tmp_path / "set.csv").write_text(f"Audio;Text;Language;Start;End\n{rows}")
    outcome = command("eval", tmp_path / "set.csv", *TINY, "--save", tmp_path / "saved.jsonl")
    saved = [json.loads(line) for line in (tmp_path / "saved.jsonl").read_text().splitlines()]
    assert [(line["errors"], line["units"]) for line in saved] == [(1, 7), (2, 2)]
    assert outcome.status == 1 and outcome.out.splitlines()[1].split()[:2] == ["tiny", "33.33"]


def test_help_imports_nothing_heavy():
    script = "import sys, serving.cli; serving.cli.main(['--help']); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "--beam-size" in out and not {"torch", "numpy", "av", "fastapi"} & set(out.splitlines()[-1].split())


def test_an_m4a_on_standard_input_with_no_network(tmp_path):
    audio = recordings.write(tmp_path / "x.m4a", speech("garden")).read_bytes()
    asr.Transcriber("tiny").close()  # downloads it
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run([*PROCESS, "-"], input=audio, capture_output=True, check=True, env=offline)
    assert_text(done.stdout.decode(), text("garden"))


@posix_only
def test_a_terminal_shows_progress_and_ctrl_c_leaves_only_whole_files(tmp_path):
    long = recordings.write(tmp_path / "long.wav", speech(*["garden", "train", "kitchen"] * 100))
    terminal, its_end = os.openpty()
    arguments = [*PROCESS, path("phrase"), long, "-o", tmp_path / "out", "-f", "json"]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits it as ignored
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(arguments, stderr=its_end, env=environment, preexec_fn=heed_ctrl_c) as process:
        os.close(its_end)
        shown = bytearray()
        wait_for(lambda: shown.extend(os.read(terminal, 4096)) or b"%" in shown.partition(b"2/2 long.wav")[2])
        process.send_signal(signal.SIGINT)
        with suppress(OSError):  # the terminal closes with the process
            while more := os.read(terminal, 4096):
                shown += more
    os.close(terminal)
    assert process.returncode == 130 and b"Traceback" not in shown
    [whole] = set((tmp_path / "out").iterdir()) - {tmp_path / "out/.sayso-outputs"}
    assert_text(asr.read_transcript(whole).text, text("phrase"))
