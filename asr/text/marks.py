"""What stands in a text for words that have been redacted."""

import re
from typing import NamedTuple

MARKS = {"names": "[NAME]", "numbers": "[NUMBER]", "places": "[PLACE]", "organisations": "[ORGANISATION]"}
EMAIL_MARK = "[EMAIL]"
PHRASE_MARK = "[REDACTED]"
REDACTION_MARK = re.compile("|".join(map(re.escape, [*MARKS.values(), EMAIL_MARK, PHRASE_MARK])))
PERSONS_SENTENCE = (
    "Thank you, {}, for that."  # in which the classifier reads a name that has no sentence, or a poor one
)


class Find(NamedTuple):
    """The characters of a text that a mark is to replace."""

    start: int
    stop: int
    mark: str
