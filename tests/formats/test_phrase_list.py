import json
import unicodedata

import pytest

from asr import InputError
from asr.formats.phrase_list import read_hotwords

PHRASES = ("Zoë Müller", "Smith, John", "TeamViewer", "C#", "Café São Paulo")
CLEAN = "".join(f"{phrase}\n" for phrase in PHRASES)
QUOTED = CLEAN.replace("Smith, John", '"Smith, John"')
SAVED = {
    "clean.txt": CLEAN.encode(),
    "notepad.txt": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "ansi.txt": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "unicode.txt": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "mac.txt": unicodedata.normalize("NFD", CLEAN).replace("\n", "\r").encode(),
    "untidy.txt": ("# people\n\n" + CLEAN.replace("\n", " \n\n  ").replace("ë ", "ë\xa0") + "TeamViewer").encode(),
    "bullets.md": "".join(f"- {phrase}\n" for phrase in PHRASES).encode(),
    "numbered.txt": "".join(f"{number}. {phrase}\n" for number, phrase in enumerate(PHRASES, start=8)).encode(),
    "ragged.csv": ("Name,Role\n" + QUOTED.replace("C#", "C#,Language")).encode(),
    "joined.txt": CLEAN.replace("Team", "\ufeffTeam").encode(),
    "excel.csv": ("Phrases,,\r\n" + QUOTED.replace("\n", ",,\r\n") + ",,\r\n").encode("utf-8-sig"),
    "glossary.csv": ("Id,Term,Notes\n" + "".join(f'7,"{each}","two\nlines"\n' for each in PHRASES)).encode(),
    "excel-europe.csv": ("sep=;\n" + CLEAN.replace("\n", ";;\n")).encode(),
    "excel-europe-one-column.csv": CLEAN.encode(),
    "list.json": json.dumps(PHRASES, indent=2).encode(),
    "object.json": json.dumps({"hotwords": PHRASES}).encode(),
    "weights.txt": CLEAN.replace("er\n", "er:2.0\n").replace("#\n", "# :3\n").encode(),
    "one-line.txt": "; ".join(PHRASES).encode(),
    "one-row.csv": QUOTED.strip().replace("\n", ", ").encode(),
    "title.csv": ("Glossary,\nMay 2026,\n,\nPhrase,Note\n" + QUOTED.replace("\n", ",new\n")).encode(),
    "pandas.csv": (",Phrase\n" + "".join(f'{row},"{each}"\n' for row, each in enumerate(PHRASES))).encode(),
    "unheaded-notes.csv": ("Phrase,\n" + QUOTED.replace("C#", "C#,Language")).encode(),
    "ragged.txt": ("Phrase\tNote\n" + CLEAN.replace("C#", "C#\tLanguage")).encode(),
    "table.txt": ("Phrase\tNote\n" + CLEAN.replace("\n", "\tnew\n")).encode(),
    "table.md": ("## List\n| Term | Note |\n|---|---|\n" + "".join(f"| {each} | new |\n" for each in PHRASES)).encode(),
    "excel-unicode.txt": QUOTED.replace("\n", "\t\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert read_hotwords(tmp_path / name) == PHRASES


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"first,last\nAnn,Lee\n", "several columns .first . last"),
        ("a.csv", b"Ada,Engineer\nBob,Sales\nCy\n", "several columns .Ada . Engineer"),
        ("a.csv", b"SERP,90\nkeyword,70\nSemrush,50\n", "several columns .SERP . 90"),
        ("a.txt", b"Ann\nBo\tSales\n", "several columns .Bo . Sales"),
        ("a.json", b'{"Ann": 2.0, "Bo": 1.5}', "only phrases in double quotes"),
        ("a.txt", b"['Ann', 'Bo']", "only phrases in double quotes.*line 1"),
        ("a.csv", b"Phrase,Note\n", "no phrases"),
        ("a.txt", b"\n \n", "no phrases"),
        ("a.txt", b"", "no phrases"),
        ("a.xlsx", b"PK\x03\x04\0\0", "save the list as text or CSV"),
        ("a.txt", b"a\n" * 5_000_000, "at most 8 MB"),
        ("a.txt", None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_hotwords(tmp_path / name)


@pytest.mark.parametrize(
    ("phrases", "encoding"),
    [
        (("Word", "Excel", "Outlook"), "utf-8"),
        (("SERP", "backlink", "Ahrefs", "keyword", "Semrush"), "utf-8"),
        (("SERP", "keyword, long tail", "Smith, John"), "utf-8"),
        (("Word, Excel", "Smith, John"), "utf-8"),
        (("Glossary | Home", "Ann", "Bo"), "utf-8"),
        (("1. FC Köln", "Bayern", "Schalke 04"), "utf-8"),
        (("Zoë Saldaña", "Okonkwo"), "cp1252"),
        (("Hélène", "Michèle"), "cp1252"),
        (("Peña", "Ibáñez"), "cp1252"),
        (("Dvořák", "Čapek", "Janáček"), "cp1250"),
        (("Иванов", "Петров"), "cp1251"),
    ],
)
def test_a_short_list_is_read_as_it_was_written(tmp_path, phrases, encoding):
    (tmp_path / "names.txt").write_bytes("".join(f"{phrase}\r\n" for phrase in phrases).encode(encoding))
    assert read_hotwords(tmp_path / "names.txt") == phrases


@pytest.mark.parametrize(
    ("name", "content", "phrases", "message"),
    [
        ("a.txt", "Smith, John", ["Smith, John"], "'Smith, John' are each read as one phrase"),
        ("a.txt", "Ann\nNewsPaper, TeamViewer", ["Ann", "NewsPaper, TeamViewer"], "give several phrases a line each"),
        ("a.csv", "Name\nLee, Ann\nSmith, John", ["Lee, Ann", "Smith, John"], "each read as one phrase"),
        ("a.csv", "Word,Excel,Outlook", ["Word", "Excel", "Outlook"], "are read as lists"),
        ("a.txt", "Word, Excel, Outlook", ["Word", "Excel", "Outlook"], "are read as lists"),
        ("a.txt", "张三、李四、王五", ["张三", "李四", "王五"], "are read as lists"),
        ("a.txt", "Okonkwo:2.0", ["Okonkwo"], "weights as in 'Okonkwo:2.0' are left out"),
        ("a.txt", "小米 14", ["小米 14"], "delete them if they are weights"),
        ("a.csv", "Name,Term\nAnn,Triton\n,Numba", ["Ann", "Triton", "Numba"], "taken from Name and Term"),
        ("a.csv", "Name,Firm\nAnn,Acme", ["Ann"], "of the columns Name, Firm, the hotwords are taken from Name"),
        ("a.txt", '"Smith, John"\n"Lock, Stock, Barrel"', ["Smith, John", "Lock, Stock, Barrel"], None),
        ("a.txt", "John 3:16\n16:9\n1,000 Miles\n[sic]", ["John 3:16", "16:9", "1,000 Miles", "[sic]"], None),
        ("a.csv", "Phrase,Note,Added\nAnn,new,May", ["Ann"], None),
        ("a.csv", "Keyword,Volume\nKeyword,90\nSERP,70", ["Keyword", "SERP"], None),
        ("a.csv", "Glossary\nPhrase,Note\nAnn,new", ["Ann"], "above the headings Phrase, Note is left out"),
        ("a.csv", "SERP\nKeyword\nAhrefs", ["SERP", "Keyword", "Ahrefs"], "above it are read as phrases"),
        ("a.txt", "keyword\nSERP", ["SERP"], "'keyword', is left out as a heading"),
        ("a.csv", "Acme\nLee, Ann\nSmith, John", ["Acme", "Lee, Ann", "Smith, John"], "each read as one phrase"),
    ],
)
def test_a_file_that_can_be_read_two_ways_gets_a_message(tmp_path, caplog, name, content, phrases, message):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert list(read_hotwords(tmp_path / name)) == phrases
    assert message in caplog.text if message else not caplog.text
