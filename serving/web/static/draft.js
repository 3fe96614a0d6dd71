// A transcript that is being corrected, with its history.
// A place is { index, from, to }: a paragraph, and a stretch of its text.

import { confirmed, continues, correctedSegments, replaced, textOf, withSegment } from "./paragraphs.js";

const MAX_UNDO_STEPS = 1000;

export class Draft extends EventTarget {
  #past = [];
  #future = [];
  #typedUpTo = null; // typing that goes on from this place is undone together with what came before

  /** `head` is the transcript without its segments. Until there is one, the draft is only for reading. */
  constructor({ head = null, paragraphs = [], names = new Map() } = {}) {
    super();
    Object.assign(this, { head, paragraphs, names });
  }

  /** The top text and its checksum are left out: the server makes them anew. */
  static of({ segments, text, text_checksum, ...head }) {
    const draft = new Draft({ head });
    segments.forEach((segment) => draft.append(segment));
    return draft;
  }

  append(segment) {
    if (!segment.text.trim()) return;
    const last = this.paragraphs.at(-1);
    this.paragraphs.push(withSegment(last && continues(last, segment) ? this.paragraphs.pop() : null, segment));
    this.dispatchEvent(new Event("change"));
  }

  get text() {
    return this.paragraphs.map(textOf).join("\n").trim();
  }

  /** As the transcript had them, before any renaming. */
  get speakers() {
    return [...new Set(this.paragraphs.map(({ segments }) => segments[0].speaker).filter(Boolean))];
  }

  nameOf(speaker) {
    return this.names.get(speaker) ?? speaker;
  }

  toTranscript() {
    const renamed = (part) => ({ ...part, speaker: this.nameOf(part.speaker) });
    const segments = this.paragraphs
      .flatMap(correctedSegments)
      .map((each) => ({ ...renamed(each), words: each.words.map(renamed) }));
    return { ...this.head, segments, turns: this.head.turns?.map(renamed) };
  }

  // Changes

  type({ index, from, to }, text) {
    const goesOn = this.#typedUpTo?.index === index && this.#typedUpTo.to === to && !/^\s/.test(text);
    this.replace([{ index, from, to }], text, goesOn);
    this.#typedUpTo = { index, to: from + text.length };
  }

  /** Puts `text` in each of the places, which are in order, as one step. */
  replace(places, text, goesOn = false) {
    const paragraphs = [...this.paragraphs];
    for (const { index, from, to } of places.toReversed())
      paragraphs[index] = replaced(paragraphs[index], from, to, text);
    this.#change({ paragraphs }, places[0], goesOn);
  }

  confirm(place, piece) {
    this.#change(
      { paragraphs: this.paragraphs.with(place.index, confirmed(this.paragraphs[place.index], piece)) },
      place,
    );
  }

  rename(speaker, name) {
    this.#change({ names: new Map(this.names).set(speaker, name) }, null);
  }

  #change(changes, place, goesOn = false) {
    if (!goesOn) this.#past.push({ paragraphs: this.paragraphs, names: this.names, place });
    if (this.#past.length > MAX_UNDO_STEPS) this.#past.shift();
    this.#future = [];
    this.#become(changes);
  }

  #become({ paragraphs = this.paragraphs, names = this.names }) {
    Object.assign(this, { paragraphs, names });
    this.#typedUpTo = null;
    this.dispatchEvent(new Event("change"));
  }

  // History. Both return the place of the change, if it has one.

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  undo() {
    return this.#travel(this.#past, this.#future);
  }

  redo() {
    const place = this.#travel(this.#future, this.#past);
    return place && { ...place, to: place.from };
  }

  #travel(source, destination) {
    const step = source.pop();
    if (!step) return null;
    destination.push({ paragraphs: this.paragraphs, names: this.names, place: step.place });
    this.#become(step);
    return step.place;
  }
}
