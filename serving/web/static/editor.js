// The editor's tools and keys: undo, unsure words, and the ways into its other parts.

import { CueList } from "./cue-list.js";
import { assign, counted, ui } from "./dom.js";
import { caretAt } from "./draft.js";
import { Finder, isBefore } from "./find.js";
import { Listening } from "./listening.js";
import { Speakers } from "./speakers.js";
import { TranscriptView } from "./transcript.js";
import { Typing } from "./typing.js";

const LEAD_SECONDS = 1; // heard before an unsure word

export class Editor {
  #view = new TranscriptView();
  #listening = new Listening(this.#view);
  #finder = new Finder(this.#view);
  #speakers = new Speakers(this.#view);
  #cues = new CueList(this.#view, this.#listening);
  #lastCaret = null; // a click on a button may take the selection away

  constructor() {
    new Typing(this.#view);
    this.#view.addEventListener("update", () => this.#refresh());
    document.addEventListener("selectionchange", () => (ui.accept.ariaDisabled = !this.#unsureAtCaret));
    document.addEventListener("keydown", (event) => this.#onKey(event));
    ui.transcript.addEventListener("click", ({ target }) => this.#onClick(target));
    ui.transcript.addEventListener("beforeinput", ({ inputType }) => {
      if (inputType === "historyUndo") this.#undo(); // from the browser's menu
      if (inputType === "historyRedo") this.#redo();
    });
    const buttons = {
      undo: () => this.#undo(),
      redo: () => this.#redo(),
      "next-unsure": () => this.#stepUnsure(1),
      "previous-unsure": () => this.#stepUnsure(-1),
      accept: () => this.#accept(),
      split: () => this.#view.select(this.#draft.split(this.#caret)),
      give: () => this.#speakers.ask(this.#caret),
      "show-cues": () => this.#cues.toggle(this.#caret),
    };
    for (const [id, act] of Object.entries(buttons)) ui[id].addEventListener("click", act);
  }

  show(draft) {
    if (draft === this.#draft) return;
    this.#lastCaret = null;
    this.#cues.close();
    this.#view.show(draft);
  }

  get #draft() {
    return this.#view.draft;
  }

  get #isEditing() {
    return Boolean(this.#draft?.head && this.#draft.paragraphs.length);
  }

  get #caret() {
    const caret = (this.#lastCaret = this.#view.selected ?? this.#lastCaret);
    return caret && this.#view.rows[caret.last ?? caret.index] ? caret : caretAt(0, 0);
  }

  /** Buttons are only marked as disabled, so that they keep the keyboard's focus. */
  #refresh() {
    const { length } = this.#view.unsure;
    for (const id of ["tools", "legend", "show-cues"]) assign(ui[id], { hidden: !this.#isEditing });
    const textContent = length ? counted(length, "unsure word") : "No unsure words";
    assign(ui["unsure-count"], { textContent, className: length ? "unsure" : "" });
    assign(ui["next-unsure"].dataset, { count: String(length) });
    const { canUndo: undo, canRedo: redo } = this.#draft;
    const isUsable = { undo, redo, "next-unsure": length, "previous-unsure": length, accept: this.#unsureAtCaret };
    for (const [id, can] of Object.entries(isUsable)) assign(ui[id], { ariaDisabled: String(!can) });
  }

  #undo() {
    this.#goBackTo(this.#draft.undo());
  }

  #redo() {
    this.#goBackTo(this.#draft.redo());
  }

  #goBackTo(place) {
    if (place && document.activeElement === ui.transcript) this.#view.select(place);
    else if (place) this.#view.reveal(place);
  }

  // Keys and clicks

  #onKey(event) {
    const { target } = event;
    const isElsewhere = target.closest("#key-form, #source") && target.matches("input, select");
    if (event.defaultPrevented || event.isComposing || isElsewhere || document.querySelector(":popover-open")) return;
    const isInText = target === ui.transcript && this.#view.rows.length > 0;
    const listening = {
      Escape: target.matches("input") ? () => target.blur() : () => this.#listening.toggle(),
      Enter: isInText && (() => this.#listening.playFrom(this.#view.pieceAt(this.#caret).start)),
    };
    const editing = {
      "Ctrl+z": () => this.#undo(),
      "Ctrl+Shift+z": () => this.#redo(),
      "Ctrl+y": () => this.#redo(),
    };
    const inText = {
      "Alt+ArrowDown": () => this.#stepUnsure(1),
      "Alt+ArrowUp": () => this.#stepUnsure(-1),
      "Ctrl+Enter": isInText && (() => this.#accept()),
      "Ctrl+f": () => this.#finder.open(),
    };
    run(event, { ...listening, ...(this.#isEditing && { ...editing, ...(!ui.transcript.hidden && inText) }) });
  }

  #onClick(target) {
    const place = this.#view.selected;
    const index = this.#view.rows.findIndex(({ node }) => node === target); // beside the text: its time or its name
    if (!getSelection().isCollapsed && place) return;
    if (index >= 0 && this.#isEditing) this.#speakers.ask(caretAt(index, 0));
    else if (target.matches("p") && place) this.#listening.sample(this.#view.pieceAt(place));
  }

  // Unsure words

  get #unsureAtCaret() {
    const caret = this.#caret;
    return this.#view.unsureIn(caret.index).find(({ from, to }) => from <= caret.from && caret.to <= to);
  }

  /** Selects the next or the previous one, so that typing replaces it, and plays it. */
  #stepUnsure(direction) {
    const { unsure } = this.#view;
    const caret = this.#caret;
    const end = { index: caret.last ?? caret.index, from: caret.to };
    const next = unsure.find((word) => !isBefore(word, end)) ?? unsure[0];
    const previous = unsure.findLast((word) => isBefore(word, caret)) ?? unsure.at(-1);
    const word = direction > 0 ? next : previous;
    if (!word) return;
    this.#view.select(word);
    this.#listening.sample(word.piece, LEAD_SECONDS);
  }

  /** After a correction there is nothing left to accept, and it only goes on. */
  #accept() {
    const word = this.#unsureAtCaret;
    if (word) this.#draft.confirm({ index: word.index, from: word.from, to: word.to }, word.piece);
    this.#stepUnsure(1);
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
