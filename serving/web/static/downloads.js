// The download buttons. The server writes every format from the corrected transcript.

import { element, ui } from "./dom.js";
import { stemOf } from "./takes.js";

const URL_LIFETIME_MS = 60_000;

export function showDownloads(take, isBusy) {
  const hasText = !isBusy && Boolean(take?.text);
  const isWhole = hasText && take.isDone;
  const offered = {
    txt: hasText,
    rttm: isWhole && take.draft.speakers.length > 0,
    wav: take.isRecording && Boolean(take.file),
  };
  const buttons = [...ui.downloads.querySelectorAll("button")];
  for (const button of buttons) button.hidden = !(offered[button.value] ?? isWhole);
  ui.downloads.hidden = buttons.every(({ hidden }) => hidden);
}

export async function download(api, take, format) {
  const stem = stemOf(take.name);
  const { paragraphs } = take.draft;
  const href = URL.createObjectURL(await contentOf(api, take, format, stem));
  element("a", { href, download: `${stem}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), URL_LIFETIME_MS);
  if (take.hasNoCopy && paragraphs === take.draft.paragraphs) {
    take.hasNoCopy = false;
    take.keep();
  }
}

async function contentOf(api, take, format, stem) {
  if (format === "wav") return take.file;
  const transcript = take.isDone && JSON.stringify(take.draft.toTranscript());
  const content = transcript ? await api.render(transcript, format, stem) : `${take.text}\n`;
  return new Blob([content], { type: "application/octet-stream" }); // or the browser adds a suffix of its own
}
