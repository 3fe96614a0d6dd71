// Carrying what is typed over to the draft. The browser makes plain changes within a paragraph, as input methods need.
// Everything else is made in the draft instead, and drawn from there.

import { ui } from "./dom.js";
import { caretAt } from "./draft.js";
import { oneLine, textOf } from "./paragraphs.js";

const PLAIN_INPUT = /^(insertText|insertReplacementText|delete)/;

export class Typing {
  #view;

  constructor(view) {
    this.#view = view;
    const on = (type, handle) => ui.transcript.addEventListener(type, handle);
    on("beforeinput", (event) => event.cancelable && !event.isComposing && this.#beforeInput(event));
    on("input", ({ isComposing }) => isComposing || this.#takeTyping());
    on("compositionstart", () => view.selected?.last > view.selected?.index && this.#replace(view.selected, ""));
    on("compositionend", () => this.#takeTyping());
  }

  #beforeInput(event) {
    const { draft, selected } = this.#view;
    const { inputType } = event;
    if (!selected) return event.preventDefault();
    const { index, from, to } = selected;
    const { length } = textOf(draft.paragraphs[index]);
    const text = event.data ?? event.dataTransfer?.getData("text/plain") ?? "";
    const { isCollapsed: isCaret, anchorNode, focusNode } = getSelection();
    const target = (isCaret && this.#view.placeOf(event.getTargetRanges()[0] ?? {})) || selected;
    const isWithin = anchorNode === focusNode && target.index === target.last && target.to - target.from < length;

    if (/^insert(Paragraph|LineBreak)/.test(inputType)) this.#goTo(draft.split(selected));
    else if (isCaret && from === 0 && /^delete.*Backward/.test(inputType)) this.#goTo(draft.join(index));
    else if (isCaret && to === length && /^delete.*Forward/.test(inputType)) this.#goTo(draft.join(index + 1));
    else if (isWithin && PLAIN_INPUT.test(inputType) && text === oneLine(text)) return;
    else if (inputType.startsWith("delete") || (inputType.startsWith("insert") && text)) this.#replace(target, text);
    event.preventDefault();
  }

  #replace(place, text) {
    this.#goTo(this.#view.draft.type(place, oneLine(text)));
  }

  #goTo(caret) {
    if (caret) this.#view.select(caret);
  }

  #takeTyping() {
    const view = this.#view;
    const { selected } = view;
    if (!selected || !view.isIntact) return view.restore();
    const { index } = selected;
    const { field, paragraph } = view.rows[index];
    const [old, typed, textNode] = [textOf(paragraph), oneLine(field.textContent), field.firstChild];
    const { text, ...stretch } = difference(old, typed, selected.to);
    if (typed === old) view.restore();
    else view.draft.type({ index, ...stretch }, text);
    if (field.firstChild !== textNode) view.select(caretAt(index, selected.to));
  }
}

/** Returns the stretch of `old` that was replaced, and with what. New text ends at the caret, which settles repeats. */
export function difference(old, typed, caret) {
  let [from, tail] = [0, 0];
  while (tail < Math.min(old.length, typed.length - caret) && old.at(-1 - tail) === typed.at(-1 - tail)) tail++;
  while (from < Math.min(old.length, typed.length) - tail && old[from] === typed[from]) from++;
  return { from, to: old.length - tail, text: typed.slice(from, typed.length - tail) };
}
