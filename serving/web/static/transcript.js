// A draft on the page. Each paragraph is one text node, and marks are highlights laid over it,
// so that typing, input methods and spelling checkers work as in any text field.

import { clock, element, passage, ui } from "./dom.js";
import { isUnsure, lettersOf, placesOf, textOf } from "./paragraphs.js";

const SPEAKER_COLOURS = 6;
const MARKS = ["unsure", "playing", "found", "chosen"]; // each is drawn over those before it
const MARGIN_PIXELS = 80; // kept free around a place that is scrolled to

export const colourOf = (draft, speaker) => `speaker-${draft.speakers.indexOf(speaker) % SPEAKER_COLOURS}`;

export class TranscriptView extends EventTarget {
  draft = null;
  rows = []; // { node, field, label, paragraph, unsure }
  #watching = new AbortController();

  constructor() {
    super();
    MARKS.forEach((name, priority) => CSS.highlights.set(name, Object.assign(new Highlight(), { priority })));
    // The transcript is one stop for Tab, and the arrows move within it.
    ui.transcript.addEventListener("focusin", ({ target }) => {
      for (const { field } of this.rows) if (field.tabIndex === 0) field.tabIndex = -1;
      target.tabIndex = 0;
    });
  }

  show(draft) {
    this.#watching.abort();
    this.#watching = new AbortController();
    ui.transcript.replaceChildren();
    for (const name of MARKS) CSS.highlights.get(name).clear();
    Object.assign(this, { draft, rows: [] });
    draft.addEventListener("change", () => this.#update(), { signal: this.#watching.signal });
    this.#update();
  }

  #update() {
    const { draft } = this;
    const colours = new Map(draft.speakers.map((speaker) => [speaker, colourOf(draft, speaker)]));
    let previousName = null;
    for (const [index, paragraph] of draft.paragraphs.entries()) {
      const { speaker, start } = paragraph.segments[0];
      const row = (this.rows[index] ??= this.#addRow(index, start, colours.get(speaker)));
      if (row.paragraph !== paragraph) this.redraw(index);
      const name = draft.nameOf(speaker) ?? "";
      const label = name === previousName ? "" : name;
      if (row.label.textContent !== label) row.label.textContent = label;
      previousName = name;
    }
    this.dispatchEvent(new Event("update"));
  }

  #addRow(index, start, colour = "") {
    const label = element("b", { className: `speaker ${colour}`, dir: "auto" });
    const field = element("p", { dir: "auto", tabIndex: index ? -1 : 0, spellcheck: false });
    if (this.draft.head)
      Object.assign(field, { contentEditable: "plaintext-only", role: "textbox", ariaLabel: `From ${clock(start)}` });
    field.dataset.index = label.dataset.index = index;
    const node = passage(start, label, field);
    ui.transcript.append(node);
    return { node, field, label, unsure: [] };
  }

  /** Leaves a text node that is already right as it is, and with it the caret. */
  redraw(index) {
    const row = this.rows[index];
    row.paragraph = this.draft.paragraphs[index];
    const text = textOf(row.paragraph);
    if (row.field.childNodes.length !== 1 || row.field.firstChild.data !== text)
      row.field.replaceChildren(new Text(text));
    const highlight = CSS.highlights.get("unsure");
    row.unsure.forEach(({ range }) => highlight.delete(range));
    row.unsure = [...placesOf(row.paragraph)]
      .filter(({ piece }) => isUnsure(piece))
      .map((found) => {
        const place = { index, ...lettersOf(found) };
        return { ...place, piece: found.piece, range: this.#staticRange(place) };
      });
    row.unsure.forEach(({ range }) => highlight.add(range));
  }

  get unsure() {
    return this.rows.flatMap((row) => row.unsure);
  }

  mark(name, places) {
    const highlight = CSS.highlights.get(name);
    highlight.clear();
    for (const place of places) highlight.add(this.#staticRange(place));
  }

  #staticRange({ index, from, to }) {
    const text = this.rows[index].field.firstChild;
    return new StaticRange({ startContainer: text, startOffset: from, endContainer: text, endOffset: to });
  }

  /** The place that is selected, or null if the selection is elsewhere. */
  get selected() {
    const selection = getSelection();
    if (!selection.rangeCount) return null;
    const { startContainer, startOffset, endContainer, endOffset } = selection.getRangeAt(0);
    const field = (startContainer.closest ? startContainer : startContainer.parentElement).closest("p[data-index]");
    if (!field?.contains(endContainer)) return null;
    const offsetOf = (node, offset) => {
      const before = new Range();
      before.setStart(field, 0);
      before.setEnd(node, offset);
      return before.toString().length;
    };
    return {
      index: Number(field.dataset.index),
      from: offsetOf(startContainer, startOffset),
      to: offsetOf(endContainer, endOffset),
    };
  }

  select({ index, from, to }) {
    const { field } = this.rows[index];
    const text = field.firstChild;
    field.focus({ preventScroll: true });
    getSelection().setBaseAndExtent(text, Math.min(from, text.length), text, Math.min(to, text.length));
    this.reveal({ index, from, to });
  }

  /** The piece at the start of a place. After a word's last letter, that is still the word. */
  pieceAt({ index, from, to }) {
    const places = [...placesOf(this.draft.paragraphs[index])];
    return (places.find((place) => place.piece.text && from + (from < to) <= place.to) ?? places[0]).piece;
  }

  boxOf({ index, from, to }) {
    const { field } = this.rows[index];
    const range = new Range();
    range.setStart(field.firstChild, Math.min(from, field.firstChild.length));
    range.setEnd(field.firstChild, Math.min(to, field.firstChild.length));
    return range.getClientRects()[0] ?? field.getBoundingClientRect();
  }

  isInView(place) {
    const { top, bottom } = this.boxOf(place);
    return top >= ui.controls.getBoundingClientRect().bottom && bottom <= innerHeight - ui.legend.offsetHeight;
  }

  reveal(place) {
    if (!this.isInView(place)) scrollBy(0, this.boxOf(place).top - ui.controls.offsetHeight - MARGIN_PIXELS);
  }
}
