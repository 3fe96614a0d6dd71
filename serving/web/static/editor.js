// Correcting the draft on the page: typing, the keys, unsure words, undo and speakers' names.

import { counted, element, ui } from "./dom.js";
import { Finder, isBefore } from "./find.js";
import { Listening } from "./listening.js";
import { oneLine, textOf } from "./paragraphs.js";
import { TranscriptView, colourOf } from "./transcript.js";

const LEAD_SECONDS = 1; // heard before an unsure word
const MAX_NAME_CHARACTERS = 40;

export class Editor {
  #view = new TranscriptView();
  #listening = new Listening(this.#view);
  #finder = new Finder(this.#view);
  #caret = null; // where it last was, since a click on a button may move it

  constructor() {
    const { transcript } = ui;
    this.#view.addEventListener("update", () => this.#refresh());
    document.addEventListener("selectionchange", () => {
      this.#caret = this.#view.selected ?? this.#caret;
      ui.accept.ariaDisabled = !this.#unsureAtCaret;
    });
    document.addEventListener("keydown", (event) => this.#onShortcut(event));
    transcript.addEventListener("keydown", (event) => this.#onKeyInText(event));
    transcript.addEventListener("beforeinput", (event) => this.#beforeInput(event));
    transcript.addEventListener("input", ({ target, isComposing }) => isComposing || this.#takeTyping(target));
    transcript.addEventListener("compositionend", ({ target }) => this.#takeTyping(target));
    transcript.addEventListener("click", ({ target }) => this.#onClick(target));
    ui.undo.addEventListener("click", () => this.#undo());
    ui.redo.addEventListener("click", () => this.#redo());
    ui["next-unsure"].addEventListener("click", () => this.#stepUnsure(1));
    ui["previous-unsure"].addEventListener("click", () => this.#stepUnsure(-1));
    ui.accept.addEventListener("click", () => this.#accept());
  }

  show(draft) {
    this.#caret = null;
    ui.names.replaceChildren(...(draft.head ? draft.speakers : []).map((speaker) => this.#nameField(draft, speaker)));
    this.#view.show(draft);
  }

  get #draft() {
    return this.#view.draft;
  }

  get #isEditing() {
    return Boolean(this.#draft?.head && this.#draft.paragraphs.length);
  }

  /** Buttons are only marked as disabled, so that they keep the keyboard's focus. */
  #refresh() {
    const draft = this.#draft;
    const { length } = this.#view.unsure;
    ui.tools.hidden = ui.legend.hidden = !this.#isEditing;
    ui.speakers.hidden = !ui.names.children.length;
    ui.undo.ariaDisabled = !draft.canUndo;
    ui.redo.ariaDisabled = !draft.canRedo;
    ui["unsure-count"].textContent = length ? counted(length, "unsure word") : "No unsure words";
    ui["unsure-count"].classList.toggle("unsure", length > 0);
    ui["next-unsure"].ariaDisabled = ui["previous-unsure"].ariaDisabled = !length;
    ui.accept.ariaDisabled = !this.#unsureAtCaret;
    for (const field of ui.names.children) field.value = draft.nameOf(field.dataset.speaker);
  }

  // Typing

  /** The browser's own history knows nothing of the draft, and its line breaks would cut a paragraph's text node. */
  #beforeInput(event) {
    const text = event.data ?? event.dataTransfer?.getData("text/plain") ?? "";
    const place = this.#view.selected;
    if (event.inputType === "historyUndo") this.#undo();
    else if (event.inputType === "historyRedo") this.#redo();
    else if (place && event.cancelable && text !== oneLine(text)) this.#insert(place, oneLine(text));
    else if (!["insertParagraph", "insertLineBreak"].includes(event.inputType)) return;
    event.preventDefault();
  }

  #insert(place, text) {
    this.#draft.replace([place], text);
    this.#view.select({ index: place.index, from: place.from + text.length, to: place.from + text.length });
  }

  /** Carries what the browser did to a paragraph over to the draft. */
  #takeTyping(field) {
    const index = Number(field.dataset.index);
    const old = textOf(this.#draft.paragraphs[index]);
    const typed = field.textContent === "\n" ? "" : oneLine(field.textContent); // an emptied field holds a line end
    const caret = Math.min(this.#view.selected?.to ?? typed.length, typed.length);
    const textNode = field.firstChild;
    const change = difference(old, typed, caret);
    if (typed === old) this.#view.redraw(index);
    else this.#draft.type({ index, ...change }, change.text);
    if (field.firstChild !== textNode && field === document.activeElement)
      this.#view.select({ index, from: caret, to: caret });
  }

  #undo() {
    this.#goBackTo(this.#draft.undo());
  }

  #redo() {
    this.#goBackTo(this.#draft.redo());
  }

  #goBackTo(place) {
    if (place && ui.transcript.contains(document.activeElement)) this.#view.select(place);
    else if (place) this.#view.reveal(place);
  }

  // Keys and clicks

  #onShortcut(event) {
    if (!this.#isEditing || event.defaultPrevented || event.isComposing) return;
    const commands = {
      Escape: () => this.#listening.toggle(),
      "Alt+ArrowDown": () => this.#stepUnsure(1),
      "Alt+ArrowUp": () => this.#stepUnsure(-1),
      "Ctrl+f": () => this.#finder.open(),
    };
    const inText = { "Ctrl+z": () => this.#undo(), "Ctrl+Shift+z": () => this.#redo(), "Ctrl+y": () => this.#redo() };
    if (event.target.matches("select")) return;
    run(event, event.target.matches("input") ? commands : { ...commands, ...inText });
  }

  #onKeyInText(event) {
    const place = this.#view.selected;
    if (!place || event.isComposing) return;
    const { index, from, to } = place;
    const { rows } = this.#view;
    const { length } = textOf(this.#draft.paragraphs[index]);
    const goTo = (index, offset) => rows[index] && (() => this.#view.select({ index, from: offset, to: offset }));
    const [back, forward] = [goTo(index - 1, Infinity), goTo(index + 1, 0)];
    const topOf = (offset) => Math.round(this.#view.boxOf({ index, from: offset, to: offset }).top);
    const isRightToLeft = rows[index].field.matches(":dir(rtl)");
    run(event, {
      Enter: () => this.#listening.playFrom(this.#view.pieceAt(place).start),
      "Ctrl+Enter": () => this.#accept(),
      "Ctrl+Home": goTo(0, 0),
      "Ctrl+End": goTo(rows.length - 1, Infinity),
      ArrowUp: topOf(from) === topOf(0) && back,
      ArrowDown: topOf(to) === topOf(length) && forward,
      [isRightToLeft ? "ArrowRight" : "ArrowLeft"]: to === 0 && back,
      [isRightToLeft ? "ArrowLeft" : "ArrowRight"]: from === length && forward,
    });
  }

  #onClick(target) {
    const place = this.#view.selected;
    if (target.matches(".speaker")) {
      const { speaker } = this.#draft.paragraphs[target.dataset.index].segments[0];
      const field = ui.names.children[this.#draft.speakers.indexOf(speaker)];
      field?.focus();
      field?.select();
    } else if (target.matches("p") && place && place.from === place.to) {
      this.#listening.sample(this.#view.pieceAt(place));
    }
  }

  // Unsure words

  get #unsureAtCaret() {
    const caret = this.#caret;
    return caret && this.#view.rows[caret.index]?.unsure.find(({ from, to }) => from <= caret.from && caret.to <= to);
  }

  /** Selects the next or the previous one, so that typing replaces it, and plays it. */
  #stepUnsure(direction) {
    const { unsure } = this.#view;
    const caret = (this.#caret = this.#view.selected ?? this.#caret) ?? { index: 0, from: 0, to: 0 };
    const next = unsure.find((word) => !isBefore(word, { index: caret.index, from: caret.to })) ?? unsure[0];
    const previous = unsure.findLast((word) => isBefore(word, caret)) ?? unsure.at(-1);
    const word = direction > 0 ? next : previous;
    if (!word) return;
    this.#view.select((this.#caret = word));
    this.#listening.sample(word.piece, LEAD_SECONDS);
  }

  #accept() {
    this.#caret = this.#view.selected ?? this.#caret;
    const word = this.#unsureAtCaret;
    if (!word) return;
    this.#draft.confirm({ index: word.index, from: word.from, to: word.to }, word.piece);
    this.#stepUnsure(1);
  }

  // Speakers

  #nameField(draft, speaker) {
    const properties = { className: colourOf(draft, speaker), maxLength: MAX_NAME_CHARACTERS, autocomplete: "off" };
    const field = element("input", {
      ...properties,
      ariaLabel: `Name of speaker ${speaker}`,
      placeholder: speaker,
      dir: "auto",
    });
    field.dataset.speaker = speaker;
    field.addEventListener("change", () => draft.rename(speaker, field.value.trim() || speaker));
    return field;
  }
}

/** Runs the command that a key stands for, if there is one. On a Mac, Command counts as Ctrl. */
function run(event, commands) {
  const modifiers = { Ctrl: event.ctrlKey || event.metaKey, Alt: event.altKey, Shift: event.shiftKey };
  const isOtherAlphabet = /^[^\0-\x7f]$/.test(event.key) && event.code.startsWith("Key");
  const key = isOtherAlphabet ? event.code.slice("Key".length) : (event.key ?? "");
  const parts = [
    ...Object.keys(modifiers).filter((name) => modifiers[name]),
    key.length === 1 ? key.toLowerCase() : key,
  ];
  const command = commands[parts.join("+")];
  if (!command) return;
  event.preventDefault();
  command();
}

/** Returns the stretch of `old` that was replaced, and with what. New text ends at the caret, which settles repeats. */
function difference(old, typed, caret) {
  let [from, tail] = [0, 0];
  while (tail < Math.min(old.length, typed.length - caret) && old.at(-1 - tail) === typed.at(-1 - tail)) tail++;
  while (from < Math.min(old.length, typed.length) - tail && old[from] === typed[from]) from++;
  return { from, to: old.length - tail, text: typed.slice(from, typed.length - tail) };
}
