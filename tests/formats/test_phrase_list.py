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
        ("a.txt", b"Ann\nBo\tSales\n", "several columns .Bo . Sales"),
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
