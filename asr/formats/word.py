"""A document as a Word file."""

import datetime
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import docx
from docx.document import Document
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import RGBColor

from asr.formats.documents import Layout, Paragraph

_MAX_PROPERTY_CHARACTERS = 255
_GREY = RGBColor(0x59, 0x59, 0x59)


def to_docx(layout: Layout) -> bytes:
    document = docx.Document()
    document.styles["Normal"].font.name = "Calibri"
    properties = document.core_properties
    properties.title, properties.author, properties.comments = layout.title[:_MAX_PROPERTY_CHARACTERS], "", ""
    properties.created = properties.modified = datetime.datetime.combine(layout.date, datetime.time())

    document.add_heading(layout.title, level=0)
    document.add_paragraph(layout.summary)
    if layout.participants:
        table = document.add_table(0, len(layout.participants[0]), style="Light List Accent 1")
        for row in layout.participants:
            for cell, text in zip(table.add_row().cells, row, strict=True):
                cell.text = text
    document.add_heading("Transcript")
    for paragraph in layout.paragraphs:
        _add_paragraph(document, paragraph)
    document.save(archive := BytesIO())
    return _without_times(archive)


def _add_paragraph(document: Document, paragraph: Paragraph) -> None:
    added = document.add_paragraph()
    added.add_run(f"[{paragraph.time}] ").font.color.rgb = _GREY
    if paragraph.speaker:
        added.add_run(f"{paragraph.speaker}: ").bold = True
    speech = added.add_run(paragraph.text)
    # python-docx has no interface for a paragraph's direction, or for the language that spelling is checked in.
    if paragraph.is_right_to_left:
        speech.font.rtl = True
        added._p.get_or_add_pPr().append(OxmlElement("w:bidi"))
    if paragraph.language:
        languages = {qn(f"w:{script}"): paragraph.language for script in ("val", "eastAsia", "bidi")}
        speech._r.get_or_add_rPr().append(OxmlElement("w:lang", languages))


def _without_times(archive: BytesIO) -> bytes:
    """Return a ZIP file that does not say when it was made, so that a batch can tell that it is up to date."""
    copy = BytesIO()
    with ZipFile(archive) as source, ZipFile(copy, "w") as target:
        for name in source.namelist():
            target.writestr(ZipInfo(name), source.read(name), ZIP_DEFLATED)
    return copy.getvalue()
