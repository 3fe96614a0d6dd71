"""The languages that models know, and the many ways in which people and programs name them."""

import difflib
import re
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

# Languages written without spaces between words.
UNSPACED = frozenset({"bo", "ja", "km", "lo", "my", "th", "yue", "zh"})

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
)


@dataclass(frozen=True)
class Language:
    """A key of `NAMES`, and "Hans" (simplified) or "Hant" (traditional) where Chinese characters were chosen."""

    code: str
    script: str | None = None


def parse_language(value: str) -> Language:
    """Understand a code, an English name or a tag such as `pt-BR` or `zh_Hant`, in any letter case."""
    spelling = value.strip().lower().replace("_", "-")
    tag = _TAG.fullmatch(spelling)
    if tag is None or tag["language"] not in _CODES:
        advice = _advice(tag["language"] if tag else spelling)
        raise OptionError(f"Unknown language {value!r}. {advice}", "language")
    code = _CODES[tag["language"]]
    if code not in ("zh", "yue"):
        return Language(code)
    return Language(code, _CHINESE_SCRIPTS.get(tag["script"] or tag["region"]))


def _advice(spelling: str) -> str:
    # Only names are compared: any two letters are close to some code, and seldom to the right one.
    names = [name for name in _CODES if len(name) > 3]
    if matches := difflib.get_close_matches(spelling, names, n=1):
        return f"Did you mean {matches[0]!r} ({_CODES[matches[0]]})?"
    return "Give a code such as 'en', a name such as 'english' or a tag such as 'en-US'."
