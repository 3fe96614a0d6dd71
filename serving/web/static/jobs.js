// The queue. Files are transcribed one at a time, and a recording at once, since its speaker is waiting.
// The tab that has a take's job holds a lock of its id. When that tab closes or reloads, the next in line takes over.

import { api, segmentOf } from "./api.js";
import { clock, complain, languageName } from "./dom.js";
import { Draft } from "./draft.js";
import { library } from "./library.js";
import { serverReady } from "./server.js";

export const REDACTED = "Text redacted: read it before you send it";

const awaited = new Set(); // the takes whose lock this tab is in line for
let loading = null; // of the last take that was taken over

// Browsers have no locks over plain HTTP. There a page takes over only as it loads, at worst into a copy.
const withLock = (take, work) => navigator.locks?.request(take.id, work) ?? work();

/** Gives the take a job, and returns a promise of its end. */
function begin(take) {
  const { signal } = (take.job = new AbortController());
  return new Promise((resolve) => signal.addEventListener("abort", () => resolve(take.saving)));
}

/** Makes this tab the one that works on the take. */
export function claim(take) {
  if (take.job) return;
  const ended = begin(take);
  withLock(take, () => ended);
}

export function enqueue(take, fields = take.fields) {
  claim(take);
  take.update({ state: "waiting", status: "Waiting its turn", problem: "", fields, progress: null });
  advance();
}

/** Ends the job. The take keeps its audio and its text so far. */
export function end(take, changes) {
  const { job } = take;
  take.update({ state: "stopped", ...changes, job: null });
  job.abort();
  advance();
}

/** Gets in line for the jobs that this tab does not have. */
export function takeOverJobs() {
  for (const take of library.takes.filter((each) => each.isActive && !each.job && !awaited.has(each))) {
    awaited.add(take);
    withLock(take, () => takeOver(take)).finally(() => awaited.delete(take));
  }
}

async function takeOver(take) {
  take.isStale = true;
  await (loading = Promise.allSettled([loading]).then(() => take.load())); // in turn, so that the queue keeps its order
  if (take.isRemoved) take.report({ state: "stopped" });
  if (!take.isActive || take.job) return;
  const ended = begin(take);
  if (take.state === "recording") complain("The recording ended when its page was left. What it had is kept.");
  if (take.file) enqueue(take);
  else end(take, { status: "Stopped: the browser could not keep its audio" });
  await ended;
}

function advance() {
  const own = (state) => library.takes.filter((take) => take.job && take.state === state);
  for (const take of own("waiting")) if (take.isRecording || !own("running").length) run(take);
}

async function run(take) {
  const { signal } = take.job;
  take.update({ state: "running", status: "Waiting for the server…" });
  try {
    await serverReady();
    signal.throwIfAborted();
    end(take, await transcribe(take, signal));
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401) return run(take); // which asks for the key
    const problem = error.message.includes(take.name) ? error.message : `${take.name}: ${error.message}`;
    end(take, { status: "Stopped", problem });
    complain(problem);
  }
}

/** Returns the changes that make the take done. Text from before stays until the new text has got as far. */
async function transcribe(take, signal) {
  const draft = new Draft();
  take.report({ status: "Uploading…" });
  for await (const event of api.transcribe(take.file, { ...take.fields, include: "transcript" }, signal)) {
    signal.throwIfAborted();
    if (event.type === "transcript.text.done") return outcome(event, take.fields);
    if (event.type === "progress") {
      const { done, duration } = event;
      const status = `Transcribing… ${clock(done)}${duration ? ` of ${clock(duration)}` : ""}`;
      take.report({ status, progress: duration ? done / duration : null });
    } else if (event.type === "transcript.text.delta") {
      draft.append(segmentOf(event));
      if (take.draft !== draft && draft.end >= take.draft.end) take.update({ draft });
    }
  }
}

function outcome({ transcript, languages, warnings, text }, { redact }) {
  const target = transcript.translated_into;
  const spoken = target ? [transcript.language] : languages.map(({ code }) => code);
  const facts = [
    "Done",
    ...spoken.filter(Boolean).map(languageName),
    target && `Translated into ${languageName(target)}`,
    redact && REDACTED,
  ];
  const status = text ? facts.filter(Boolean).join(" · ") : "No speech was found";
  return { state: "done", status, draft: Draft.of({ ...transcript, warnings }) };
}
