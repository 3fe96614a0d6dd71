// The page's controls, and its two jobs: a file, and the microphone.

import { Api } from "./api.js";
import { Microphone } from "./microphone.js";
import { TranscriptView, clock, element } from "./transcript.js";

const RETRY_MS = 2000;

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
const api = new Api();
const languageNames = new Intl.DisplayNames("en", { type: "language" });
const view = new TranscriptView(ui.transcript, ui.player, () => {
  ui.player.play().catch((error) => error.name === "AbortError" || complain("This browser cannot play this file."));
});
let models = [];
let job = new AbortController(); // there is one at a time
let stopRecording = null;

const complain = (message) => (ui.problem.textContent = message);
const chosenModel = () => models[ui.model.selectedIndex];

async function connect() {
  try {
    models = await api.speechModels();
  } catch (error) {
    if (error.status !== 401) {
      complain(`Waiting for the server: ${error.message}`);
      return setTimeout(connect, RETRY_MS);
    }
    complain(api.key && "That key is wrong.");
    ui["key-form"].hidden = false;
    return ui.key.focus();
  }
  ui["key-form"].hidden = true;
  if (!models.length) return complain("This server has no speech model.");
  complain("");
  ui.model.replaceChildren(...models.map(({ id }) => new Option(id)));
  listLanguages();
  ui.source.disabled = false;
  if (api.key) ui.choose.focus();
}

function listLanguages() {
  const chosen = ui.language.value;
  const options = chosenModel().languages.map((code) => new Option(languageNames.of(code), code, false, code === chosen));
  ui.language.replaceChildren(new Option("Detect", ""), ...options.sort((a, b) => a.text.localeCompare(b.text)));
}

/** Ends the job before, and clears what it left. */
function begin(title, status) {
  job.abort();
  job = new AbortController();
  complain("");
  ui.title.textContent = title;
  ui.status.textContent = status;
  ui.warnings.replaceChildren();
  ui.player.pause();
  ui.result.hidden = false;
  ui.downloads.hidden = ui.player.hidden = ui.legend.hidden = ui.cancel.hidden = true;
  return job.signal;
}

function fail(error, signal) {
  if (signal.aborted) return;
  job.abort();
  complain(error.message);
  ui.status.textContent = "Stopped";
  ui.cancel.hidden = true;
  ui.result.hidden = !ui.transcript.textContent;
}

function link(node, property, blob) {
  URL.revokeObjectURL(node[property]);
  node[property] = URL.createObjectURL(blob);
}

/** With `hasLiveText`, what is on the page stays until there is something to replace it. */
async function transcribe(file, hasLiveText = false) {
  const signal = begin(file.name, hasLiveText ? "Timing the words…" : "Transcribing…");
  if (!hasLiveText) view.clear();
  link(ui.player, "src", file);
  ui.player.hidden = ui.cancel.hidden = false;
  const { id: model, word_timestamps } = chosenModel();
  const fields = { model, word_timestamps, language: ui.language.value, include: "subtitles" };
  try {
    for await (const event of api.transcribe(file, fields, signal)) {
      if (hasLiveText) view.clear();
      hasLiveText = false;
      if (event.type === "transcript.text.done") return finish(file, event);
      view.addSegment(event);
      ui.legend.hidden = false;
      ui.status.textContent = `Transcribing… ${clock(event.end)}`;
    }
  } catch (error) {
    fail(error, signal);
  }
}

function finish(file, { text, srt, vtt, languages, warnings }) {
  const facts = ["Done", ...languages.map(({ code }) => languageNames.of(code))];
  ui.status.textContent = text ? facts.join(" · ") : "No speech was found";
  for (const [format, content] of Object.entries({ srt, vtt, txt: `${text}\n` })) {
    link(ui[format], "href", new Blob([content], { type: "application/octet-stream" }));
    ui[format].download = `${file.name.replace(/\.[^.]*$/, "")}.${format}`;
  }
  for (const { message, start } of warnings) {
    ui.warnings.append(element("li", {}, start === null ? message : `${clock(start)}: ${message}`));
  }
  ui.downloads.hidden = !text;
  ui.cancel.hidden = true;
}

async function record() {
  const signal = begin("Recording", "Waiting for the microphone…");
  view.clear();
  try {
    const microphone = await Microphone.open(signal);
    const stop = () => transcribe(microphone.toFile("recording.wav"), true);
    const send = await api.listen({
      rate: microphone.rate,
      transcription: { model: chosenModel().id, language: ui.language.value },
      onEvent: liveText(),
      onLost: stop,
      signal,
    });
    microphone.start((chunk) => {
      send(chunk);
      ui.record.style.setProperty("--level", Math.sqrt(Math.max(0, ...chunk) / 32768));
    });
    ui.status.textContent = "Listening…";
    showRecording(stop);
    signal.addEventListener("abort", () => showRecording(null));
  } catch (error) {
    fail(error, signal);
  }
}

/** A handler of realtime events, which gives each turn a passage. */
function liveText() {
  const unwrittenStarts = new Map();
  return ({ type, item_id, audio_start_ms, delta, error }) => {
    if (error) complain(error.message);
    if (type.endsWith(".speech_started")) unwrittenStarts.set(item_id, audio_start_ms / 1000);
    if (!type.endsWith(".delta")) return;
    if (unwrittenStarts.has(item_id)) view.startPassage(unwrittenStarts.get(item_id));
    unwrittenStarts.delete(item_id);
    view.addText(delta);
  };
}

function showRecording(stop) {
  stopRecording = stop;
  ui.record.textContent = stop ? "Stop" : "Record";
  ui.record.classList.toggle("recording", Boolean(stop));
}

ui["key-form"].addEventListener("submit", (event) => {
  event.preventDefault();
  api.key = ui.key.value.trim();
  if (/^[!-~]+$/.test(api.key)) connect();
  else complain("That key is wrong.");
});
ui.model.addEventListener("change", listLanguages);
ui.choose.addEventListener("click", () => ui.file.click());
ui.file.addEventListener("change", () => {
  if (ui.file.files.length) transcribe(ui.file.files[0]);
  ui.file.value = ""; // so that the same file can be chosen again
});
ui.record.addEventListener("click", () => (stopRecording ?? record)());
ui.cancel.addEventListener("click", () => {
  job.abort();
  ui.status.textContent = "Cancelled";
  ui.cancel.hidden = true;
  ui.choose.focus();
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    const [file] = event.dataTransfer.files;
    if (type === "drop" && file && !ui.source.disabled) transcribe(file);
  });
}

connect();
