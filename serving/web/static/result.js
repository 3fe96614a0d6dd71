// The card that shows a take.

import { clock, element, ui } from "./dom.js";
import { showDownloads } from "./downloads.js";
import { Draft } from "./draft.js";
import { Editor } from "./editor.js";
import { showTurn } from "./live.js";

const KEEPING = {
  writing: "Saved in this browser",
  yes: "Saved in this browser",
  failed: "This browser cannot save it: download the JSON before you leave",
};

const editor = new Editor();
let take = null;
let playerFile = null;

/** Shows a take's text from its start, or nothing. */
export function showResult(next) {
  take?.removeEventListener("keeping", showKeeping);
  take = next;
  take?.addEventListener("keeping", showKeeping);
  editor.show(!take || take.showsLiveText ? new Draft() : take.draft);
  take?.turns.forEach(showTurn);
}

/** Brings everything but the text into line with the take. */
export function refreshResult({ isBusy, isRecording }) {
  ui.result.hidden = !take;
  loadPlayer(take?.file ?? null);
  if (!take) return;
  const { name, file, status, progress, isDone, draft } = take;
  ui.title.textContent = name;
  ui.status.textContent = status;
  ui.progress.hidden = ui.cancel.hidden = !isBusy || isRecording;
  if (progress === null) ui.progress.removeAttribute("value");
  else ui.progress.value = progress;
  ui.stop.hidden = ui["live-note"].hidden = !isRecording;
  ui.retry.hidden = isBusy || isDone || !file;
  ui["add-audio"].hidden = isBusy || Boolean(file);
  ui.remove.hidden = isBusy;
  showKeeping();
  showDownloads(take, isBusy);
  const warnings = (draft.head?.warnings ?? []).map(({ message, start }) =>
    start === null ? message : `${clock(start)}: ${message}`,
  );
  ui.warnings.replaceChildren(...warnings.map((text) => element("li", {}, text)));
}

function showKeeping() {
  ui.kept.textContent = KEEPING[take.keeping] ?? "";
  ui.kept.className = take.keeping;
}

function loadPlayer(file) {
  ui.player.hidden = !file;
  if (file === playerFile) return;
  playerFile = file;
  ui.player.pause();
  URL.revokeObjectURL(ui.player.src);
  if (file) ui.player.src = URL.createObjectURL(file);
}
