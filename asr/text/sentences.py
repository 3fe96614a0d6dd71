"""Where a sentence ends, for segments, live text, alignment, subtitles and paragraphs alike."""

import re

SENTENCE_ENDS = ".!?…。．！？؟۔।॥።។။།"
CLAUSE_ENDS = ",;:–—、，；：،؛၊"

_FINAL_STOP = re.compile(rf"[{SENTENCE_ENDS}][^\w{SENTENCE_ENDS}{CLAUSE_ENDS}]*\Z")  # quotes and brackets may follow
_TITLE_OR_INITIALS = re.compile(r"\W*(?:Mrs?|Ms|Prof|[DFHJNS]r|[LMS]t|vs|e\.g|i\.e|(?:[A-Z]\.)*[A-HJ-Z])\.")


def ends_sentence(text: str, following: str = "") -> bool:
    """Whether a sentence ends with the text. None does at "Mr." or "J.", or if what follows is in lower case."""
    goes_on = following.lstrip()[:1].islower()
    return bool(_FINAL_STOP.search(text)) and not (goes_on or is_title_or_initials(text.split()[-1]))


def is_title_or_initials(word: str) -> bool:
    return bool(_TITLE_OR_INITIALS.fullmatch(word))
