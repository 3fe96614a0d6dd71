// A draft on the page. It is one editable element with one text node for each paragraph. Times and names are drawn by
// the style sheet and marks are highlights, so that selecting, typing and input methods work as in any text field.

import { arrange, assign, clock, element, ui } from "./dom.js";
import { isUnsure, lettersOf, placesOf, speakerOf, textOf } from "./paragraphs.js";

const SPEAKER_COLOURS = 6;
const MARKS = ["tentative", "unsure", "playing", "found", "chosen"]; // each is drawn over those before it
const MARGIN_PIXELS = 80; // kept free around a place that is scrolled to

export const colourOf = (position) => `speaker-${position % SPEAKER_COLOURS}`;

/** Sends "update" after it has drawn a change. */
export class TranscriptView extends EventTarget {
  draft = null;
  rows = []; // { node, field, paragraph, unsure }
  #marked = new Map(); // places, by the name of their mark
  #distant = new WeakSet(); // the nodes that are over a screen away
  #observer = new IntersectionObserver((entries) => this.#onScroll(entries), { rootMargin: "100%" });
  #watching = new AbortController();

  constructor() {
    super();
    MARKS.forEach((name, priority) => CSS.highlights.set(name, Object.assign(new Highlight(), { priority })));
  }

  show(draft) {
    this.#watching.abort();
    this.#watching = new AbortController();
    this.#observer.disconnect();
    Object.assign(this, { draft, rows: [] });
    Object.assign(ui.transcript, { contentEditable: Boolean(draft.head), ariaReadOnly: !draft.head });
    draft.addEventListener("change", () => this.#update(), { signal: this.#watching.signal });
    this.#update();
  }

  #update() {
    const { draft } = this;
    const followsLiveText = draft.paragraphs.at(-1)?.tentative >= 0 && hiddenPixels() < 2 * MARGIN_PIXELS;
    const unused = new Map(this.rows.map((row) => [row.paragraph.key, row]));
    const people = [...draft.people.keys()];
    let previousName = null;
    this.rows = draft.paragraphs.map((paragraph) => {
      const row = unused.get(paragraph.key) ?? this.#newRow();
      unused.delete(paragraph.key);
      if (row.paragraph !== paragraph) draw(row, paragraph);
      const name = draft.nameOf(speakerOf(paragraph)) ?? "";
      assign(row.node.dataset, { speaker: name === previousName ? "" : name });
      assign(row.node, { className: `passage ${colourOf(people.indexOf(name))}` });
      previousName = name;
      return row;
    });
    unused.forEach(({ node }) => this.#observer.unobserve(node));
    arrange(
      ui.transcript,
      this.rows.map(({ node }) => node),
    );
    if (followsLiveText && this.rows.length && hiddenPixels() > 0) scrollBy(0, hiddenPixels());
    this.#marked.clear(); // their places may have moved, so the listeners mark them again
    this.#drawMarks();
    this.dispatchEvent(new Event("update"));
  }

  #newRow() {
    const node = element("div", {});
    this.#observer.observe(node);
    return { node, field: element("p", { dir: "auto" }) };
  }

  /** Undoes whatever the browser has done to the page that the draft does not have. */
  restore() {
    for (const row of this.rows) draw(row, row.paragraph);
    this.#update();
  }

  /** Whether the browser has left each paragraph its own element. */
  get isIntact() {
    const { childNodes } = ui.transcript;
    const isInPlace = ({ node, field }, index) => childNodes[index] === node && node.lastChild === field;
    return childNodes.length === this.rows.length && this.rows.every(isInPlace);
  }

  get unsure() {
    return this.rows.flatMap((_, index) => this.unsureIn(index));
  }

  unsureIn(index) {
    return this.rows[index]?.unsure.map((word) => ({ index, ...word })) ?? [];
  }

  mark(name, places) {
    this.#marked.set(name, places);
    this.#drawMarks([name]);
  }

  #onScroll(entries) {
    for (const { target, isIntersecting } of entries) this.#distant[isIntersecting ? "delete" : "add"](target);
    this.#drawMarks();
  }

  /** Only those near the screen, since the browser goes through every highlight at each key. */
  #drawMarks(names = MARKS) {
    const isNear = ({ node }) => !this.#distant.has(node);
    const own = { unsure: (row) => row.unsure, tentative: tentativeIn };
    for (const name of names) {
      const ranges = own[name]
        ? this.rows.filter(isNear).flatMap((row) => own[name](row).map((stretch) => rangeIn(row, stretch)))
        : (this.#marked.get(name) ?? [])
            .filter(({ index }) => isNear(this.rows[index]))
            .map((place) => rangeIn(this.rows[place.index], place));
      const highlight = CSS.highlights.get(name);
      highlight.clear();
      for (const range of ranges) highlight.add(range);
    }
  }

  /** The place that is selected, or null if the selection is elsewhere. */
  get selected() {
    const selection = getSelection();
    return !ui.transcript.hidden && selection.rangeCount ? this.placeOf(selection.getRangeAt(0)) : null;
  }

  placeOf({ startContainer, startOffset, endContainer, endOffset }) {
    const [start, end] = [this.#pointAt(startContainer, startOffset), this.#pointAt(endContainer, endOffset)];
    if (!start || !end) return null;
    // A triple click selects up to the start of the next paragraph, which is not meant to be joined.
    if (end.index > start.index && !end.offset) end.offset = this.rows[--end.index].field.textContent.length;
    return { index: start.index, from: start.offset, last: end.index, to: end.offset };
  }

  #pointAt(node, offset) {
    if (node === ui.transcript && this.rows.length) {
      const index = Math.min(offset, this.rows.length - 1);
      return { index, offset: index < offset ? this.rows[index].field.textContent.length : 0 };
    }
    const index = this.rows.findIndex((row) => row.node.contains(node));
    if (index < 0) return null;
    const before = new Range();
    before.setStart(this.rows[index].node, 0);
    before.setEnd(node, offset);
    return { index, offset: before.toString().length };
  }

  #boundary(index, offset) {
    const text = this.rows[index].field.firstChild;
    return [text, Math.min(offset, text.length)];
  }

  select(place) {
    const { index, from, to, last = index } = place;
    ui.transcript.focus({ preventScroll: true });
    getSelection().setBaseAndExtent(...this.#boundary(index, from), ...this.#boundary(last, to));
    this.reveal(place);
  }

  /** The piece at the start of a place. After a word's last letter, that is still the word. */
  pieceAt({ index, from, to }) {
    const places = [...placesOf(this.draft.paragraphs[index])];
    return (places.find((place) => place.piece.text && from + (from < to) <= place.to) ?? places[0]).piece;
  }

  #boxOf({ index, from }) {
    const range = new Range();
    range.setStart(...this.#boundary(index, from));
    range.setEnd(...this.#boundary(index, from + 1));
    return range.getClientRects()[0] ?? this.rows[index].field.getBoundingClientRect();
  }

  isInView(place) {
    const { top, bottom } = this.#boxOf(place);
    return top >= ui.controls.getBoundingClientRect().bottom && bottom <= innerHeight - ui.dock.offsetHeight;
  }

  reveal(place) {
    if (ui.transcript.hidden || this.isInView(place)) return;
    scrollBy(0, this.#boxOf(place).top - ui.controls.offsetHeight - MARGIN_PIXELS);
  }
}

/** How far the end of the text is below the screen. */
const hiddenPixels = () => ui.transcript.getBoundingClientRect().bottom + ui.dock.offsetHeight + 24 - innerHeight;

/** Leaves a text node that is already right as it is, and with it the caret. */
function draw(row, paragraph) {
  const { node, field } = row;
  const text = textOf(paragraph);
  if (!text)
    field.replaceChildren(new Text(), element("br", {})); // which gives the caret a line
  else if (field.childNodes.length !== 1 || field.firstChild.data !== text) field.replaceChildren(text);
  arrange(node, [field]);
  assign(node.dataset, { time: clock(paragraph.segments[0].start) });
  const unsure = [...placesOf(paragraph)].filter(({ piece }) => isUnsure(piece));
  row.unsure = unsure.map((found) => ({ piece: found.piece, ...lettersOf(found) }));
  row.paragraph = paragraph;
}

function tentativeIn({ paragraph: { tentative }, field }) {
  const { length } = field.firstChild;
  return tentative ? [{ from: Math.max(0, length - tentative), to: length }] : [];
}

function rangeIn({ field: { firstChild: text } }, { from, to }) {
  return new StaticRange({ startContainer: text, startOffset: from, endContainer: text, endOffset: to });
}
