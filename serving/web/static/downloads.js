// The downloads. The server writes every format from the corrected transcript, and without it there are still two.

import { api } from "./api.js";
import { assign, element, ui } from "./dom.js";
import { stemOf } from "./takes.js";

const URL_LIFETIME_MS = 60_000;

export function showDownloads({ draft, isRecording, file }) {
  const hasText = draft.paragraphs.length > 0;
  const isWhole = hasText && Boolean(draft.head);
  const offered = { txt: hasText, rttm: isWhole && draft.people.size > 0, wav: isRecording && Boolean(file) };
  const buttons = [...ui.downloads.querySelectorAll("button[value]")];
  for (const button of buttons) assign(button, { hidden: !(offered[button.value] ?? isWhole) });
  assign(ui["show-downloads"], { hidden: buttons.every(({ hidden }) => hidden), className: isWhole ? "primary" : "" });
}

export async function download(take, format) {
  const stem = stemOf(take.name);
  const content = format === "wav" ? take.file : await contentOf(take, format, stem);
  const needsMark = take.isRedacted && format !== "wav" && !stem.endsWith(".redacted");
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" })); // or it gets a suffix
  element("a", { href, download: `${stem}${needsMark ? ".redacted" : ""}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), URL_LIFETIME_MS);
}

async function contentOf({ draft, isRedacted }, format, stem) {
  const txt = `${draft.text}\n`;
  if (!draft.head) return txt;
  const transcript = draft.toTranscript();
  try {
    return await api.render(JSON.stringify(transcript), format, stem);
  } catch (error) {
    if (isRedacted) transcript.segments = transcript.segments.map(withoutReplacedWords);
    const withoutServer = { txt, json: JSON.stringify(transcript) }[format];
    if (withoutServer) return withoutServer;
    error.message += " Text and JSON can be downloaded without the server.";
    throw error;
  }
}

/** Until the server has fitted them to its text, a corrected segment's words still spell what was taken out. */
function withoutReplacedWords(segment) {
  const spelling = segment.words.map(({ word }) => word).join("");
  return spelling.trim() === segment.text.trim() ? segment : { ...segment, words: [] };
}
