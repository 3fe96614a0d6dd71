// The server's routes. Every URL is relative, so that the page also works under a proxy's path.

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export class Api {
  key = "";

  async speechModels() {
    const { data } = await (await this.#fetch("v1/models")).json();
    return data.filter(({ tasks }) => tasks.includes("transcribe"));
  }

  /** Yields each delta, and then the done event. */
  async *transcribe(file, fields, signal) {
    const body = new FormData();
    for (const [name, value] of Object.entries({ ...fields, stream: true, file })) body.append(name, value);
    const reply = await this.#fetch("v1/audio/transcriptions", { method: "POST", body, signal });
    const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const blocks = (unfinished + chunk.value).split("\n\n");
      unfinished = blocks.pop();
      for (const block of blocks.filter((block) => block.startsWith("data: "))) {
        const event = JSON.parse(block.slice("data: ".length));
        if (event.error) throw new ApiError(event.error.message);
        yield event;
        if (event.type === "transcript.text.done") return;
      }
    }
    throw new ApiError("The connection was lost before the end.");
  }

  /** Opens a realtime session. Resolves to a function that sends it 16-bit samples. */
  async listen({ rate, transcription, onEvent, onLost, signal }) {
    const url = new URL("v1/realtime?intent=transcription", location.href.replace(/^http/, "ws"));
    const socket = new WebSocket(url, ["realtime", ...(this.key ? [`openai-insecure-api-key.${this.key}`] : [])]);
    const send = (event) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(event));
    signal.addEventListener("abort", () => socket.close());
    await new Promise((resolve, reject) => {
      socket.onopen = resolve;
      socket.onclose = () => reject(new ApiError("The server refused a live connection. It may be busy."));
    });
    socket.addEventListener("message", ({ data }) => onEvent(JSON.parse(data)), { signal });
    socket.addEventListener("close", onLost, { signal });
    const input = { format: { type: "audio/pcm", rate }, transcription };
    send({ type: "session.update", session: { type: "transcription", audio: { input } } });
    return (samples) => {
      send({ type: "input_audio_buffer.append", audio: btoa(String.fromCharCode(...new Uint8Array(samples.buffer))) });
    };
  }

  async #fetch(path, options) {
    const headers = this.key ? { Authorization: `Bearer ${this.key}` } : {};
    const reply = await fetch(path, { ...options, headers });
    if (reply.ok) return reply;
    const body = await reply.json().catch(() => null);
    throw new ApiError(body?.error?.message ?? `The server answered ${reply.status}.`, reply.status);
  }
}
