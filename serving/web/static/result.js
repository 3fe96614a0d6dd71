// Draws the library: the list of takes, the card of the one that is shown, and the recorder.

import { arrange, assign, clock, element, ui } from "./dom.js";
import { showDownloads } from "./downloads.js";
import { Draft } from "./draft.js";
import { Editor } from "./editor.js";
import { library } from "./library.js";
import { showPlayer } from "./player.js";
import { reportFailure } from "./server.js";

const KEEPING = {
  yes: "Saved in this browser",
  writing: "Saved in this browser", // within milliseconds, and any other text would flicker at each key
  "writing-audio": "Saving…",
  "no-audio": "Saved in this browser, but not its audio",
  failed: "This browser cannot save it: download the JSON before you leave",
  removed: "No longer saved: it was removed in another tab",
};

const editor = new Editor();
const noDraft = new Draft();
const buttons = new WeakMap(); // by take
let drawn = null; // the take whose button has been scrolled to

const statusOf = (take) => (take.isActive && !take.job ? "Busy in another tab" : take.status);

export function draw() {
  const { takes, shown } = library;
  const isRecording = takes.some(({ job, state }) => job && state === "recording");
  assign(ui.record, { textContent: isRecording ? "Stop" : "Record", className: isRecording ? "recording" : "" });
  assign(ui.recorder, { hidden: !isRecording });
  assign(ui.files, { hidden: takes.every((take) => take === shown) });
  arrange(ui.files, takes.map(buttonFor).reverse());
  if (shown && shown !== drawn) ui.files.scrollTo(buttonFor(shown).offsetLeft - 24, buttonFor(shown).offsetTop - 4);
  drawn = shown;
  assign(ui.result, { hidden: !shown });
  document.body.classList.toggle("with-result", Boolean(shown));
  assign(ui.again, { hidden: !shown?.file || shown.isActive });
  assign(ui["redact-copy"], { hidden: shown?.state !== "done" });
  editor.show(shown?.draft ?? noDraft);
  showPlayer(shown);
  if (shown) drawCard(shown);
}

function buttonFor(take) {
  if (!buttons.has(take)) {
    const onclick = () => library.show(take).then(() => ui.title.focus(), reportFailure);
    buttons.set(take, element("button", { onclick }, element("b", {}), " ", element("small", {})));
  }
  const button = buttons.get(take);
  assign(button, { ariaCurrent: String(take === library.shown) });
  assign(button.firstChild, { textContent: library.labelOf(take) });
  assign(button.lastChild, { textContent: statusOf(take), className: take.problem ? "failed" : "" });
  return button;
}

function drawCard(take) {
  const { file, state, job, progress, draft, isActive, isRecording } = take;
  const keeping = state === "recording" && take.keeping === "writing-audio" ? "writing" : take.keeping;
  assign(ui.title, { textContent: library.labelOf(take) });
  assign(ui.status, { textContent: statusOf(take) });
  assign(ui.kept, { textContent: KEEPING[keeping], className: keeping });
  if (progress === null) ui.progress.removeAttribute("value");
  else ui.progress.value = progress;
  const isShown = {
    job: job && state !== "recording",
    retry: state === "stopped" && file,
    "add-audio": !isActive && !file,
    "show-more": !isActive,
    "ask-again": file,
    "ask-redact": state === "done",
    "replace-audio": file && !isRecording,
  };
  for (const [id, shows] of Object.entries(isShown)) assign(ui[id], { hidden: !shows });
  showDownloads(take);
  const warnings = (draft.head?.warnings ?? []).map(({ message, start }) =>
    start === null ? message : `${clock(start)}: ${message}`,
  );
  if (ui.warnings.textContent !== warnings.join(""))
    ui.warnings.replaceChildren(...warnings.map((text) => element("li", {}, text)));
}
