// Files that are dropped or chosen: saved transcripts open beside their audio, and the rest join the queue.

import { api } from "./api.js";
import { complain } from "./dom.js";
import { Draft } from "./draft.js";
import { enqueue } from "./jobs.js";
import { library } from "./library.js";
import { chosenFields } from "./options.js";
import { fitsLength, lengthOf } from "./player.js";
import { reportFailure } from "./server.js";
import { stemOf } from "./takes.js";

const isTranscript = ({ name }) => /\.(json|srt|vtt|ass|ssa|ttml|dfxp)$/i.test(name);

/** As talk.mp3 is of talk.json, talk.mp3.json, talk.en.srt and talk.redacted.json. */
function isAudioOf(audioName, savedName) {
  const stem = stemOf(savedName).replace(/\.redacted$/, "");
  return audioName === stem || [stem, stem.replace(/\.[a-z]{2}(-\w+)?$/, "")].includes(stemOf(audioName));
}

/** Files go together by name. So do two that come alone. */
function pairFiles(files) {
  const recordings = files.filter((file) => !isTranscript(file));
  const pairs = files.filter(isTranscript).map((saved) => {
    const audio = recordings.find(({ name }) => files.length === 2 || isAudioOf(name, saved.name));
    return { saved, audio };
  });
  return { pairs, others: recordings.filter((file) => !pairs.some(({ audio }) => audio === file)) };
}

export async function openFiles(files) {
  const { shown } = library;
  const { pairs, others } = pairFiles(files);
  const lacksAudio = shown && !shown.file && !shown.isActive;
  if (lacksAudio && files.length === 1 && others.length && isAudioOf(files[0].name, shown.name))
    return shown.update({ file: files[0] });
  const queued = others.map((file) => library.add({ name: file.name, file }));
  for (const take of queued) enqueue(take, chosenFields());
  if (queued.length) await library.show(queued[0]);
  const failures = [];
  for (const { saved, audio } of pairs) await openSaved(saved, audio).catch((error) => failures.push(error));
  failures.forEach(reportFailure); // last, since showing a take clears the message
}

async function openSaved(saved, audio) {
  const { name } = saved;
  const draft = Draft.of(await api.renderJson(saved, name));
  if (!draft.paragraphs.length) throw new Error(`${name} has no text.`);
  const namesakes = audio ? [] : await namesakesOf(name);
  const fitting = namesakes.find(({ seconds }) => fitsLength(draft, seconds))?.take;
  const status = fitting ? `Opened, with the audio of ${library.labelOf(fitting)}` : "Opened";
  await library.show(library.add({ name, file: audio ?? fitting?.file ?? null, draft, state: "done", status }));
  if (namesakes.length && !fitting) complain(`The saved audio of that name has another length than ${name}.`);
}

/** Returns the takes whose audio may be this transcript's, newest first, each with that audio's length. */
async function namesakesOf(name) {
  const namesakes = library.takes.filter((take) => isAudioOf(take.name, name)).reverse();
  await Promise.all(namesakes.map((take) => take.load()));
  const measured = async (take) => ({ take, seconds: (await lengthOf(take.file)) ?? take.draft.head?.duration });
  return Promise.all(namesakes.filter(({ file }) => file).map(measured));
}
