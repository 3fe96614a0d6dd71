// Find and replace. What is looked for is plain text, never a pattern.

import { assign, counted, ui } from "./dom.js";
import { LETTER, asPattern, textOf } from "./paragraphs.js";

export const isBefore = (one, other) => (one.index - other.index || one.from - other.from) < 0;

export class Finder {
  #view;
  #matches = [];
  #anchor = { index: 0, from: 0 }; // the chosen match is the first from here on

  constructor(view) {
    this.#view = view;
    view.addEventListener("update", () => this.#search());
    ui.finder.addEventListener("input", ({ target }) => target === ui.replacement || this.#go(this.#anchor));
    ui.finder.addEventListener("keydown", (event) => this.#onKey(event));
    ui.find.addEventListener("click", () => (ui.finder.hidden ? this.open() : this.close()));
    ui["close-finder"].addEventListener("click", () => this.close());
    ui["show-cues"].addEventListener("click", () => this.#setOpen(false));
    ui["next-match"].addEventListener("click", () => this.#step(1));
    ui["previous-match"].addEventListener("click", () => this.#step(-1));
    ui["replace-one"].addEventListener("click", () => this.#replaceOne());
    ui["replace-all"].addEventListener("click", () => this.#replaceAll());
  }

  open() {
    const place = this.#view.selected;
    if (place?.index === place?.last && place?.from < place?.to) ui.query.value = getSelection().toString();
    this.#setOpen(true);
    ui.query.focus();
    ui.query.select();
    this.#go(place ?? this.#anchor);
  }

  close() {
    const chosen = this.#chosen;
    this.#setOpen(false);
    this.#search();
    if (chosen) this.#view.select(chosen);
    else ui.find.focus();
  }

  #setOpen(isOpen) {
    ui.finder.hidden = !isOpen;
    ui.find.ariaExpanded = isOpen;
  }

  #onKey(event) {
    if (event.isComposing) return;
    if (event.key === "Escape") this.close();
    else if (event.key !== "Enter") return;
    else if (event.target === ui.query) this.#step(event.shiftKey ? -1 : 1);
    else if (event.target !== ui.replacement) return;
    else if (event.ctrlKey || event.metaKey) this.#replaceAll();
    else this.#replaceOne();
    event.preventDefault();
  }

  get #chosen() {
    return this.#matches.find((match) => !isBefore(match, this.#anchor)) ?? this.#matches[0];
  }

  #search() {
    if (!this.#view.draft.head) this.#setOpen(false);
    const query = ui.finder.hidden ? "" : ui.query.value;
    const literal = asPattern(query).replace(/['’]/g, "['’]");
    const source = ui["whole-words"].checked ? `(?<!${LETTER})${literal}(?!${LETTER})` : literal;
    const pattern = new RegExp(source, ui["match-case"].checked ? "gv" : "giv");
    this.#matches = (query ? this.#view.draft.paragraphs : []).flatMap((paragraph, index) =>
      [...textOf(paragraph).matchAll(pattern)].map((match) => ({
        index,
        from: match.index,
        to: match.index + match[0].length,
      })),
    );
    const position = this.#matches.indexOf(this.#chosen);
    this.#view.mark("found", this.#matches);
    this.#view.mark("chosen", position < 0 ? [] : [this.#chosen]);
    const textContent = position >= 0 ? `${position + 1} of ${this.#matches.length}` : query ? "Not found" : "";
    assign(ui.matches, { textContent });
  }

  #go(anchor) {
    this.#anchor = anchor;
    this.#search();
    if (this.#chosen) this.#view.reveal(this.#chosen);
  }

  #step(direction) {
    if (this.#chosen)
      this.#go(this.#matches.at((this.#matches.indexOf(this.#chosen) + direction) % this.#matches.length));
  }

  #replaceOne() {
    const chosen = this.#chosen;
    if (!chosen) return;
    if (!this.#isReplaced(chosen)) this.#view.draft.replace([chosen], ui.replacement.value);
    this.#go({ index: chosen.index, from: chosen.from + ui.replacement.value.length });
  }

  #replaceAll() {
    const matches = this.#matches.filter((match) => !this.#isReplaced(match));
    if (!matches.length) return;
    this.#view.draft.replace(matches, ui.replacement.value);
    ui.matches.textContent = counted(matches.length, "change");
  }

  /** Whether a match is part of the replacement already, as Patricia is in Patricia Ann. */
  #isReplaced({ index, from, to }) {
    const [text, replacement] = [textOf(this.#view.draft.paragraphs[index]), ui.replacement.value];
    const position = replacement.indexOf(text.slice(from, to));
    return position >= 0 && position <= from && text.startsWith(replacement, from - position);
  }
}
