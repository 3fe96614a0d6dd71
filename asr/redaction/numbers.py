"""Finding telephone, card and account numbers and e-mail addresses in English, in figures or in words.

Amounts, years, dates and times of day stay. Every repeat in a pattern is bounded, so a search takes linear time.
"""

import re
from collections.abc import Iterator

from text_to_num import alpha2digit

from asr.text.marks import EMAIL_MARK, MARKS, Find

LEAST_DIGITS = 5
LEAST_ANNOUNCED_DIGITS = 3  # after a word such as "card", or as part of a longer number that was found
CUE_CHARACTERS = 50  # how far back such a word counts

_UNIT = "zero|oh|o|nought|one|two|three|four|five|six|seven|eight|nine"
_TEENS_AND_TENS = (
    "ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
_WITH_A_DIGIT = r"(?:double|triple|[a-z]{0,4})\d[a-z\d]{0,40}"
_PART = rf"(?:\b{_WITH_A_DIGIT}\b|\b(?:{_UNIT}|{_TEENS_AND_TENS}|hundred|thousand|double|triple)\b(?!['’]))"
# "to" and "for" are also how a model may write a lone 2 or 4.
_LINK = "dash|hyphen|slash|uh|um|to|too|for|(?<=hundred )and|(?-i:[B-HJ-Z]|[A-Z]{3,4})"
_BETWEEN = rf"[\s,.?!()/\u2010-\u2014-]{{1,4}}(?:(?:{_LINK})[\s,.-]{{1,3}})?"
_RUN = re.compile(rf"(?:[+(]|\b(?-i:[B-HJ-Z]{{1,4}})[ -])?{_PART}(?:{_BETWEEN}{_PART}){{0,60}}", re.IGNORECASE)

_FIGURE = r"\d{1,3}(?:,\d{3}){1,4}(?:\.\d{1,4})?|\d{1,9}(?:\.\d{1,4})?"
_YEAR = r"(?:19|20)\d\d"
_MONTH = "January|February|March|April|May|June|July|August|September|October|November|December"
_MEASURE = r"%|(?:percent|million|billion|[ap]\.?m|(?:dollar|euro|pound|cent|minute|hour|day|week|month|year)s?)\b"
_PLAINLY_ANOTHER_THING = re.compile(
    rf"[$€£¥](?:{_FIGURE})|(?<![\d-])(?:{_FIGURE}) ?(?:{_MEASURE})|\b\d{{1,2}}(?::\d\d|st|nd|rd|th)\b"
    rf"|\b(?:{_MONTH}) \d{{1,2}}\b|\b(?:Q[1-4]|[A-Z]{{3,}}-\d\d?)\b(?!-)"
)
_QUANTITY = rf"(?:\d{{1,3}}(?:,\d{{3}}){{1,2}}|\d{{1,3}}\.\d{{1,4}}|\d{{1,3}}0{{3,}}|{_YEAR})"
_QUANTITIES = re.compile(rf"{_QUANTITY}(?:(?:[,.]? |-|/| to | for ){_QUANTITY}){{0,9}}|\d+ (?:to|for) \d+")
_CUE = re.compile(
    r"\b(?:(?:tele)?phone|mobile|cell|fax|extension|card|account(?!s? for)|number(?! of)|digits|end(?:ing|s)|pin|code"
    r"|cv[vc]|expir\w+|reference|routing|iban|social|passport|policy|dial)\b[^.?!]*(?:[.?!][^.?!]{0,15})?\Z",
    re.IGNORECASE,
)

_DOT = r"(?:\.|,? dot )"
_JOINER = r"(?:[._+-]|,? (?:dot|underscore|dash|hyphen|plus),? )"
_LOCAL = rf"\b(?:\w[ ,-]{{1,2}}){{0,20}}[\w']{{1,40}}(?:{_JOINER}[\w']{{1,40}}| \d{{1,6}}| (?:{_UNIT})\b){{0,8}}"
_ENDING = r"(?:com|org|net|edu|gov|io|co|info|biz|me|ai|uk|us|ca|au|in|de|fr)\b"
_DOMAIN = rf"[\w-]{{1,40}}(?: [\w-]{{1,20}})??(?:{_DOT}[\w-]{{1,40}}){{0,3}}(?:{_DOT}|\. (?=com\b|org\b)){_ENDING}"
_ADDRESS = re.compile(
    rf"{_LOCAL} ?@ ?[\w-]{{1,40}}(?:{_DOT}[\w-]{{1,40}}){{0,4}}|(?P<local>{_LOCAL})[,.]? at,? {_DOMAIN}"
    # One whose ending was misheard is known by its first part.
    rf"|\b[a-z]{{2,40}}(?:[._]| dot | underscore )[a-z]{{2,40}} at \w{{1,40}}(?:{_DOT}\w{{1,40}}){{0,3}}",
    re.IGNORECASE,
)
_BEFORE_A_WEB_ADDRESS = {"us", "it", "them", "online", "available", "website", "site", "look", "more", "found", "is"}
# Between these and the domain, all is the address, in however many words a model wrote it.
_ANNOUNCED_ADDRESS = re.compile(
    rf"\b(?:e-?mail(?: address)?|address)(?: is|'s|:),? ((?:[\w'.-]{{1,40}},? ){{0,5}}?[\w'.-]{{0,60}}?{_DOMAIN})",
    re.IGNORECASE,
)
# A model may also run an address into one word, with the "at" inside it or as a dot.
_RUN_TOGETHER = re.compile(
    rf"(?<![\w.-])(?!www\.)[\w-]{{2,40}}(?:at|\.[\w-]{{2,40}}\.|\.)[\w-]{{3,40}}\.{_ENDING}", re.IGNORECASE
)
_SAID_AGAIN = re.compile(rf"[,.]? (?:at )?[\w-]{{1,40}}{_DOT}{_ENDING}", re.IGNORECASE)  # the domain
_CAPITALISED_BEFORE = re.compile(r"(?<=[a-z,] )(?:[A-Z][\w']{1,30} ){1,2}\Z")


def find_numbers(text: str) -> Iterator[Find]:
    """Yield the numbers, and then the addresses."""
    rest = _PLAINLY_ANOTHER_THING.sub(lambda match: "#" * len(match[0]), text)
    runs = [(run, _in_figures(run[0])) for run in _RUN.finditer(rest)]
    private = {run: _digits(figures) for run, figures in runs if _is_private(run, figures)}
    known = " ".join({*private.values()})
    for run, figures in runs:
        if run in private or (len(_digits(figures)) > LEAST_ANNOUNCED_DIGITS and _is_read_back(figures, known)):
            yield Find(run.start() + (run[0][0] == "(" and ")" not in run[0]), run.end(), MARKS["numbers"])
    for start, stop in _addresses(text):
        yield Find(start, again.end() if (again := _SAID_AGAIN.match(text, stop)) else stop, EMAIL_MARK)


def _in_figures(run: str) -> str:
    run = re.sub(r"\b(?:oh?|nought)\b", "zero", re.sub(r"(?<=\D)-", " ", run.lower()))
    run = re.sub(r"\b(double|triple)\W*(\d|\w+)", lambda match: f"{match[2]} " * (2 + (match[1] == "triple")), run)
    return alpha2digit(run, "en", 0).strip("( ")


def _digits(figures: str) -> str:
    return re.sub(r"\D", "", figures)


def _is_private(run: re.Match[str], figures: str) -> bool:
    count, text = len(_digits(figures)), run.string
    if count < LEAST_ANNOUNCED_DIGITS or re.match(rf" ?(?:{_MEASURE})", text[run.end() : run.end() + 10]):
        return False
    if _CUE.search(text[max(0, run.start() - CUE_CHARACTERS) : run.start()]):
        return True
    if _QUANTITIES.fullmatch(figures) or "thousand" in run[0]:
        return False
    is_digit_by_digit = not re.search(r"[1-9]\d", figures)
    return count >= LEAST_DIGITS - is_digit_by_digit


def _is_read_back(figures: str, known: str) -> bool:
    return _digits(figures) in known and not _QUANTITIES.fullmatch(figures)


def _addresses(text: str) -> Iterator[tuple[int, int]]:
    yield from (address.span(1) for address in _ANNOUNCED_ADDRESS.finditer(text))
    yield from (address.span() for address in _RUN_TOGETHER.finditer(text))
    for address in _ADDRESS.finditer(text):
        if (address["local"] or "").lower() not in _BEFORE_A_WEB_ADDRESS:
            start, stop = address.span()
            first_name = _CAPITALISED_BEFORE.search(text, max(0, start - 70), start) if address["local"] else None
            yield first_name.start() if first_name else start, stop
