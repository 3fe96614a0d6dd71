// The microphone, as chunks while it is on and as a WAV file afterwards.

const MAX_RATE = 48000;
const REFUSALS = {
  NotAllowedError: "The microphone is blocked. Allow it in the browser's settings for this site, and press Record again.",
  NotFoundError: "No microphone was found. Plug one in, and press Record again.",
  NotReadableError: "The microphone is in use by another program, or has failed.",
};

export class Microphone {
  #chunks = [];

  /** It stays on until `signal` aborts. */
  static async open(signal) {
    if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only over HTTPS or on localhost.");
    const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
      throw new Error(REFUSALS[error.name] ?? `The microphone cannot be used: ${error.message}`);
    });
    // At the device's own rate where the server takes it, since not every browser can resample a microphone.
    const isTooFine = stream.getTracks()[0].getSettings().sampleRate > MAX_RATE;
    const context = new AudioContext(isTooFine ? { sampleRate: MAX_RATE } : {});
    const close = () => {
      for (const track of stream.getTracks()) track.stop();
      context.close();
    };
    if (signal.aborted) close();
    signal.throwIfAborted();
    signal.addEventListener("abort", close);
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    return new Microphone(context, stream);
  }

  constructor(context, stream) {
    this.rate = context.sampleRate;
    this.source = context.createMediaStreamSource(stream);
    const mono = { channelCount: 1, channelCountMode: "explicit" };
    this.capture = new AudioWorkletNode(context, "capture", { numberOfOutputs: 0, ...mono });
  }

  start(onChunk, onUnplugged) {
    this.source.mediaStream.getTracks()[0].addEventListener("ended", onUnplugged);
    this.capture.port.onmessage = ({ data }) => {
      this.#chunks.push(data);
      onChunk(data);
    };
    this.source.connect(this.capture);
  }

  toFile(name) {
    const bytes = this.#chunks.reduce((sum, chunk) => sum + chunk.byteLength, 0);
    const format = [Uint16Array.of(1, 1), Uint32Array.of(this.rate, 2 * this.rate), Uint16Array.of(2, 16)];
    const header = ["RIFF", Uint32Array.of(36 + bytes), "WAVEfmt ", Uint32Array.of(16), ...format];
    return new File([...header, "data", Uint32Array.of(bytes), ...this.#chunks], name, { type: "audio/wav" });
  }
}
