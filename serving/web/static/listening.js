// Playing the audio beside the transcript, with the word that is heard marked.

import { complain, ui } from "./dom.js";
import { lettersOf, placesOf } from "./paragraphs.js";

const SAMPLE_SECONDS = 1.5; // heard after a word, when the audio was not playing
const REWIND_SECONDS = 1; // on resuming, to hear again what was cut off
const TYPING_MS = 3000; // the page does not scroll for this long after a key

export class Listening {
  #view;
  #stopAt = Infinity;
  #heard = null; // the place that is marked
  #lastKeyMs = -Infinity;
  #frame = 0;

  constructor(view) {
    this.#view = view;
    const follow = () => {
      if (ui.player.currentTime >= this.#stopAt) ui.player.pause();
      this.#mark();
      cancelAnimationFrame(this.#frame);
      if (!ui.player.paused) this.#frame = requestAnimationFrame(follow);
    };
    for (const type of ["play", "seeked", "timeupdate"]) ui.player.addEventListener(type, follow);
    ui.player.addEventListener("pause", () => ui.player.paused && (this.#stopAt = Infinity));
    ui.transcript.addEventListener("keydown", ({ timeStamp }) => (this.#lastKeyMs = timeStamp));
    view.addEventListener("update", () => (this.#heard = null));
  }

  playFrom(seconds, stopAt = Infinity) {
    if (ui.player.hidden) return;
    ui.player.currentTime = Math.max(0, seconds);
    this.#stopAt = stopAt;
    ui.player.play().catch((error) => error.name === "AbortError" || complain("This browser cannot play this file."));
  }

  /** Plays a piece and a little around it. Audio that was playing on goes on from there. */
  sample({ start, end }, leadSeconds = 0) {
    const playsOn = !ui.player.paused && this.#stopAt === Infinity;
    this.playFrom(start - leadSeconds, playsOn ? Infinity : end + SAMPLE_SECONDS);
  }

  toggle() {
    if (ui.player.paused) this.playFrom(ui.player.ended ? 0 : ui.player.currentTime - REWIND_SECONDS);
    else ui.player.pause();
  }

  #mark() {
    const view = this.#view;
    const [before, heard] = [this.#heard, this.#placeAt(ui.player.currentTime + 0.01)]; // a seek can land just short
    if (!heard || heard.piece === before?.piece) return;
    view.mark("playing", [(this.#heard = heard)]);
    const isTyping = performance.now() - this.#lastKeyMs < TYPING_MS;
    const isFollowed = before && view.isInView(before) && !isTyping && this.#stopAt === Infinity;
    if (isFollowed) view.reveal(heard);
  }

  #placeAt(seconds) {
    const { paragraphs } = this.#view.draft;
    const index = paragraphs.findLastIndex(({ pieces }) => pieces[0].start <= seconds && seconds < pieces.at(-1).end);
    const found =
      index >= 0 && [...placesOf(paragraphs[index])].findLast(({ piece }) => piece.text && piece.start <= seconds);
    return found ? { index, piece: found.piece, ...lettersOf(found) } : null;
  }
}
