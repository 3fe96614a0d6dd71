// A take is one file or recording, with its job and its text. The browser keeps it until it is removed.
//
//   recording → waiting → running → done
//                  ↑↓        ↓
//                stopped ←───┘

import { Draft } from "./draft.js";
import { wavFile } from "./microphone.js";
import * as store from "./store.js";

const MAX_KEPT_FILE_BYTES = 500e6; // a larger file is asked for again after a reload
const RECORD_KEYS = ["id", "name", "isRecording", "rate", "state", "status", "problem", "fields"];

let lastIdMs = 0;
const newId = () => `${(lastIdMs = Math.max(Date.now(), lastIdMs + 1))}-${Math.random().toString(36).slice(2)}`;
const isAudioPart = ([part]) => /^(file|sound)/.test(part);

export const stemOf = (name) => name.replace(/\.[^.]*$/, "");

/** Sends "change" when anything about it changes, and "copy" when it has had to become a take of its own. */
export class Take extends EventTarget {
  id = newId(); // ids sort by age
  isRecording = false; // it came from the microphone, so its audio is nowhere else
  rate = null; // of the microphone
  state = "stopped";
  status = ""; // the state in words
  problem = ""; // why its job failed
  fields = null; // the options of its job
  file = null;
  sound = []; // a recording's samples, until it has a file
  draft = new Draft();
  progress = null; // from 0 to 1 while it runs
  job = null; // an AbortController, while this tab has it recording, waiting or running
  isLoaded = true; // or else it has only its record
  isStale = false; // another tab has changed what the browser has under this id
  isRemoved = false;
  saving = Promise.resolve();
  #text = new Saved();
  #audio = new Saved();

  constructor(properties) {
    super();
    this.#watch(this.draft);
    this.report(properties);
  }

  get isActive() {
    return ["recording", "waiting", "running"].includes(this.state);
  }

  get isRedacted() {
    return this.state === "done" && Boolean(this.fields?.redact);
  }

  /** How much of it the browser has. */
  get keeping() {
    if (this.isRemoved) return "removed";
    if (this.#text.hasFailed) return "failed";
    if (this.#audio.writes) return "writing-audio";
    if (this.#text.writes) return "writing";
    return this.#audio.hasFailed || this.#isTooLarge ? "no-audio" : "yes";
  }

  get #isTooLarge() {
    return !this.isRecording && this.file?.size > MAX_KEPT_FILE_BYTES;
  }

  /** Whether closing the page would lose something. */
  get isAtRisk() {
    if (this.job && this.state === "recording") return true;
    const needsAudio = this.isRecording || Boolean(this.job);
    return ["failed", "writing", ...(needsAudio ? ["writing-audio", "no-audio"] : [])].includes(this.keeping);
  }

  /** Changes what is not worth saving, such as progress. */
  report(changes = {}) {
    if (changes.draft) this.#watch(changes.draft);
    Object.assign(this, changes);
    this.dispatchEvent(new Event("change"));
  }

  update(changes) {
    this.report(changes);
    this.#save();
  }

  #watch(draft) {
    draft.addEventListener("change", () => draft === this.draft && this.#save());
  }

  /** Changes that could not be saved are never read over. */
  get #hasLatest() {
    return this.isLoaded && (!this.isStale || this.#text.hasFailed);
  }

  /** Reads it from the browser, unless this tab has the latest. */
  async load() {
    if (this.#hasLatest) return;
    const { id } = this;
    const [record, parts] = await Promise.all([store.readRecord(id), store.readParts(id)]);
    if (id !== this.id || this.#hasLatest) return;
    if (!record) return this.markRemoved();
    const { turns = [], ...known } = record;
    const draft = new Draft(store.draftIn(parts));
    for (const { start, text, tentative } of turns) draft.append({ start, end: start, text: text + tentative });
    const sound = [...parts].filter(([part]) => /^sound/.test(part)).map(([, samples]) => samples);
    const file = parts.get("file") ?? (sound.length ? wavFile(sound, record.rate, record.name) : this.file);
    this.#text = new Saved([...parts].filter((each) => !isAudioPart(each)));
    this.#audio = new Saved([...parts].filter(isAudioPart));
    this.report({ ...known, draft, file, isLoaded: true, isStale: false, isRemoved: false });
  }

  /** The audio goes by itself, so that a full disk does not cost the text. */
  #save() {
    if (this.isStale) this.#becomeCopy();
    this.isRemoved = false;
    const record = Object.fromEntries(RECORD_KEYS.map((key) => [key, this[key]]));
    const audio = new Map(this.sound.map((samples, index) => [`sound ${String(index).padStart(6, "0")}`, samples]));
    if (this.file && !this.#isTooLarge) audio.set("file", this.file);
    if (this.#text.hasFailed) this.#text.forget();
    const writes = [this.#text.write(record, store.partsOfDraft(this.draft))];
    if (!this.#audio.has(audio)) {
      // Audio that is replaced goes first, or it would come back if the new one does not fit.
      if (!this.isRecording) writes.push(this.#audio.write(record, new Map()));
      writes.push(this.#audio.write(record, audio));
    }
    this.saving = Promise.all(writes).then(() => this.report());
    this.report();
  }

  #becomeCopy() {
    this.#forgetParts();
    Object.assign(this, { id: newId(), isStale: false });
    if (!this.isActive) this.status = "Copy with this tab's changes";
    this.dispatchEvent(new Event("copy"));
  }

  #forgetParts() {
    [this.#text, this.#audio] = [new Saved(), new Saved()];
  }

  /** It stays in this tab's memory, and a further change saves it again. */
  markRemoved() {
    this.#forgetParts();
    this.report({ isRemoved: true, isStale: false });
  }
}

/** Some parts of a take, as the browser has them. */
class Saved {
  writes = 0; // in progress
  hasFailed = false;
  #parts;

  constructor(parts = []) {
    this.#parts = new Map(parts);
  }

  has(parts) {
    return parts.size === this.#parts.size && [...parts].every(([part, value]) => this.#parts.get(part) === value);
  }

  /** Has the next write include everything. */
  forget() {
    this.#parts = new Map([...this.#parts.keys()].map((part) => [part, undefined]));
  }

  async write(record, parts) {
    const before = this.#parts;
    const isWhole = [...parts].every(([part, value]) => before.get(part) !== value);
    this.#parts = parts;
    this.writes++;
    try {
      await store.write(record, before, parts);
      if (isWhole && parts === this.#parts) this.hasFailed = false; // a later write may have failed already
    } catch {
      this.hasFailed = true;
    }
    this.writes--;
  }
}
