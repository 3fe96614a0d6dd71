// The page's controls. They change the library and its takes, and the page is drawn from those.

import { api } from "./api.js";
import { lacksCuts } from "./cues.js";
import { complain, onClick, onFilesChosen, ui } from "./dom.js";
import { download } from "./downloads.js";
import { Draft } from "./draft.js";
import { REDACTED, end, enqueue, takeOverJobs } from "./jobs.js";
import { library } from "./library.js";
import { openFiles } from "./opening.js";
import { chosenFields, fieldsForRetry, showAllOptions } from "./options.js";
import { toggleRecording } from "./recording.js";
import { draw } from "./result.js";
import { reportFailure, serverReady } from "./server.js";

const askedForCuts = new WeakSet();

/** Release 0.2.0 saved its drafts without cuts. */
async function completeCuts(take) {
  const draft = take?.draft;
  if (!draft || askedForCuts.has(draft) || !askedForCuts.add(draft) || !lacksCuts(draft)) return;
  await serverReady();
  const { cuts, cut_with } = await api.renderJson(JSON.stringify(draft.toTranscript()), take.name);
  if (!take.isStale && !take.isRemoved) draft.complete({ cuts, cut_with });
}

function retry(take, fields) {
  complain("");
  enqueue(take, fields);
}

/** A finished transcript stays as it is, and the new one is a take of its own. */
function transcribeAgain() {
  const { name, file, isRecording, state } = library.shown;
  const take = state === "done" ? library.add({ name, file, isRecording }) : library.shown;
  retry(take, chosenFields());
  showNext(take);
}

/** The copy has the corrections, and the audio as it was, to check it by. */
async function redactCopy() {
  const { name, file, isRecording, draft } = library.shown;
  const { redact, language } = chosenFields();
  if (!redact) return complain("First tick what is to be redacted.");
  const options = { redact, ...(language !== "auto" && { subtitle_language: language }) }; // subtitles may state none
  ui["redact-copy"].disabled = true;
  try {
    const redacted = Draft.of(await api.renderJson(JSON.stringify(draft.toTranscript()), name, options));
    const outcome = { draft: redacted, fields: { redact }, state: "done", status: REDACTED };
    await showNext(library.add({ name, file, isRecording, ...outcome }));
  } finally {
    ui["redact-copy"].disabled = false;
  }
}

async function showNext(take) {
  showAllOptions(false);
  await library.show(take);
  ui.title.focus();
}

function askForOptions(first) {
  ui.more.hidePopover();
  showAllOptions(true);
  first.focus();
}

function removeShown() {
  const take = library.shown;
  const contents = [take.isRecording && "recording", take.draft.paragraphs.length && "text"].filter(Boolean);
  const question = `Remove ${library.labelOf(take)}? Its ${contents.join(" and ")} will be gone, unless downloaded.`;
  if (contents.length && !confirm(question)) return;
  take.markRemoved();
  library.remove(take).catch(reportFailure);
  ui.choose.focus();
}

function open(files) {
  if (ui.source.disabled) return complain("The server is not ready for files yet.");
  showAllOptions(false);
  openFiles(files).catch(reportFailure);
}

onFilesChosen([ui.choose], ui.file, open);
onFilesChosen([ui["add-audio"], ui["replace-audio"]], ui.audio, ([file]) => {
  complain("");
  library.shown.update({ file });
});
onClick(ui.record, () => {
  showAllOptions(false);
  toggleRecording();
});
onClick(ui.finish, toggleRecording);
onClick(ui.retry, () => retry(library.shown, fieldsForRetry(library.shown)));
onClick(ui.cancel, () => {
  end(library.shown, { status: "Cancelled" });
  ui.retry.focus();
});
onClick(ui["ask-again"], () => askForOptions(ui.language));
onClick(ui["ask-redact"], () => askForOptions(ui.redact.querySelector("input")));
onClick(ui["redact-copy"], () => redactCopy().catch(reportFailure));
onClick(ui.again, transcribeAgain);
onClick(ui.remove, removeShown);
onClick(ui.dismiss, () => complain(""));
for (const menu of [ui.downloads, ui.more])
  menu.addEventListener("click", ({ target }) => target.closest("button") && menu.hidePopover());
for (const button of ui.downloads.querySelectorAll("button[value]"))
  onClick(button, () => download(library.shown, button.value).catch(reportFailure));
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover" && event.dataTransfer.types.includes("Files"));
    if (type === "drop" && event.dataTransfer.files.length) open([...event.dataTransfer.files]);
  });
}
addEventListener("beforeunload", (event) => {
  if (library.takes.some((take) => take.isAtRisk)) event.preventDefault();
});
library.addEventListener("change", () => {
  draw();
  if (navigator.locks) takeOverJobs();
  completeCuts(library.shown).catch(reportFailure);
});

draw();
serverReady();
// A browser that has no storage starts empty, and each take says that it is not saved.
library.restore().then(takeOverJobs, () => {});
