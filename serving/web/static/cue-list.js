// The cues as a list, a page at a time, with their times, text and reading speed.

import { canReshape, cuesOf, joinCues, placeIn, reading, retime, splitCue } from "./cues.js";
import { arrange, assign, clock, complain, counted, ui } from "./dom.js";
import { isBefore } from "./find.js";
import { oneLine } from "./paragraphs.js";
import { toMilliseconds } from "./reshaping.js";
import { difference } from "./typing.js";

const PAGE_CUES = 25;
const NUDGES = { ArrowUp: 0.1, ArrowDown: -0.1 }; // in seconds

const exactClock = (seconds) => `${clock(Math.floor(seconds))}.${seconds.toFixed(3).slice(-3)}`;

/** Reads 1:02.5 or 62.5. Anything else is NaN. */
function secondsIn(text) {
  if (!/^(\d{1,2}:){0,2}\d{1,5}([.,]\d*)?$/.test(text.trim())) return NaN;
  return text.split(":").reduce((sum, part) => 60 * sum + Number(part.replace(",", ".")), 0);
}

export class CueList {
  #view;
  #listening;
  #cues = [];
  #rows = [];
  #first = 0; // the cue at the top of the page
  #current = -1; // the cue that last had the focus

  constructor(view, listening) {
    this.#view = view;
    this.#listening = listening;
    view.addEventListener("update", () => ui.cues.hidden || this.#draw());
    ui["earlier-cues"].addEventListener("click", () => this.#goTo(this.#first - PAGE_CUES));
    ui["later-cues"].addEventListener("click", () => this.#goTo(this.#first + PAGE_CUES));
    ui["next-fault"].addEventListener("click", () => {
      const faulty = this.#cues.flatMap(({ fault }, position) => (fault ? [position] : []));
      this.#goTo(faulty.find((position) => position > this.#current) ?? faulty[0]);
    });
  }

  get #draft() {
    return this.#view.draft;
  }

  /** It opens at the caret's cue. */
  toggle(caret) {
    if (!ui.cues.hidden) return this.close();
    this.#setOpen(true);
    [this.#first, this.#current] = [0, -1];
    this.#draw();
    const position = this.#cues.findLastIndex(({ parts }) => !isBefore(caret, parts[0]));
    if (position > 0) this.#goTo(position);
  }

  close() {
    this.#setOpen(false);
  }

  #setOpen(isOpen) {
    ui.cues.hidden = !isOpen;
    ui.transcript.hidden = isOpen;
    ui["show-cues"].ariaPressed = isOpen;
    ui.tools.classList.toggle("for-cues", isOpen);
  }

  #goTo(position) {
    if (!this.#cues[position]) return;
    this.#first = position - (position % PAGE_CUES);
    this.#draw();
    const { node, play } = this.#rows[position - this.#first];
    play.focus({ preventScroll: true });
    node.scrollIntoView({ block: "center" });
  }

  #draw() {
    const [earlier, cues] = [this.#cues, (this.#cues = cuesOf(this.#draft))];
    for (const [position, cue] of cues.entries()) {
      // Reading thousands of cues again would slow each key.
      const isSame = ["text", "name", "start", "end"].every((key) => cue[key] === earlier[position]?.[key]);
      cue.reading = isSame ? earlier[position].reading : reading(cue);
      cue.fault = cue.reading.fault ?? (cues[position + 1]?.start < cue.end ? "overlaps the next" : null);
    }
    if (this.#first >= cues.length) this.#first = 0;
    const page = cues.slice(this.#first, this.#first + PAGE_CUES);
    arrange(
      ui["cue-rows"],
      page.map((cue, index) => this.#drawRow((this.#rows[index] ??= this.#newRow(index)), cue)),
    );
    const faults = cues.filter(({ fault }) => fault).length;
    assign(ui["cue-count"], { textContent: `${counted(cues.length, "cue")}, ${faults || "none"} to check` });
    assign(ui["next-fault"], { hidden: !faults });
    assign(ui["earlier-cues"], { hidden: !this.#first });
    assign(ui["later-cues"], { hidden: this.#first + PAGE_CUES >= cues.length });
  }

  #drawRow(row, cue) {
    const number = this.#first + this.#rows.indexOf(row) + 1;
    const speed = `${cue.reading.speed.toFixed(0)} characters/s`;
    assign(row.node, { ariaLabel: `Cue ${number}`, className: cue.fault ? "cue faulty" : "cue" });
    assign(row.play, { textContent: `▶ ${number}`, ariaLabel: `Play cue ${number}` });
    assign(row.start, { value: exactClock(cue.start) });
    assign(row.end, { value: exactClock(cue.end) });
    assign(row.text, { value: cue.text });
    assign(row.speed, { textContent: [cue.name, speed, cue.fault].filter(Boolean).join(" · ") });
    assign(row.split, { hidden: !canReshape(this.#draft, cue) });
    assign(row.join, { hidden: row.split.hidden || number === this.#cues.length });
    return row.node;
  }

  #newRow(index) {
    const node = ui["cue-row"].content.firstElementChild.cloneNode(true);
    const row = { node, ...Object.fromEntries([...node.querySelectorAll("[name]")].map((each) => [each.name, each])) };
    const cue = (later = 0) => this.#cues[this.#first + index + later];
    node.addEventListener("focusin", () => (this.#current = this.#first + index));
    row.play.onclick = () => this.#listening.playFrom(cue().start, cue().end);
    row.join.onclick = () => joinCues(this.#draft, cue(), cue(1));
    row.split.onclick = () => {
      const isSplit = splitCue(this.#draft, cue(), row.text.selectionStart);
      complain(isSplit ? "" : "First put the caret in the cue's text, before the word that is to start a new cue.");
    };
    row.text.oninput = ({ isComposing }) => isComposing || this.#takeTyping(cue(), row.text);
    row.text.addEventListener("compositionend", () => this.#takeTyping(cue(), row.text));
    for (const edge of ["start", "end"]) {
      row[edge].onchange = () => this.#retime(cue(), edge, secondsIn(row[edge].value));
      row[edge].onkeydown = (event) => {
        if (!NUDGES[event.key]) return;
        event.preventDefault();
        this.#retime(cue(), edge, Math.max(0, cue()[edge] + NUDGES[event.key]));
      };
    }
    return row;
  }

  #takeTyping(cue, field) {
    const caret = field.selectionEnd;
    const { from, to, text } = difference(cue.text, oneLine(field.value), caret);
    if (from < to || text) this.#draft.type(placeIn(cue, from, to), text);
    else this.#draw();
    if (field.selectionEnd !== caret) field.setSelectionRange(caret, caret);
  }

  #retime(cue, edge, seconds) {
    const { start, end } = { ...cue, [edge]: toMilliseconds(seconds) };
    complain(start < end ? "" : "Give a time such as 1:02.500. A cue must start before it ends.");
    if (start < end) retime(this.#draft, cue, { start, end });
    else this.#draw();
  }
}
