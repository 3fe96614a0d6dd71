// The page's controls, and its two jobs: a file, and the microphone.

import { Api } from "./api.js";
import { Microphone } from "./microphone.js";
import { Take } from "./takes.js";
import { TranscriptView, clock, element } from "./transcript.js";

const RETRY_MS = 2000;

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
const api = new Api();
const languageNames = new Intl.DisplayNames("en", { type: "language" });
const view = new TranscriptView(ui.transcript, ui.player, () => {
  ui.player.play().catch((error) => error.name === "AbortError" || complain("This browser cannot play this file."));
});
const takes = [];
let models = [];
let shown = null; // the take on the page. The job, if there is one, is about it
let job = null;
let isOpeningMicrophone = false;

const complain = (message) => (ui.problem.textContent = message);
const chosenModel = () => models[ui.model.selectedIndex];
const isRecording = () => Boolean(job) && !shown.file;

async function connect() {
  try {
    models = await api.speechModels();
  } catch (error) {
    if (error.status === 401) return askForKey(api.key && "That key is wrong.");
    complain(`Waiting for the server. ${error.status ? error.message : ""}`);
    return setTimeout(connect, RETRY_MS);
  }
  ui["key-form"].hidden = true;
  if (!models.length) return complain("This server has no speech model.");
  complain("");
  ui.model.replaceChildren(...models.map(({ id }) => new Option(id, id, false, id === ui.model.value)));
  listLanguages();
  ui.source.disabled = false;
  if (api.key) (shown ? ui.retry : ui.choose).focus();
}

function askForKey(message) {
  complain(message);
  ui["key-form"].hidden = false;
  ui.key.focus();
}

function listLanguages() {
  const chosen = ui.language.value;
  const options = chosenModel().languages.map((code) => new Option(languageNames.of(code), code, false, code === chosen));
  ui.language.replaceChildren(new Option("Detect", ""), ...options.sort((a, b) => a.text.localeCompare(b.text)));
}

// Showing a take

function show(take) {
  if (!takes.includes(take)) takes.push(take);
  shown = take;
  complain("");
  view.clear();
  if (take.showsLiveText) take.turns.forEach(({ start, text }) => view.addText(text, start));
  else take.segments.forEach((segment) => view.addSegment(segment));
  const buttons = takes.filter((other) => other !== take).map(buttonFor);
  ui.others.replaceChildren(...buttons);
  ui.earlier.hidden = !buttons.length;
  refresh();
}

function buttonFor(take) {
  const onclick = () => {
    endJob("Stopped");
    show(take);
  };
  return element("button", { onclick }, take.name);
}

/** Brings everything but the transcript into line with the take. */
function refresh() {
  const { name, file, status, progress, result } = shown;
  ui.result.hidden = false;
  ui.title.textContent = name;
  ui.status.textContent = status;
  ui.progress.hidden = ui.cancel.hidden = !job || isRecording();
  if (progress === null) ui.progress.removeAttribute("value");
  else ui.progress.value = progress;
  ui.retry.hidden = Boolean(job || result);
  ui.legend.hidden = shown.showsLiveText || !shown.segments.length;
  ui.record.textContent = isRecording() ? "Stop" : "Record";
  ui.record.classList.toggle("recording", isRecording());
  ui.stop.hidden = !isRecording();
  ui.player.hidden = !file;
  if (!file) ui.player.pause();
  else if (ui.player.src !== shown.urlOf(file)) ui.player.src = shown.urlOf(file);
  for (const [suffix, content] of Object.entries(shown.downloads)) {
    ui[suffix].hidden = !content || (Boolean(job) && suffix !== "wav");
    if (ui[suffix].hidden) continue;
    Object.assign(ui[suffix], { href: shown.urlOf(content), download: `${name.replace(/\.[^.]*$/, "")}.${suffix}` });
  }
  const warnings = (result?.warnings ?? []).map(({ message, start }) => (start === null ? message : `${clock(start)}: ${message}`));
  ui.warnings.replaceChildren(...warnings.map((text) => element("li", {}, text)));
}

// The jobs

/** Ends the job, if there is one. Its take keeps its audio and its text so far. */
function endJob(status) {
  if (!job) return;
  job.abort();
  job = null;
  shown.status = status;
  refresh();
}

async function transcribe(take) {
  endJob("Stopped");
  const { signal } = (job = new AbortController());
  const activity = take.turns.length ? "Timing the words…" : "Transcribing…";
  Object.assign(take, { segments: [], status: "Uploading…", progress: null });
  show(take);
  const { id: model, word_timestamps } = chosenModel();
  const fields = { model, word_timestamps, language: ui.language.value, include: "subtitles" };
  try {
    for await (const event of api.transcribe(take.file, fields, signal)) {
      if (event.type === "transcript.text.done") return finish(take, event);
      if (event.type === "progress") {
        take.progress = event.duration ? event.done / event.duration : null;
        take.status = `${activity} ${clock(event.done)}${event.duration ? ` of ${clock(event.duration)}` : ""}`;
      } else {
        take.segments.push(event);
        if (!take.showsLiveText) view.addSegment(event);
      }
      refresh();
    }
  } catch (error) {
    if (signal.aborted) return;
    endJob("Stopped");
    if (error.status === 401) askForKey("The server's key has changed. Enter the new one, and try again.");
    else complain(error.message);
  }
}

function finish(take, result) {
  const hadLiveText = take.showsLiveText;
  const facts = ["Done", ...result.languages.map(({ code }) => languageNames.of(code))];
  take.result = result;
  endJob(result.text ? facts.join(" · ") : "No speech was found");
  if (!hadLiveText) return;
  view.clear();
  take.segments.forEach((segment) => view.addSegment(segment));
}

/** What is on the page stays there until the microphone is really on. */
async function record() {
  const recording = new AbortController();
  const { signal } = recording;
  isOpeningMicrophone = true;
  const microphone = await Microphone.open(signal).catch((error) => void complain(error.message));
  isOpeningMicrophone = false;
  if (!microphone) return;

  endJob("Stopped");
  job = recording;
  const count = takes.filter((take) => take.isRecording).length;
  const take = Object.assign(new Take(`recording${count ? `-${count + 1}` : ""}.wav`), { status: "Listening…" });
  signal.addEventListener("abort", () => (take.file = microphone.toFile(take.name)));
  show(take);
  const send = api.listen({
    rate: microphone.rate,
    transcription: { model: chosenModel().id, language: ui.language.value },
    onEvent: liveText(take),
    onLost: () => {
      take.status = "Recording, without live text…";
      refresh();
      complain("There is no live connection to the server. The recording goes on, and is transcribed when you stop.");
    },
    signal,
  });
  const onChunk = (chunk) => {
    send(chunk);
    ui.record.style.setProperty("--level", Math.sqrt(Math.max(0, ...chunk) / 32768));
  };
  microphone.start(onChunk, () => {
    transcribe(take);
    complain("The microphone was disconnected. What it recorded is kept.");
  });
}

/** A handler of realtime events, which gives each turn a passage. */
function liveText(take) {
  const turns = new Map();
  return ({ type, item_id, audio_start_ms, delta, error }) => {
    if (error) complain(error.message);
    if (type.endsWith(".speech_started")) turns.set(item_id, { start: audio_start_ms / 1000, text: "" });
    if (!type.endsWith(".delta")) return;
    const turn = turns.get(item_id);
    if (!turn.text) take.turns.push(turn);
    view.addText(delta, turn.text ? null : turn.start);
    turn.text += delta;
  };
}

function openFiles([file, ...others]) {
  if (!file || ui.source.disabled) return;
  transcribe(new Take(file.name, file));
  if (!others.length) return;
  takes.push(...others.map((other) => Object.assign(new Take(other.name, other), { status: "Not transcribed yet" })));
  show(shown);
  complain("Files are transcribed one at a time. The others are listed under “Also on this page”.");
}

// The controls

ui["key-form"].addEventListener("submit", (event) => {
  event.preventDefault();
  api.key = ui.key.value.trim();
  if (/^[!-~]+$/.test(api.key)) connect();
  else complain("That key is wrong.");
});
ui.model.addEventListener("change", listLanguages);
ui.choose.addEventListener("click", () => ui.file.click());
ui.file.addEventListener("change", () => {
  openFiles(ui.file.files);
  ui.file.value = ""; // so that the same file can be chosen again
});
for (const button of [ui.record, ui.stop]) {
  button.addEventListener("click", ({ detail: clicks }) => {
    if (clicks > 1 || isOpeningMicrophone) return;
    if (isRecording()) transcribe(shown);
    else record();
  });
}
ui.cancel.addEventListener("click", ({ detail: clicks }) => {
  if (clicks > 1) return; // it takes the place of Stop
  endJob("Cancelled");
  ui.retry.focus();
});
ui.retry.addEventListener("click", ({ detail: clicks }) => clicks > 1 || transcribe(shown));
ui.downloads.addEventListener("click", ({ target }) => (shown.isSaved ||= target.matches("a")));
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") openFiles(event.dataTransfer.files);
  });
}
addEventListener("beforeunload", (event) => {
  if (takes.some((take) => take.isAtRisk)) event.preventDefault();
});

connect();
