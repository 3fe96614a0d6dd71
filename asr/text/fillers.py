"""Leaving out hesitations, and mending the punctuation around them."""

from collections.abc import Sequence

from asr.text.sentences import SENTENCE_ENDS, ends_sentence, is_title_or_initials
from asr.text.words import capitalised, letters_of

# Only what is no word of the language: "um" is one in German and Portuguese, "er" in Dutch, and "eh" asks a question.
FILLERS = {
    "en": {"uh", "uhh", "uhm", "um", "umm", "erm"},
    "de": {"äh", "ähm", "öh", "öhm"},
    "fr": {"euh", "heu"},
    "nl": {"uh", "uhm", "ehm", "euh"},
    "it": {"ehm", "uhm"},
    "es": {"ehm", "emm"},
    "pt": {"ahn", "hã"},
    "da": {"øh", "øhm"},
    "sv": {"öh", "öhm"},
    "pl": {"yyy", "eee"},
    "ru": {"э-э", "э-э-э", "эм"},
}
_REPLIES = {("uh", "huh"), ("uh", "oh"), ("um", "hum"), ("um", "hmm")}  # when they are written with no hyphen
_MARKS = f",{SENTENCE_ENDS}"


def without_fillers(words: Sequence[str], language: str) -> list[str]:
    """Return the words with an empty text for each filler. One in capitals, quotes or a compound is no filler."""
    fillers, texts = FILLERS.get(language, set()), list(words)
    kept: list[int] = []
    for index, word in enumerate(texts):
        bare = word.strip().rstrip(_MARKS)
        opens_sentence = not kept or ends_sentence(texts[kept[-1]])
        previous, following = texts[kept[-1]].strip() if kept else "", "".join(texts[index + 1 : index + 2])
        is_name = bare.istitle() and not opens_sentence and (is_title_or_initials(previous) or not word.endswith(","))
        is_reply = (word.strip().lower(), letters_of(following)) in _REPLIES or (opens_sentence and word.endswith("?"))
        if bare.lower() not in fillers or bare.isupper() or is_name or is_reply:
            kept.append(index)
            continue
        texts[index], ending = "", word.strip()[len(bare) :]
        if opens_sentence and bare[0].isupper() and index + 1 < len(texts):
            texts[index + 1] = capitalised(texts[index + 1])
        elif not opens_sentence and ends_sentence(ending) and not ending.endswith(("...", "…")):
            texts[kept[-1]] = texts[kept[-1]].rstrip(",;:") + ending
        elif (
            language == "en"
            and ending == ","
            and not opens_sentence
            and len(kept) > 1
            and not ends_sentence(texts[kept[-2]])
        ):
            texts[kept[-1]] = texts[kept[-1]].removesuffix(",")  # the commas only set the filler off
    return texts
