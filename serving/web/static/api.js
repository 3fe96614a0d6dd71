// The server's routes. Every URL is relative, so that the page also works under a proxy's path.

const UNREACHABLE = "The server cannot be reached. Check that it is running, and try again.";
const LOST = "The connection to the server was lost before the end.";
const MAX_NAME_CHARACTERS = 200;

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const refuse = (message) => () => {
  throw new ApiError(message);
};

export class Api {
  key = "";

  async speechModels() {
    const { data } = await (await this.#fetch("v1/models")).json();
    return data.filter(({ tasks }) => tasks.includes("transcribe"));
  }

  /** Yields progress and deltas as they come, and then the done event. */
  async *transcribe(file, fields, signal) {
    const body = new FormData();
    for (const [name, value] of Object.entries({ ...fields, stream: true, file })) body.append(name, value);
    const reply = await this.#fetch("v1/audio/transcriptions", { method: "POST", body, signal });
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

  /** Returns a JSON transcript or subtitles in another format, with times that fit its text. */
  async render(body, format, name) {
    const query = new URLSearchParams({ format, name: name.slice(-MAX_NAME_CHARACTERS) });
    return (await this.#fetch(`v1/render?${query}`, { method: "POST", body })).text().catch(refuse(LOST));
  }

  /** Opens a realtime session, and returns a function that sends it 16-bit samples. */
  listen({ rate, transcription, onEvent, onLost, signal }) {
    const url = new URL("v1/realtime?intent=transcription&tentative=true", location.href.replace(/^http/, "ws"));
    const escapedKey = this.key.replace(/[^\w.-]/g, (character) => `%${character.charCodeAt(0).toString(16)}`);
    const socket = new WebSocket(url, ["realtime", ...(this.key ? [`sayso-escaped-api-key.${escapedKey}`] : [])]);
    const input = { format: { type: "audio/pcm", rate }, transcription };
    const unsent = [{ type: "session.update", session: { type: "transcription", audio: { input } } }];
    const flush = () => unsent.splice(0).forEach((event) => socket.send(JSON.stringify(event)));
    signal.addEventListener("abort", () => socket.close());
    socket.addEventListener("open", flush, { signal });
    socket.addEventListener("message", ({ data }) => onEvent(JSON.parse(data)), { signal });
    socket.addEventListener("close", onLost, { signal });
    return (samples) => {
      if (socket.readyState > WebSocket.OPEN) return;
      const audio = btoa(String.fromCharCode(...new Uint8Array(samples.buffer)));
      unsent.push({ type: "input_audio_buffer.append", audio });
      if (socket.readyState === WebSocket.OPEN) flush();
    };
  }

  async #fetch(path, options) {
    const headers = this.key ? { Authorization: `Bearer ${this.key}` } : {};
    const reply = await fetch(path, { ...options, headers }).catch(refuse(UNREACHABLE));
    if (reply.ok) return reply;
    const body = await reply.json().catch(() => null);
    throw new ApiError(body?.error?.message ?? `The server answered ${reply.status}.`, reply.status);
  }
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
