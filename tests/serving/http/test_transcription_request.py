import dataclasses
from dataclasses import replace

import pytest

from asr import ModelInfo, OptionError, Options
from serving.http.transcription_request import parse_request

BASE = ModelInfo(
    name="base",
    source="openai/whisper-base",
    revision="",
    backend="",
    languages=(),
    translates=True,
    word_timestamps=True,
)
MODELS = {"base": BASE, "untimed": replace(BASE, name="untimed", source="other/untimed", word_timestamps=False)}
CHANGED = {
    "to_language": "de", "redact": ("names", "numbers"), "redact_phrases": ("Smith, John", "Acme"),
    "language": "de", "languages": ("de", "fr"), "task": "translate", "prompt": "Hello, Ann", "hotwords": ("a b", "c"),
    "channel_names": ("agent", "customer"), "suppress_tokens": (-1, 7), "logprob_threshold": -2.0,
}  # fmt: skip


def order(**fields):
    return parse_request(fields, MODELS)


@pytest.mark.parametrize(
    "field",
    [field for field in dataclasses.fields(Options) if field.name != "known_speakers"],  # it names the server's files
    ids=lambda field: field.name,
)
def test_every_option_is_a_form_field(field):
    by_type = not field.default if field.type is bool else 3 if "int" in str(field.type) else 0.5
    value = CHANGED.get(field.name, by_type)
    sent = [str(item) for item in value] if isinstance(value, tuple) else str(value)
    parsed = order(**{field.name: sent})
    assert parsed.options == Options(**{field.name: value}) != Options() and not parsed.warnings


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"use_beam_search": "true", "n": "4"}, Options(beam_size=4)),
        ({"response_format": "diarized_json", "diarize": "false"}, Options(split_channels=True)),
        ({"response_format": "diarized_json", "split_channels": "false"}, Options(diarize=True)),
        ({"use_beam_search": "True"}, Options(beam_size=5)),
        ({"max_completion_tokens": "9", "vad_filter": "false"}, Options(max_tokens=9, vad=False)),
        ({"hotwords": "a, b", "keywords": ["c", "d"]}, Options(hotwords=("a", "b", "c", "d"))),
        (
            {"keywords": ["Smith, John"], "channel_names": ["A, B"]},
            Options(hotwords=["Smith, John"], channel_names=["A, B"]),
        ),
        ({"to_language": "en"}, Options(to_language="en")),
        ({"to_language": "de", "language": "German"}, Options(language="German", to_language="de")),
        ({"fallback_step": "None", "logprob_threshold": None}, Options(fallback_step=None, logprob_threshold=None)),
        ({"temperature": ["0.2", "0.4"], "seed": "", "prompt": None}, Options(temperature=0.4)),
        ({"response_format": "diarized_json", "chunking_strategy": "auto"}, Options()),
    ],
)
def test_dialects(fields, options):
    assert order(**fields).options == options and not order(**fields).warnings


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"n": "3"}, "n without use_beam_search"),
        ({"chunking_strategy[type]": "server_vad", "chunking_strategy[threshold]": "0.9"}, "[threshold]"),
        ({"language": "en", "languages": ["de"]}, "languages unused"),
        ({"keywords": ["x" * 600_000] * 2}, "hotwords were cut"),
        ({"response_format": "text", "include": "logprobs"}, "logprobs with text"),
    ],
)
def test_a_hint_that_cannot_be_used_is_a_warning(fields, named):
    [warning] = order(**fields).warnings
    assert named in warning.message


def test_a_lists_items_stay_whole():
    assert order(keywords=["Smith, John"]).options.hotwords == ("Smith, John",)


def test_an_unknown_language_to_translate_into_is_refused_under_its_own_name():
    with pytest.raises(OptionError, match="Elvish") as refusal:
        order(to_language="Elvish")
    assert refusal.value.option == "to_language"


def test_subtitles_ask_for_word_times_only_where_the_model_has_them():
    assert order(response_format="srt", max_line_width="30").options.word_timestamps
    assert order(response_format="srt", max_line_width="30").style.max_line_width == 30
    assert not order(response_format="srt", model="other/untimed").options.word_timestamps
