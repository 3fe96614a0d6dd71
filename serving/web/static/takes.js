// A take is one file or recording, with whatever is known of its text. The browser keeps it until it is removed.

import { Draft } from "./draft.js";
import * as store from "./store.js";

const MAX_KEPT_FILE_BYTES = 500e6; // a larger file is asked for again after a reload

const otherTabs = new BroadcastChannel("sayso takes"); // each message is the id of a take that a tab has changed
const newId = () => `${Date.now()}-${Math.random().toString(36).slice(2)}`;

export const stemOf = (name) => name.replace(/\.[^.]*$/, "");

export class Take extends EventTarget {
  id = newId();
  file = null; // of a recording, once it has stopped
  turns = []; // live text: { start, text, tentative }
  draft = new Draft();
  status = "";
  progress = null; // from 0 to 1 while it is transcribed
  hasNoCopy = false; // it holds corrections or a recording, and has not been downloaded since
  keeping = "no"; // or "writing", "yes" or "failed": whether the browser has it
  #kept = {}; // the file, names and paragraphs that the browser has
  #writes = 0;
  #isLoaded = true;
  #isRemoved = false;
  #isOutdated = false; // another tab has changed or removed what the browser has under this id

  constructor(name, properties) {
    super();
    Object.assign(this, { name, isRecording: false }, properties);
  }

  /** Returns the takes that the browser has, oldest first. Each needs `load` before it is shown. */
  static async restore() {
    return (await store.listTakes()).map((record) => {
      const take = new Take(record.name, { ...record, keeping: "yes" });
      take.#isLoaded = false;
      return take;
    });
  }

  /** Makes sure that none of `takes` is written over what another tab does to it. */
  static watchOtherTabs(takes) {
    otherTabs.onmessage = ({ data: id }) => {
      const take = takes.find((each) => each.id === id);
      if (!take) return;
      take.hasNoCopy = true; // so that Remove asks first
      take.#isOutdated = take.#isLoaded;
    };
  }

  async load() {
    if (this.#isLoaded) return;
    const [file = null, draft, paragraphs] = await store.readParts(this.id);
    if (this.#isLoaded) return;
    this.#isLoaded = true;
    this.file = file;
    this.#kept = { file, names: draft?.names, paragraphs };
    if (draft) this.#adopt(new Draft({ ...draft, paragraphs }));
  }

  get isDone() {
    return Boolean(this.draft.head);
  }

  /** Live text stays until the timed text is whole. */
  get showsLiveText() {
    return this.turns.length > 0 && !this.isDone;
  }

  get text() {
    return this.showsLiveText
      ? this.turns
          .map(({ text, tentative }) => text + tentative)
          .join(" ")
          .trim()
      : this.draft.text;
  }

  /** Whether closing the page would lose something. */
  get isAtRisk() {
    const lacksAudio = this.isRecording && this.#isLoaded && this.hasNoCopy && !this.#kept.file;
    return lacksAudio || (this.keeping !== "yes" && (this.hasNoCopy || Boolean(this.text)));
  }

  /** Takes a whole transcript, in the JSON format. */
  finish(transcript) {
    this.#adopt(Draft.of(transcript));
    this.turns = [];
  }

  #adopt(draft) {
    this.draft = draft;
    draft.addEventListener("change", () => {
      this.hasNoCopy = true;
      this.keep();
    });
  }

  /** Gives the browser what has changed. The audio goes by itself, so that a full disk does not cost the text. */
  async keep() {
    if (this.#isRemoved) return;
    if (this.#isOutdated) this.#becomeCopy();
    const { id, name, isRecording, turns, hasNoCopy, file, draft } = this;
    const record = {
      id,
      name,
      isRecording,
      turns,
      hasNoCopy,
      status: this.isDone ? this.status : "Not transcribed yet",
    };
    const changed = [];
    if (this.isDone) {
      const { head, names, paragraphs } = draft;
      if (names !== this.#kept.names) changed.push(["draft", { head, names }]);
      changed.push(...[...paragraphs.entries()].filter(([index, each]) => each !== this.#kept.paragraphs?.[index]));
      Object.assign(this.#kept, { names, paragraphs });
    }
    if (changed.length) otherTabs.postMessage(id);
    await this.#write(record, changed);
    if (!file || file === this.#kept.file || file.size > MAX_KEPT_FILE_BYTES || this.#isRemoved) return;
    this.#kept.file = file;
    await store.writeFile(id, file).catch(() => (this.#kept.file = null));
  }

  #becomeCopy() {
    this.id = newId();
    this.#kept = {};
    this.#isOutdated = false;
    this.dispatchEvent(new Event("copy"));
  }

  async #write(record, changed) {
    const turn = ++this.#writes;
    if (this.keeping !== "failed") this.#report("writing");
    try {
      await store.write(record, changed);
      const isWhole = !this.isDone || this.#kept.paragraphs;
      if (turn === this.#writes && isWhole) this.#report("yes");
    } catch {
      this.#kept = { file: this.#kept.file }; // so that the next change writes everything again
      this.#report("failed");
    }
  }

  #report(keeping) {
    this.keeping = keeping;
    this.dispatchEvent(new Event("keeping"));
  }

  async remove() {
    this.#isRemoved = true;
    otherTabs.postMessage(this.id);
    if (this.keeping !== "no") await store.remove(this.id);
  }
}
