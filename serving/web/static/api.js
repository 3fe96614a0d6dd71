// The server's routes. Every URL is relative, so that the page also works under a proxy's path.

const UNREACHABLE = "The server cannot be reached. Check that it is running, and try again.";
const LOST = "The connection to the server was lost before the end.";
const MAX_NAME_CHARACTERS = 200;
const CHECK_MS = 3000; // between looks at the server's health, while a request is open
const FROZEN_MS = 10_000; // without an answer to such a look
const KEY_ITEM = `sayso key ${location.pathname}`;

class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const refuse = (message) => () => {
  throw new ApiError(message);
};

/** Sends "frozen" when the server stops answering while a request is open, and "thawed" when it answers again. */
class Api extends EventTarget {
  #key = unlessBlocked(() => sessionStorage.getItem(KEY_ITEM)) ?? "";
  #isFrozen = false;

  get key() {
    return this.#key;
  }

  /** The tab keeps it through a reload, and forgets it on closing. */
  set key(key) {
    this.#key = key;
    unlessBlocked(() => sessionStorage.setItem(KEY_ITEM, key));
  }

  async speechModels() {
    const { data } = JSON.parse(await (await this.#read("v1/models")).text());
    return data.filter(({ tasks }) => tasks.includes("transcribe"));
  }

  /** Yields progress and deltas as they come, and then the done event. */
  async *transcribe(file, fields, signal) {
    const body = new FormData();
    for (const [name, value] of Object.entries({ ...fields, stream: true, file })) body.append(name, value);
    const stopWatching = this.#watch();
    try {
      yield* eventsOf(await this.#fetch("v1/audio/transcriptions", { method: "POST", body, signal }));
    } finally {
      stopWatching();
    }
  }

  /** Returns a blob of a JSON transcript or subtitles in another format, with times that fit its text. */
  render(body, format, name, options = {}) {
    const query = new URLSearchParams({ format, name: name.slice(-MAX_NAME_CHARACTERS), ...options });
    return this.#read(`v1/render?${query}`, { method: "POST", body });
  }

  /** Returns the same as a parsed JSON transcript. */
  async renderJson(body, name, options) {
    return JSON.parse(await (await this.render(body, "json", name, options)).text());
  }

  /** Opens a realtime session, and returns the functions that send it 16-bit samples and close it. */
  listen({ rate, transcription, onEvent, onLost }) {
    const url = new URL("v1/realtime?intent=transcription&tentative=true", location.href.replace(/^http/, "ws"));
    const escapedKey = this.key.replace(/[^\w.-]/g, (character) => `%${character.charCodeAt(0).toString(16)}`);
    const socket = new WebSocket(url, ["realtime", ...(this.key ? [`sayso-escaped-api-key.${escapedKey}`] : [])]);
    const input = { format: { type: "audio/pcm", rate }, transcription };
    const unsent = [{ type: "session.update", session: { type: "transcription", audio: { input } } }];
    const flush = () => unsent.splice(0).forEach((event) => socket.send(JSON.stringify(event)));
    const stopWatching = this.#watch();
    socket.onopen = flush;
    socket.onmessage = ({ data }) => onEvent(JSON.parse(data));
    socket.onclose = onLost;
    const send = (samples) => {
      if (socket.readyState > WebSocket.OPEN) return;
      const audio = btoa(String.fromCharCode(...new Uint8Array(samples.buffer)));
      unsent.push({ type: "input_audio_buffer.append", audio });
      if (socket.readyState === WebSocket.OPEN) flush();
    };
    const close = () => {
      socket.onmessage = socket.onclose = null;
      socket.close();
      stopWatching();
    };
    return { send, close };
  }

  /** Returns a whole reply as a blob. It gives up on a frozen server. */
  async #read(path, options) {
    const request = new AbortController();
    const stopWatching = this.#watch(() => request.abort());
    try {
      return await (await this.#fetch(path, { ...options, signal: request.signal })).blob().catch(refuse(LOST));
    } finally {
      stopWatching();
    }
  }

  /** A request may rightly be silent for long, so it is /health that shows a frozen server. Returns what stops this. */
  #watch(onFrozen) {
    let isWatching = true;
    const check = async () => {
      const failure = await fetch("health", { signal: AbortSignal.timeout(FROZEN_MS) }).catch((error) => error);
      if (!isWatching) return;
      this.#setFrozen(failure.name === "TimeoutError");
      if (this.#isFrozen) onFrozen?.();
      timer = setTimeout(() => isWatching && check(), CHECK_MS);
    };
    let timer = setTimeout(check, CHECK_MS);
    return () => {
      isWatching = false;
      clearTimeout(timer);
      this.#setFrozen(false);
    };
  }

  #setFrozen(isFrozen) {
    if (isFrozen !== this.#isFrozen) this.dispatchEvent(new Event(isFrozen ? "frozen" : "thawed"));
    this.#isFrozen = isFrozen;
  }

  async #fetch(path, options) {
    if (/[^!-~]/.test(this.key)) throw new ApiError("No key has such characters.", 401);
    const headers = this.key ? { Authorization: `Bearer ${this.key}` } : {};
    const reply = await fetch(path, { ...options, headers }).catch(refuse(UNREACHABLE));
    if (reply.ok) return reply;
    const body = await reply.json().catch(() => null);
    throw new ApiError(body?.error?.message ?? `The server answered ${reply.status}.`, reply.status);
  }
}

export const api = new Api();

/** A browser that blocks storage throws at any use of it. */
function unlessBlocked(useStorage) {
  try {
    return useStorage();
  } catch {
    return null;
  }
}

async function* eventsOf(reply) {
  for await (const block of blocksOf(reply)) {
    if (block.startsWith(": progress ")) yield { type: "progress", ...JSON.parse(block.slice(": progress ".length)) };
    if (!block.startsWith("data: ")) continue;
    const event = JSON.parse(block.slice("data: ".length));
    if (event.error) throw new ApiError(event.error.message);
    yield event;
    if (event.type === "transcript.text.done") return;
  }
  throw new ApiError(LOST);
}

async function* blocksOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (true) {
    const chunk = await reader.read().catch(refuse(LOST));
    if (chunk.done) return;
    const blocks = (unfinished + chunk.value).split("\n\n");
    unfinished = blocks.pop();
    yield* blocks;
  }
}

/** Returns a delta event as a segment. Its words come without their spaces, and its text may open with a name. */
export function segmentOf({ delta, start, end, words = [] }) {
  const speaker = words[0]?.speaker ?? null;
  const label = `${speaker}: `;
  const text = speaker && delta.trimStart().startsWith(label) ? delta.trimStart().slice(label.length) : delta;
  let position = 0;
  const spaced = words.map((word) => {
    const from = position;
    position = text.indexOf(word.word, from) + word.word.length;
    return { ...word, word: text.slice(from, position) };
  });
  return { start, end, text, speaker, words: spaced };
}
