// The browser's own storage, so that work survives a reload. A change writes only the paragraphs that it touched.
//
// This is a stored format. "takes" has a small record for each take, by id. "parts" has its audio at [id, "file"],
// its draft's head and names at [id, "draft"], and each paragraph at [id, index].

const NAME = `sayso ${new URL("..", import.meta.url).pathname}`; // servers under one host's paths keep theirs apart
const VERSION = 1;
let opening = null;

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

function commit(transaction) {
  transaction.commit(); // at once, in case the page is about to close
  return new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
}

const partsOf = (id) => IDBKeyRange.bound([id], [id, []]);

export async function listTakes() {
  return resultOf((await begin("readonly")).takes.getAll());
}

export async function readParts(id) {
  const { parts } = await begin("readonly");
  const paragraphs = IDBKeyRange.bound([id, 0], [id, Infinity]);
  const requests = [parts.get([id, "file"]), parts.get([id, "draft"]), parts.getAll(paragraphs)];
  return Promise.all(requests.map(resultOf));
}

/** `changed` is a list of [part, value]. Either all are written or none. */
export async function write(record, changed) {
  const { transaction, takes, parts } = await begin("readwrite");
  takes.put(record);
  for (const [part, value] of changed) parts.put(value, [record.id, part]);
  return commit(transaction);
}

export async function writeFile(id, file) {
  const { transaction, parts } = await begin("readwrite");
  parts.put(file, [id, "file"]);
  return commit(transaction);
}

export async function remove(id) {
  const { transaction, takes, parts } = await begin("readwrite");
  takes.delete(id);
  parts.delete(partsOf(id));
  return commit(transaction);
}
