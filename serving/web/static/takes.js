// A take is one file or recording, with whatever is known of its text. The page keeps them all until it is closed.

export class Take {
  file = null; // of a recording, once it has stopped
  turns = []; // live text: { start, text }
  segments = [];
  result = null; // the stream's last event
  status = "";
  progress = null; // from 0 to 1 while it is transcribed
  isSaved = false;
  #urls = new Map();

  constructor(name, file = null) {
    Object.assign(this, { name, file, isRecording: !file });
  }

  /** Live text stays until the timed text is whole. */
  get showsLiveText() {
    return this.turns.length > 0 && !this.result;
  }

  get text() {
    if (this.showsLiveText) return this.turns.map(({ text }) => text).join(" ");
    return this.result?.text ?? this.segments.map(({ delta }) => delta).join("");
  }

  /** Whether closing the page would lose something that the user has no copy of. */
  get isAtRisk() {
    return !this.isSaved && (this.isRecording || Boolean(this.text));
  }

  /** What can be downloaded, by suffix. */
  get downloads() {
    const subtitles = this.result?.text ? this.result : {};
    const wav = this.isRecording && this.file;
    return { srt: subtitles.srt, vtt: subtitles.vtt, txt: this.text && `${this.text}\n`, wav };
  }

  urlOf(content) {
    const blob = content instanceof Blob ? content : new Blob([content], { type: "application/octet-stream" });
    if (!this.#urls.has(content)) this.#urls.set(content, URL.createObjectURL(blob));
    return this.#urls.get(content);
  }
}
