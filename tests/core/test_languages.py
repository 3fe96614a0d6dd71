import pytest
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

from asr.core.errors import OptionError
from asr.core.languages import NAMES, Language, parse_language


def test_codes_and_names_are_whispers():
    assert NAMES == LANGUAGES
    for name, code in TO_LANGUAGE_CODE.items():
        assert parse_language(name.title()) == parse_language(code.upper()) == Language(code, None)


@pytest.mark.parametrize(
    ("value", "code", "script"),
    [
        (" en-us ", "en", None),
        ("pt_BR", "pt", None),
        ("es-419", "es", None),
        ("sr-Latn-RS", "sr", None),
        ("en-HK", "en", None),
        ("fil-PH", "tl", None),
        ("nb_NO", "no", None),
        ("jv", "jw", None),
        ("eng", "en", None),
        ("ger", "de", None),
        ("deu-AT", "de", None),
        ("Deutsch", "de", None),
        ("Español", "es", None),
        ("francais", "fr", None),
        ("日本語", "ja", None),
        ("tgl", "tl", None),
        ("de-DE-1996", "de", None),
        ("en-US-u-hc-h12", "en", None),
        ("en_US.UTF-8", "en", None),
        ("de_DE@euro", "de", None),
        ("zh_TW.Big5", "zh", "Hant"),
        ("Zulu", "zu", None),
        ("gle", "ga", None),
        ("iw", "he", None),
        ("zh", "zh", None),
        ("zh-US", "zh", None),
        ("zh-CN", "zh", "Hans"),
        ("zh_sg", "zh", "Hans"),
        ("zh-Hans-HK", "zh", "Hans"),
        ("ZH-TW", "zh", "Hant"),
        ("zh-HK", "zh", "Hant"),
        ("cmn-Hant", "zh", "Hant"),
        ("yue-CN", "yue", "Hans"),
        ("zh-yue-HK", "yue", "Hant"),
    ],
)
def test_tags_and_aliases(value, code, script):
    assert parse_language(value) == Language(code, script)


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        ("Englsh", "'english' (en)"),
        ("mandrin-TW", "'mandarin' (zh)"),
        ("xx", "Give a code"),
        ("", "Give a code"),
        ("en,fr", "Give a code"),
        ("no-such-language", "Give a code"),
    ],
)
def test_an_unknown_language_is_refused_with_advice(value, advice):
    with pytest.raises(OptionError) as refusal:
        parse_language(value)
    assert refusal.value.option == "language"
    assert repr(value) in str(refusal.value)
    assert advice in str(refusal.value)
