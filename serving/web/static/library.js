// All of the page's state: the takes, and which one is shown. What is shown has no bearing on any job.

import { complain } from "./dom.js";
import * as store from "./store.js";
import { Take } from "./takes.js";

const FOLLOW_MS = 300; // after another tab's last change

/** Sends "change" when the list, the shown take or anything about a take changes. */
class Library extends EventTarget {
  takes = []; // oldest first
  shown = null;
  #wanted = null;
  #timers = new Map();

  /** Brings back what the browser has, shows what was shown before a reload, and follows other tabs from then on. */
  async restore() {
    store.otherTabs.onmessage = ({ data: id }) => this.#onChangeElsewhere(id);
    for (const record of await store.readRecords()) this.#addRecord(record);
    const lastShown = this.#find(history.state);
    if (lastShown && !this.#wanted) await this.show(lastShown);
  }

  add(properties) {
    const take = this.#list(new Take(properties));
    take.update();
    return take;
  }

  async show(take) {
    this.#wanted = take;
    await take?.load();
    if (take !== this.#wanted) return;
    this.shown = take;
    complain(take?.problem ?? "");
    this.#changed();
  }

  async remove(take) {
    this.#unlist(take);
    await Promise.all([this.show(null), store.remove(take.id)]);
  }

  /** Takes of one name are numbered. */
  labelOf(take) {
    const position = this.takes.filter(({ name }) => name === take.name).indexOf(take);
    return position > 0 ? `${take.name} (${position + 1})` : take.name;
  }

  #find(id) {
    return this.takes.find((take) => take.id === id);
  }

  #addRecord(record) {
    if (!this.#find(record.id)) this.#list(new Take({ ...record, isLoaded: false }));
  }

  #list(take) {
    this.takes.push(take);
    take.addEventListener("change", () => this.#changed());
    take.addEventListener("copy", () => complain(`Another tab has changed ${take.name}, so this one has a copy.`));
    this.#changed();
    return take;
  }

  #unlist(take) {
    this.takes = this.takes.filter((each) => each !== take);
    this.#changed();
  }

  #changed() {
    this.takes.sort((one, other) => (one.id < other.id ? -1 : 1));
    const id = this.shown?.id ?? null;
    if (this.#wanted === this.shown && id && id !== history.state) history.replaceState(id, ""); // a reload keeps it
    this.dispatchEvent(new Event("change"));
  }

  #onChangeElsewhere(id) {
    const take = this.#find(id);
    if (take) take.isStale = true;
    clearTimeout(this.#timers.get(id));
    this.#timers.set(
      id,
      setTimeout(() => this.#follow(id), FOLLOW_MS),
    );
  }

  async #follow(id) {
    const record = await store.readRecord(id);
    const take = this.#find(id);
    if (!take) return record && this.#addRecord(record);
    if (take.job) return;
    if (take === this.shown) await take.load();
    else if (record) take.report(record);
    else this.#unlist(take);
  }
}

export const library = new Library();
