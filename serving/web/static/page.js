// The page's controls, and its two jobs: a file, and the microphone.

import { Api, segmentOf } from "./api.js";
import { clock, complain, element, onFilesChosen, ui } from "./dom.js";
import { download } from "./downloads.js";
import { Draft } from "./draft.js";
import { liveText } from "./live.js";
import { Microphone } from "./microphone.js";
import { isAudioOf, pairFiles } from "./pairing.js";
import { refreshResult, showResult } from "./result.js";
import { Take } from "./takes.js";

const RETRY_MS = 2000;
const MAX_LISTED_SPEAKERS = 12;

const api = new Api();
const languageNames = new Intl.DisplayNames("en", { type: "language" });
const takes = [];
let models = [];
let shown = null; // the take on the page. The job, if there is one, is about it
let job = null;
let isOpeningMicrophone = false;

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
  if (api.key) (shown && !ui.retry.hidden ? ui.retry : ui.choose).focus();
}

function askForKey(message) {
  complain(message);
  ui["key-form"].hidden = false;
  ui.key.focus();
}

function reportFailure(error) {
  if (error.status === 401) askForKey("Enter this server's key, and try again.");
  else complain(error.message);
}

function listLanguages() {
  const chosen = ui.language.value;
  const options = chosenModel().languages.map(
    (code) => new Option(languageNames.of(code), code, false, code === chosen),
  );
  ui.language.replaceChildren(new Option("Detect", "auto"), ...options.sort((a, b) => a.text.localeCompare(b.text)));
}

// Showing a take

function show(take) {
  if (take && !takes.includes(take)) takes.push(take);
  shown = take;
  history.replaceState(take?.id, ""); // which a reload keeps
  take?.addEventListener("copy", reportCopy);
  complain("");
  showResult(take);
  listOthers();
  refresh();
}

function reportCopy({ target: take }) {
  if (take === shown) history.replaceState(take.id, "");
  complain(`Another tab has changed ${take.name}, so this tab's version is saved as a separate copy.`);
}

function listOthers() {
  const buttons = takes.filter((take) => take !== shown).map(buttonFor);
  ui.others.replaceChildren(...buttons.reverse());
  ui.earlier.hidden = !buttons.length;
}

function buttonFor(take) {
  return element("button", { onclick: () => switchTo(take).then(() => ui.title.focus(), reportFailure) }, take.name);
}

async function switchTo(take) {
  await take.load();
  endJob("Stopped");
  show(take);
}

function refresh() {
  ui.record.textContent = isRecording() ? "Stop" : "Record";
  ui.record.classList.toggle("recording", isRecording());
  refreshResult({ isBusy: Boolean(job), isRecording: isRecording() });
}

/** Brings back what the browser has saved, and shows what was on the page before a reload. */
async function restore() {
  takes.unshift(...(await Take.restore()));
  listOthers();
  const lastShown = takes.find(({ id }) => id === history.state);
  await lastShown?.load();
  if (lastShown && !shown) show(lastShown);
}

async function removeShown() {
  const take = shown;
  if (take.hasNoCopy && !confirm(`${take.name} has work that you have not downloaded. Remove it from this browser?`))
    return;
  takes.splice(takes.indexOf(take), 1);
  show(null);
  ui.choose.focus();
  await take.remove();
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
  Object.assign(take, { draft: new Draft(), status: "Uploading…", progress: null });
  show(take);
  const { id: model, word_timestamps } = chosenModel();
  const speakers = ui.diarize.checked ? { diarize: true, speakers: ui["speaker-count"].value } : {};
  const fields = { model, word_timestamps, language: ui.language.value, include: "transcript", ...speakers };
  try {
    for await (const event of api.transcribe(take.file, fields, signal)) {
      if (event.type === "transcript.text.done") return finish(take, event);
      if (event.type === "progress") {
        take.progress = event.duration ? event.done / event.duration : null;
        take.status = `${activity} ${clock(event.done)}${event.duration ? ` of ${clock(event.duration)}` : ""}`;
      } else if (event.type === "transcript.text.delta") {
        take.draft.append(segmentOf(event));
      }
      refresh();
    }
  } catch (error) {
    if (signal.aborted) return;
    endJob("Stopped");
    reportFailure(error);
  }
}

function finish(take, { transcript, languages, warnings, text }) {
  const facts = ["Done", ...languages.map(({ code }) => languageNames.of(code))];
  take.finish({ ...transcript, warnings });
  endJob(text ? facts.join(" · ") : "No speech was found");
  showResult(take);
  refresh();
  take.keep();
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
  const take = new Take(`recording${count ? `-${count + 1}` : ""}.wav`, {
    isRecording: true,
    hasNoCopy: true,
    status: "Listening…",
  });
  signal.addEventListener("abort", () => {
    take.file = microphone.toFile(take.name);
    take.keep();
  });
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

/** Opens each saved transcript beside its audio. Without any, it transcribes the first file. */
async function openFiles(files) {
  if (!files.length || ui.source.disabled) return;
  const lacksAudio = shown?.isDone && !shown.file;
  const { pairs, others } = pairFiles(files);
  if (lacksAudio && others.length === 1 && !pairs.length && isAudioOf(others[0].name, shown.name))
    return addAudio(others[0]);
  const waiting = others.map((file) => new Take(file.name, { file, status: "Not transcribed yet" }));
  takes.push(...waiting);
  listOthers();
  if (!pairs.length) transcribe(waiting.shift());
  for (const { saved, audio } of pairs) await openSaved(saved, audio);
  if (waiting.length) complain("Files are transcribed one at a time. The rest are listed under “Other files”.");
}

async function openSaved(saved, audio) {
  const transcript = JSON.parse(await api.render(saved, "json", saved.name));
  const namesake = takes.findLast((take) => isAudioOf(take.name, saved.name));
  await namesake?.load();
  const take = new Take(saved.name, { file: audio ?? namesake?.file ?? null, status: "Opened" });
  take.finish(transcript);
  await switchTo(take);
  take.keep();
}

function addAudio(file) {
  shown.file = file;
  shown.keep();
  refresh();
}

// The controls

ui["key-form"].addEventListener("submit", (event) => {
  event.preventDefault();
  api.key = ui.key.value.trim();
  if (/^[!-~]+$/.test(api.key)) connect();
  else complain("That key is wrong.");
});
ui.model.addEventListener("change", listLanguages);
ui.diarize.addEventListener("change", () => (ui["speaker-count"].hidden = !ui.diarize.checked));
for (let count = 2; count <= MAX_LISTED_SPEAKERS; count++)
  ui["speaker-count"].add(new Option(`${count} people`, count));
onFilesChosen(ui.choose, ui.file, (files) => openFiles(files).catch(reportFailure));
onFilesChosen(ui["add-audio"], ui.audio, ([file]) => addAudio(file));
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
ui.remove.addEventListener("click", ({ detail: clicks }) => clicks > 1 || removeShown().catch(reportFailure));
ui.downloads.addEventListener("click", ({ target }) => {
  if (target.matches("button")) download(api, shown, target.value).then(() => complain(""), reportFailure);
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") openFiles([...event.dataTransfer.files]).catch(reportFailure);
  });
}
addEventListener("beforeunload", (event) => {
  if (takes.some((take) => take.isAtRisk)) event.preventDefault();
});

connect();
Take.watchOtherTabs(takes);
restore().catch(() => {}); // a browser that has no storage starts empty, and each take says that it is not saved
