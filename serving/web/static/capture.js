// Runs on the audio thread, and passes the microphone on as chunks of 16-bit samples.

const CHUNK_SAMPLES = 2048;

registerProcessor("capture", class extends AudioWorkletProcessor {
  chunk = new Int16Array(CHUNK_SAMPLES);
  filled = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.chunk[this.filled++] = Math.max(-1, Math.min(1, sample)) * 32767;
      if (this.filled === CHUNK_SAMPLES) {
        this.port.postMessage(this.chunk);
        this.filled = 0;
      }
    }
    return true;
  }
});
