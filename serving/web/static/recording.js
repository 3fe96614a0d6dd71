// A recording: the microphone's samples are saved as they come, and its text is shown while it is spoken.

import { api } from "./api.js";
import { clock, complain, ui } from "./dom.js";
import { claim, enqueue } from "./jobs.js";
import { library } from "./library.js";
import { Microphone, wavFile } from "./microphone.js";
import { chosenFields } from "./options.js";

const SAVE_SECONDS = 0.5; // the most that a crash can lose

let finish = null; // of the recording in progress
let isOpening = false;

export async function toggleRecording() {
  if (finish) return finish();
  if (isOpening) return;
  isOpening = true;
  await record().catch((error) => complain(error.message));
  isOpening = false;
}

/** What is on the page stays there until the microphone is really on. */
async function record() {
  const microphone = await Microphone.open();
  const { rate } = microphone;
  const take = library.add({ name: nextName(), isRecording: true, rate, fields: chosenFields() });
  claim(take);
  take.update({ state: "recording", status: "Listening…" });
  await library.show(take);
  const live = listen(take);
  let [unsaved, seconds] = [[], 0];
  const save = () => take.update({ sound: [...take.sound, Int16Array.from(unsaved.splice(0))] });

  finish = () => {
    finish = null;
    microphone.close();
    live.close();
    const file = wavFile([...take.sound, Int16Array.from(unsaved)], rate, take.name);
    take.report({ file, sound: [] });
    enqueue(take, chosenFields());
  };
  const onChunk = (chunk) => {
    live.send(chunk);
    if (unsaved.push(...chunk) >= SAVE_SECONDS * rate) save();
    ui.recorded.textContent = clock((seconds += chunk.length / rate));
    ui.recorder.style.setProperty("--level", Math.sqrt(Math.max(0, ...chunk) / 32768));
  };
  microphone.start(onChunk, () => {
    finish();
    complain("The microphone was disconnected. What it recorded is kept.");
  });
}

function nextName() {
  for (let count = 1; ; count++) {
    const name = count > 1 ? `recording-${count}.wav` : "recording.wav";
    if (!library.takes.some((take) => take.name === name)) return name;
  }
}

function listen(take) {
  const { model, language } = take.fields;
  return api.listen({
    rate: take.rate,
    transcription: { model, language },
    onEvent: liveText(take.draft),
    onLost: () => {
      take.report({ status: "Recording, without live text…" });
      complain("There is no live connection to the server. The recording goes on, and is transcribed when you finish.");
    },
  });
}

/** Returns a handler of realtime events, which gives the draft a paragraph for each turn. */
function liveText(draft) {
  const turns = new Map();
  return ({ type, item_id, audio_start_ms, text, delta, error }) => {
    if (error) complain(error.message);
    if (type.endsWith(".speech_started")) turns.set(item_id, { start: audio_start_ms / 1000, text: "", tentative: "" });
    const turn = turns.get(item_id);
    if (!turn || !/\.(tentative|delta|completed|failed)$/.test(type)) return;
    // A delta is mostly the start of the tentative text, whose rest stays until the next guess comes.
    turn.tentative = text ?? (delta && turn.tentative.startsWith(delta) ? turn.tentative.slice(delta.length) : "");
    turn.text += delta ?? "";
    draft.setTurn(turn);
  };
}
