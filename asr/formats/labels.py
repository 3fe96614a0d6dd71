"""Telling a speaker's label, as in "Ada: ", from text that is written alike, as in "Step 1: "."""

import re
from collections import Counter
from collections.abc import Sequence

from asr.text.words import UNSPACED

_NAME = r"(?P<name>[^\W_][\w .'’()（）·・#-]{0,39}?)"
_COLON = rf" ?(?:: |： ?|:(?={UNSPACED.pattern}))"
_LABEL = re.compile(rf"(?:>> ?|- ?)?(?:\[(?P<bracketed>[^\[\]]{{1,40}})\]|{_NAME}){_COLON}(?=\S)")
LABEL_ALONE = re.compile(rf"{_NAME} ?[:：]")

_MAX_NAME_WORDS = 4
_MAX_UNSPACED_CHARACTERS = 8
_NUMBER = r"(?:#?\d[\d.]*|[IVX]+|one|two|three|four|five|six|seven|eight|nine|ten)"
# Words that lead into a sentence, and are said with it.
_SIGNPOST = re.compile(
    r"(?:warning|caution|danger|attention|important|notice|(?:please )?note|remember|reminder|(?:pro )?tip|hint|update"
    r"|breaking(?: news)?|disclaimer|error|(?:for )?example|summary|first|second|third|next|finally|p\.?s\.?|n\.?b\.?"
    r"|achtung|warnung|vorsicht|hinweis|wichtig|tipp|beispiel|avertissement|remarque|conseil|exemple"
    r"|advertencia|atención|atenção|attenzione|aviso|nota|importante|ejemplo|внимание|примечание|пример"
    rf"|警告|注意|提示|例如|주의|경고)(?: ?{_NUMBER})?"
    r"|(?:step|chapter|part|section|lesson|rule|question|exercise|day|week|phase|stage|level|option|number|slide|figure"
    r"|item|point|reason|fact|myth|episode|act|scene|schritt|kapitel|teil|frage|étape|chapitre|partie|paso|passo"
    rf"|capítulo|parte|шаг|глава|步骤|步驟|ステップ|手順) ?{_NUMBER}|第.{{1,3}}[步章课課条條点點]?|\d+ ?단계",
    re.IGNORECASE,
)
_CHINESE_CLAUSE = re.compile(
    r"(?=..).*(?:[我你您他她这這的是了].*|[说說曰]|[说說问問答笑喊叫]道|如下)"
)  # as in "he said:"
_CHINESE_CLAUSE_OR_NAME = re.compile(r".+[道问問答]")  # these verbs also end names and titles, as in 王道 and 顾问
_ROLE = "speaker|spk|channel|track|voice|person|participant|host|guest|agent|caller|interview|student|sprecher"
_NUMBERED = re.compile(rf"(?!{_ROLE}).*\D\d+", re.IGNORECASE)


def may_be_name(name: str) -> bool:
    is_too_long = len(name.split()) > _MAX_NAME_WORDS or len(UNSPACED.findall(name)) > _MAX_UNSPACED_CHARACTERS
    return not (is_too_long or _SIGNPOST.fullmatch(name) or _CHINESE_CLAUSE.fullmatch(name))


def is_capitalised(name: str) -> bool:
    return not any(word[0].islower() for word in name.split())


def find_names(cues: Sequence[Sequence[str]]) -> set[str]:
    """Return the labels that name speakers, judged by how the whole file uses them. A cue is its lines."""
    spoken = [lines for cue in cues if (lines := [_match_label(text) for text in cue if text])]
    labels = [label for lines in spoken for label in lines if label]
    uses = Counter(label["name"] for label in labels if label["name"])
    labelled_share = sum(bool(lines[0]) for lines in spoken) / max(len(spoken), 1)
    in_mid_sentence = {label["name"] for label in labels if label.string[label.end()].islower()}

    def is_name(name: str) -> bool:
        leads_in = name in in_mid_sentence and uses[name] == 1
        if leads_in and len(uses) == len(labels) and _NUMBERED.fullmatch(name):
            return False  # as in "Tray 2: add the paper", where no label comes twice
        if _CHINESE_CLAUSE_OR_NAME.fullmatch(name):
            return uses[name] > 1 or (labelled_share == 1 and len(uses) < len(labels))
        if labelled_share == 1 and len(spoken) > 1:
            return True
        if leads_in and name[1:].isalpha() and (name.istitle() or (name.isupper() and len(uses) == 1)):
            return False  # as in "Please: close the window"
        if labelled_share == 1 and len(name.split()) == 1:
            return True
        return is_capitalised(name) and (name.isupper() or uses[name] > 1 or labelled_share > 0.5)

    return {*filter(is_name, uses), *(label["bracketed"] for label in labels if label["bracketed"])}


def find_names_alone(lines: Sequence[str]) -> set[str]:
    """Return the names that have a line to themselves. One in capitals, or a repeat, tells them from headings."""
    labels = (label["name"] for label in map(LABEL_ALONE.fullmatch, lines) if label)
    uses = Counter(name for name in labels if may_be_name(name) and is_capitalised(name))
    return set(uses) if any(name.isupper() or count > 1 for name, count in uses.items()) else set()


def split_label(text: str, names: set[str]) -> tuple[str | None, str]:
    if (label := _LABEL.match(text)) and (name := label["name"] or label["bracketed"]) in names:
        return name, text[label.end() :]
    return None, text


def _match_label(text: str) -> re.Match[str] | None:
    label = _LABEL.match(text)
    return label if label and (label["bracketed"] or may_be_name(label["name"])) else None
