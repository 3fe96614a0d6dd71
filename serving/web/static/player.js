// The audio player, and whether its audio can be played and fits the text.

import { assign, clock, ui } from "./dom.js";

const SLACK_SECONDS = 1;
const SLACK_SHARE = 0.02; // a browser only estimates the length of some files

let shown = null;
let playerFile = null;

/** Subtitles know only when their last cue ends, so any longer audio fits them. */
export function fitsLength({ head: { duration }, paragraphs }, seconds) {
  const slack = SLACK_SECONDS + SLACK_SHARE * duration;
  return seconds >= duration - slack && (seconds <= duration + slack || Boolean(paragraphs[0]?.segments[0].is_cue));
}

/** Returns a file's seconds, or null if the browser cannot tell. */
export async function lengthOf(file) {
  const audio = Object.assign(new Audio(), { preload: "metadata", src: URL.createObjectURL(file) });
  await new Promise((resolve) => (audio.onloadedmetadata = audio.onerror = resolve));
  URL.revokeObjectURL(audio.src);
  return Number.isFinite(audio.duration) ? audio.duration : null;
}

export function showPlayer(take) {
  shown = take;
  const file = (take?.state !== "recording" && take?.file) || null;
  if (file !== playerFile) {
    playerFile = file;
    URL.revokeObjectURL(ui.player.src);
    if (file) ui.player.src = URL.createObjectURL(file);
    else ui.player.removeAttribute("src");
    ui.player.load();
  }
  assign(ui.player, { hidden: !file || Boolean(ui.player.error) });
  assign(ui["audio-note"], { textContent: file && take.draft.paragraphs.length ? noteOn(take.draft) : "" });
}

function noteOn(draft) {
  const { error, duration } = ui.player;
  if (error) return "This browser cannot play this file. To listen, replace the audio with an MP3 or WAV, under More.";
  if (!draft.head || !Number.isFinite(duration) || fitsLength(draft, duration)) return "";
  const lengths = `The audio lasts ${clock(duration)} and the transcript ${clock(draft.head.duration)}.`;
  return `${lengths} If it is the wrong audio, replace it under More.`;
}

for (const type of ["error", "durationchange"]) ui.player.addEventListener(type, () => showPlayer(shown));
