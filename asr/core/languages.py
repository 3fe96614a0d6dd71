"""The languages that models know, and the many ways in which people and programs name them."""

import difflib
import functools
import re
import unicodedata
from dataclasses import dataclass

from asr.core.errors import OptionError

# The codes are Whisper's: ISO 639, but for "jw", which the standard spells "jv".
NAMES: dict[str, str] = {
    "af": "afrikaans", "am": "amharic", "ar": "arabic", "as": "assamese", "az": "azerbaijani", "ba": "bashkir",
    "be": "belarusian", "bg": "bulgarian", "bn": "bengali", "bo": "tibetan", "br": "breton", "bs": "bosnian",
    "ca": "catalan", "cs": "czech", "cy": "welsh", "da": "danish", "de": "german", "el": "greek", "en": "english",
    "es": "spanish", "et": "estonian", "eu": "basque", "fa": "persian", "fi": "finnish", "fo": "faroese",
    "fr": "french", "gl": "galician", "gu": "gujarati", "ha": "hausa", "haw": "hawaiian", "he": "hebrew",
    "hi": "hindi", "hr": "croatian", "ht": "haitian creole", "hu": "hungarian", "hy": "armenian",
    "id": "indonesian", "is": "icelandic", "it": "italian", "ja": "japanese", "jw": "javanese", "ka": "georgian",
    "kk": "kazakh", "km": "khmer", "kn": "kannada", "ko": "korean", "la": "latin", "lb": "luxembourgish",
    "ln": "lingala", "lo": "lao", "lt": "lithuanian", "lv": "latvian", "mg": "malagasy", "mi": "maori",
    "mk": "macedonian", "ml": "malayalam", "mn": "mongolian", "mr": "marathi", "ms": "malay", "mt": "maltese",
    "my": "myanmar", "ne": "nepali", "nl": "dutch", "nn": "nynorsk", "no": "norwegian", "oc": "occitan",
    "pa": "punjabi", "pl": "polish", "ps": "pashto", "pt": "portuguese", "ro": "romanian", "ru": "russian",
    "sa": "sanskrit", "sd": "sindhi", "si": "sinhala", "sk": "slovak", "sl": "slovenian", "sn": "shona",
    "so": "somali", "sq": "albanian", "sr": "serbian", "su": "sundanese", "sv": "swedish", "sw": "swahili",
    "ta": "tamil", "te": "telugu", "tg": "tajik", "th": "thai", "tk": "turkmen", "tl": "tagalog", "tr": "turkish",
    "tt": "tatar", "uk": "ukrainian", "ur": "urdu", "uz": "uzbek", "vi": "vietnamese", "yi": "yiddish",
    "yo": "yoruba", "yue": "cantonese", "zh": "chinese",
}  # fmt: skip

_ALIASES = {
    "bangla": "bn", "bokmal": "no", "bokmål": "no", "burmese": "my", "castilian": "es", "cmn": "zh", "farsi": "fa",
    "fil": "tl", "filipino": "tl", "flemish": "nl", "haitian": "ht", "in": "id", "iw": "he", "ji": "yi", "jv": "jw",
    "letzeburgesch": "lb", "mandarin": "zh", "moldavian": "ro", "moldovan": "ro", "nb": "no", "panjabi": "pa",
    "pushto": "ps", "sinhalese": "si", "slovene": "sl", "valencian": "ca",
}  # fmt: skip
_CODES = {code: code for code in NAMES} | {name: code for code, name in NAMES.items()} | _ALIASES

_CHINESE_SCRIPTS = {
    **dict.fromkeys(("hans", "cn", "sg", "my"), "Hans"),
    **dict.fromkeys(("hant", "tw", "hk", "mo"), "Hant"),
}
_TAG = re.compile(
    r"(?:zh-(?=yue|cmn))?"  # older tags file Cantonese and Mandarin under Chinese
    r"(?P<language>[^-]+)(?:-(?P<script>[a-z]{4}))?(?:-(?P<region>[a-z]{2}|[0-9]{3}))?"
    r"(?:-(?:[a-z0-9]{5,8}|[0-9][a-z0-9]{3}))*(?:-[a-z0-9]-.+)?"  # variants and extensions change nothing here
)


@dataclass(frozen=True)
class Language:
    """A code, and "Hans" (simplified) or "Hant" (traditional) where Chinese characters were chosen."""

    code: str
    script: str | None = None


def parse_language(value: str, option: str = "language") -> Language:
    """Understand an ISO 639 code, a name in English or in the language itself, a tag or a locale, in any case.

    A language that no model knows is understood too, so that the model can refuse it by name.
    """
    spelling = re.sub(r"[.@].*", "", value.strip().lower()).replace("_", "-")  # a locale may name its encoding
    tag = _TAG.fullmatch(spelling)
    code = _code_of(tag["language"]) if tag and _is_script(tag["script"]) else None
    if tag is None or code is None:
        advice = _advice(tag["language"] if tag else spelling)
        raise OptionError(f"Unknown language {value!r}. {advice}", option)
    if code not in ("zh", "yue"):
        return Language(code)
    return Language(code, _CHINESE_SCRIPTS.get(tag["script"] or tag["region"]))


def english_name(code: str) -> str:
    from babel import Locale

    return NAMES[code].title() if code in NAMES else Locale("en").languages.get(code, code)


def _is_script(subtag: str | None) -> bool:
    if subtag is None:
        return True
    from babel import Locale

    return subtag.title() in Locale("en").scripts


def _code_of(word: str) -> str | None:
    if word in _CODES:
        return _CODES[word]
    from babel.core import Locale, get_global

    code = get_global("language_aliases").get(word, word).partition("_")[0]
    if code not in Locale("en").languages:
        code = _codes_by_name().get(_without_accents(word))
    return _CODES.get(code, code)


@functools.cache
def _codes_by_name() -> dict[str, str]:
    """Return the code of every English name, and of the name that each language of `NAMES` has for itself."""
    from babel import Locale

    names = {name: code for code, name in Locale("en").languages.items() if code.isalpha()}
    names |= {Locale.parse(code).get_language_name() or code: code for code in NAMES}
    return {_without_accents(name.lower()): code for name, code in names.items()}


def _without_accents(text: str) -> str:
    return "".join(each for each in unicodedata.normalize("NFD", text) if not unicodedata.combining(each))


def _advice(spelling: str) -> str:
    # Only names are compared: any two letters are close to some code, and seldom to the right one.
    codes = {name: code for name, code in _CODES.items() if len(name) > 3}
    if matches := difflib.get_close_matches(spelling, codes, n=1, cutoff=0.8):
        return f"Did you mean {matches[0]!r} ({codes[matches[0]]})?"
    return "Give a code such as 'en', a name such as 'english' or a tag such as 'en-US'."
