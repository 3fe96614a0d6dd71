// The microphone as chunks of 16-bit samples, and those as a WAV file.

const MAX_RATE = 48000;
const START_MS = 10_000; // without a sound device, Firefox waits for ever
const REFUSALS = {
  NotAllowedError:
    "The microphone is blocked. Allow it in the browser's settings for this site, and press Record again.",
  NotFoundError: "No microphone was found. Plug one in, and press Record again.",
  NotReadableError: "The microphone is in use by another program, or has failed.",
};

export class Microphone {
  /** It stays on until `close`. */
  static async open() {
    if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only over HTTPS or on localhost.");
    const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
      throw new Error(REFUSALS[error.name] ?? `The microphone cannot be used: ${error.message}`);
    });
    const microphone = new Microphone(stream);
    const { context } = microphone;
    const refuse = (reason) => {
      microphone.close();
      throw new Error(`Recording cannot start, because ${reason}.`);
    };
    const worklet = new URL("capture.js", import.meta.url);
    await context.audioWorklet.addModule(worklet).catch(() => refuse("the server cannot be reached"));
    await Promise.race([context.resume(), new Promise((resolve) => setTimeout(resolve, START_MS))]);
    if (context.state !== "running") refuse("the browser has no sound device");
    return microphone;
  }

  constructor(stream) {
    [this.track] = stream.getTracks();
    // At the device's own rate where the server takes it, since not every browser can resample a microphone.
    this.context = new AudioContext(this.track.getSettings().sampleRate > MAX_RATE ? { sampleRate: MAX_RATE } : {});
    this.source = this.context.createMediaStreamSource(stream);
    this.rate = this.context.sampleRate;
  }

  start(onChunk, onUnplugged) {
    const mono = { channelCount: 1, channelCountMode: "explicit" };
    this.capture = new AudioWorkletNode(this.context, "capture", { numberOfOutputs: 0, ...mono });
    this.capture.port.onmessage = ({ data }) => onChunk(data);
    this.track.onended = onUnplugged;
    this.source.connect(this.capture);
  }

  close() {
    if (this.capture) this.capture.port.onmessage = null;
    this.track.stop();
    this.context.close();
  }
}

export function wavFile(chunks, rate, name) {
  const bytes = chunks.reduce((sum, chunk) => sum + chunk.byteLength, 0);
  const format = [Uint16Array.of(1, 1), Uint32Array.of(rate, 2 * rate), Uint16Array.of(2, 16)];
  const header = ["RIFF", Uint32Array.of(36 + bytes), "WAVEfmt ", Uint32Array.of(16), ...format];
  return new File([...header, "data", Uint32Array.of(bytes), ...chunks], name, { type: "audio/wav" });
}
