// The browser's own storage, so that work survives a reload.
//
// This is a stored format. "takes" has a small record for each take, by id. "parts" has the rest at [id, part]:
//   "file"          the audio
//   "sound N"       a recording's samples, until it has a file
//   "head", "names" the draft's
//   a number        the paragraph with that key
//   "order"         the paragraphs' keys, with commas between

const NAME = `sayso ${new URL("..", import.meta.url).pathname}`; // servers under one host's paths keep theirs apart
const VERSION = 1;
let opening = null;

/** Each message is the id of a take that another tab has written or removed. */
export const otherTabs = new BroadcastChannel(NAME);

function resultOf(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

function open() {
  const request = indexedDB.open(NAME, VERSION);
  request.onupgradeneeded = () => {
    request.result.createObjectStore("takes", { keyPath: "id" });
    request.result.createObjectStore("parts");
  };
  return resultOf(request);
}

async function begin(mode) {
  const transaction = (await (opening ??= open())).transaction(["takes", "parts"], mode);
  return { transaction, takes: transaction.objectStore("takes"), parts: transaction.objectStore("parts") };
}

/** Makes all of the changes to a take, or none. */
async function change(id, makeChanges) {
  const { transaction, takes, parts } = await begin("readwrite");
  try {
    makeChanges(takes, parts);
  } catch (error) {
    transaction.abort();
    throw error;
  }
  transaction.commit(); // at once, in case the page is about to close
  await new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
  otherTabs.postMessage(id);
}

const partsOf = (id) => IDBKeyRange.bound([id], [id, []]);

export async function readRecords() {
  return (await resultOf((await begin("readonly")).takes.getAll())).map(upgradedRecord);
}

/** Returns a take's record, or null if it has been removed. */
export async function readRecord(id) {
  const record = await resultOf((await begin("readonly")).takes.get(id));
  return record ? upgradedRecord(record) : null;
}

export async function readParts(id) {
  const { parts } = await begin("readonly");
  const [keys, values] = await Promise.all([parts.getAllKeys(partsOf(id)), parts.getAll(partsOf(id))].map(resultOf));
  return new Map(keys.map(([, part], index) => [part, values[index]]));
}

/** Writes the record, and only the parts in which `now` differs from `before`. */
export function write(record, before, now) {
  return change(record.id, (takes, parts) => {
    takes.put(record);
    for (const [part, value] of now) if (before.get(part) !== value) parts.put(value, [record.id, part]);
    for (const part of before.keys()) if (!now.has(part)) parts.delete([record.id, part]);
  });
}

export function remove(id) {
  return change(id, (takes, parts) => {
    takes.delete(id);
    parts.delete(partsOf(id));
  });
}

// Release 0.2.0 had no state in a record. It kept live text there as `turns`, the head and the names in one part,
// "draft", and each paragraph at its index.

function upgradedRecord(record) {
  return { state: record.status === "Not transcribed yet" ? "stopped" : "done", ...record };
}

/** Returns what a draft is made of. Storage that was nearly full may have taken the order, but not each paragraph. */
export function draftIn(parts) {
  const keys = parts.get("order")?.match(/\d+/g)?.map(Number) ?? [...parts.keys()].filter(Number.isInteger);
  const paragraphs = keys.filter((key) => parts.has(key)).map((key) => Object.assign(parts.get(key), { key }));
  return { head: parts.get("head"), names: parts.get("names"), ...parts.get("draft"), paragraphs };
}

export function partsOfDraft({ head, names, paragraphs }) {
  const order = paragraphs.map(({ key }) => key).join();
  return new Map([...Object.entries({ head, names, order }), ...paragraphs.map((each) => [each.key, each])]);
}
