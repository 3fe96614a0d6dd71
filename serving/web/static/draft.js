// A transcript that is being corrected, with its history.
// A place is { index, from, to }: a paragraph, and a stretch of its text. With `last`, `to` is in that later paragraph.

import * as paragraph from "./paragraphs.js";
import { hasWords, replaced, speakerOf, textOf, withSegment } from "./paragraphs.js";
import { joined, split, withSpeaker, withTurnOf } from "./reshaping.js";

const MAX_UNDO_STEPS = 1000;

export const caretAt = (index, offset) => ({ index, from: offset, to: offset });

/** Sends "change". Its head, paragraphs and names are replaced and never altered, so a change shows by identity. */
export class Draft extends EventTarget {
  #past = [];
  #future = [];
  #goesOnAt = null; // a change that goes on from here is undone together with the one before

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
    const goesOn = last && paragraph.continues(last, segment);
    const earlier = goesOn ? this.paragraphs.slice(0, -1) : this.paragraphs;
    this.#become({ paragraphs: [...earlier, withSegment(goesOn ? last : null, segment)] });
  }

  /** Adds or replaces the paragraph of a live turn. Its last `tentative` characters may still change. */
  setTurn(turn) {
    const { start, text, tentative } = turn;
    const key = (turn.key ??= paragraph.newKey());
    const own = {
      ...withSegment(null, { start, end: start, text: text + tentative }),
      key,
      tentative: tentative.length,
    };
    const paragraphs = [...this.paragraphs.filter((each) => each.key !== key), ...(textOf(own) ? [own] : [])];
    this.#become({ paragraphs: paragraphs.sort((one, other) => one.key - other.key) });
  }

  /** The second that its text reaches. */
  get end() {
    return this.paragraphs.at(-1)?.segments.at(-1).end ?? 0;
  }

  /** A line for each paragraph. */
  get text() {
    const labelled = (each) => [this.nameOf(speakerOf(each)), textOf(each).trim()].filter(Boolean).join(": ");
    return this.paragraphs.map(labelled).join("\n");
  }

  /** The speakers as the segments have them, by their present names. Those who share a name are one person. */
  get people() {
    const speakers = new Set(this.paragraphs.map(speakerOf).filter(Boolean));
    return Map.groupBy(speakers, (speaker) => this.nameOf(speaker));
  }

  nameOf(speaker) {
    return this.names.get(speaker) ?? speaker;
  }

  toTranscript() {
    const renamed = ({ heardAs, ...part }) => ({ ...part, speaker: this.nameOf(part.speaker) });
    const segments = this.paragraphs.flatMap(paragraph.correctedSegments);
    const { turns, cuts } = this.head;
    return {
      ...this.head,
      segments: segments.map((each) => ({ ...renamed(each), words: each.words.map(renamed) })),
      turns: turns && segments.reduce(withTurnOf, turns).map(renamed),
      cuts: cuts?.map(renamed),
    };
  }

  // Changes. Those that move the caret return its place.

  type(place, text) {
    const { index, from, to, last = index } = place;
    if (last > index) return this.#replaceAcross(place, text);
    this.replace([place], text, this.#goesOnAt === `${index} ${to}` && !/^\s/.test(text));
    this.#goesOnAt = `${index} ${from + text.length}`;
    return caretAt(index, from + text.length);
  }

  /** Puts `text` in each of the places, which are in order, as one step. */
  replace(places, text, goesOn = false) {
    const paragraphs = [...this.paragraphs];
    for (const { index, from, to } of places.toReversed())
      paragraphs[index] = replaced(paragraphs[index], from, to, text);
    this.change({ paragraphs }, places[0], goesOn);
  }

  /** What is left at the two ends becomes one paragraph, unless that would change its speaker or its cue. */
  #replaceAcross(place, text) {
    const { index, from, last, to } = place;
    const [first, second] = [this.paragraphs[index], this.paragraphs[last]];
    const head = replaced(first, from, textOf(first).length, text);
    const tail = replaced(second, 0, to + /^\s*/.exec(textOf(second).slice(to))[0].length, "");
    let left = textOf(tail) ? [head, tail].filter(textOf) : [head];
    if (left.length > 1 && hasWords(first) && this.nameOf(speakerOf(first)) === this.nameOf(speakerOf(second))) {
      const both = joined(first, second);
      left = [replaced(both, from, textOf(both).length - textOf(second).length + to, text)];
    }
    this.#splice(index, last, left, place);
    return caretAt(index, from + text.length);
  }

  split({ index, from }) {
    const parts = split(this.paragraphs[index], from);
    if (parts.length === 1) return caretAt(index, from);
    this.#splice(index, index, parts, caretAt(index, from));
    return caretAt(index + 1, 0);
  }

  /** Joins a paragraph to the one before it. An empty one just goes. */
  join(index) {
    const [first, second] = [this.paragraphs[index - 1], this.paragraphs[index]];
    if (!first || !second) return null;
    const both = !textOf(first) ? second : !textOf(second) ? first : joined(first, second);
    this.#splice(index - 1, index, [both], caretAt(index, 0));
    return caretAt(index - 1, textOf(both).length - textOf(second).length);
  }

  /** Gives the selected text to the person of this name, who may be new. With none selected, it is the paragraph. */
  giveTo(place, name) {
    const { index, from, to, last = index } = place;
    const speaker = this.people.get(name)?.[0] ?? `speaker ${paragraph.newKey()}`;
    const own = this.paragraphs.slice(index, last + 1);
    const [before, after] = [[], []];
    if (last > index || from < to) {
      const [lastOwn, ...rest] = split(own.pop(), to);
      const parts = split([...own, lastOwn][0], from);
      own.push(lastOwn);
      own[0] = parts.pop();
      before.push(...parts);
      after.push(...rest);
    }
    const given = own.map((each) => withSpeaker(each, speaker));
    const paragraphs = this.paragraphs.toSpliced(index, last - index + 1, ...before, ...given, ...after);
    this.change({ paragraphs, names: new Map(this.names).set(speaker, name) }, place);
    return caretAt(index + before.length, 0);
  }

  confirm(place, piece) {
    this.#splice(place.index, place.index, [paragraph.confirmed(this.paragraphs[place.index], piece)], place);
  }

  rename(speakers, name) {
    const names = new Map([...this.names, ...speakers.map((speaker) => [speaker, name])]);
    this.change({ names }, null, this.#goesOnAt === `name ${speakers}`);
    this.#goesOnAt = `name ${speakers}`;
  }

  /** Adds to the head what it has always implied, so there is nothing to undo. */
  complete(additions) {
    for (const step of [...this.#past, ...this.#future]) step.head = { ...step.head, ...additions };
    this.#become({ head: { ...this.head, ...additions } });
  }

  #splice(index, last, replacements, place) {
    this.change({ paragraphs: this.paragraphs.toSpliced(index, last - index + 1, ...replacements) }, place);
  }

  /** Replaces any of the head, the paragraphs and the names, as a step that can be undone. */
  change(changes, place = null, goesOn = false) {
    if (!goesOn) this.#past.push(this.#step(place));
    if (this.#past.length > MAX_UNDO_STEPS) this.#past.shift();
    this.#future = [];
    this.#become(changes);
  }

  #step(place) {
    return { head: this.head, paragraphs: this.paragraphs, names: this.names, place };
  }

  #become({ head = this.head, paragraphs = this.paragraphs, names = this.names }) {
    Object.assign(this, { head, paragraphs, names });
    this.#goesOnAt = null;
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
    return place && caretAt(Math.min(place.index, this.paragraphs.length - 1), place.from);
  }

  #travel(source, destination) {
    const step = source.pop();
    if (!step) return null;
    destination.push(this.#step(step.place));
    this.#become(step);
    return step.place;
  }
}
