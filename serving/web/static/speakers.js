// The speakers' names, and the menu that gives text to another speaker.

import { arrange, assign, element, ui } from "./dom.js";
import { speakerOf } from "./paragraphs.js";
import { colourOf } from "./transcript.js";

const MAX_NAME_CHARACTERS = 40;

export class Speakers {
  #view;
  #fields = new Map(); // by the speakers that each names
  #isTyping = false;
  #place = null; // that the menu is about

  constructor(view) {
    this.#view = view;
    view.addEventListener("update", () => this.#isTyping || this.#listNames());
    ui["new-speaker"].maxLength = MAX_NAME_CHARACTERS;
    ui["new-speaker-form"].addEventListener("submit", (event) => {
      event.preventDefault();
      if (ui["new-speaker"].value.trim()) this.#giveTo(ui["new-speaker"].value.trim());
    });
    ui.join.addEventListener("click", () => this.#close(view.draft.join(this.#place.index)));
  }

  #listNames() {
    const { draft } = this.#view;
    const fields = [...(draft.head ? draft.people : [])].map(([name, speakers], position) => {
      const field = this.#fields.get(speakers.join()) ?? this.#nameField(speakers);
      assign(field, { value: name, className: colourOf(position), ariaLabel: `Name of speaker ${position + 1}` });
      return [speakers.join(), field];
    });
    this.#fields = new Map(fields);
    arrange(ui.names, [...this.#fields.values()]);
    assign(ui.speakers, { hidden: !fields.length });
  }

  /** Each key is saved. Two who get one name become one only when it is whole, since Ann is on the way to Anna. */
  #nameField(speakers) {
    const field = element("input", { maxLength: MAX_NAME_CHARACTERS, autocomplete: "off", dir: "auto" });
    field.addEventListener("input", () => {
      this.#isTyping = true;
      if (field.value.trim()) this.#view.draft.rename(speakers, field.value.trim());
      this.#isTyping = false;
    });
    field.addEventListener("change", () => setTimeout(() => this.#listNames())); // once the focus has moved on
    return field;
  }

  /** Opens the menu for the selected text, or for the paragraph at a caret. */
  ask(place) {
    const { draft } = this.#view;
    const { index, from, to, last = index } = (this.#place = place);
    const present = draft.nameOf(speakerOf(draft.paragraphs[index]));
    const buttons = [...draft.people.keys()].map((name, position) => {
      const properties = { className: colourOf(position), ariaCurrent: name === present, dir: "auto" };
      return element("button", { ...properties, onclick: () => this.#giveTo(name) }, name);
    });
    const isSelection = last > index || from < to;
    ui["who-title"].textContent = isSelection ? "Who says the selected text?" : "Who says this paragraph?";
    ui.people.replaceChildren(...buttons);
    ui.join.hidden = isSelection || !index;
    ui["new-speaker"].value = "";
    ui.who.showPopover();
    (buttons[0] ?? ui["new-speaker"]).focus();
  }

  #giveTo(name) {
    this.#close(this.#view.draft.giveTo(this.#place, name));
  }

  #close(caret) {
    ui.who.hidePopover();
    this.#view.select(caret);
  }
}
