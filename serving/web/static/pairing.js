// Which of several files are saved transcripts, and which audio goes with each.

import { stemOf } from "./takes.js";

const isTranscript = ({ name }) => /\.(json|srt|vtt|ass|ssa|ttml|dfxp)$/i.test(name);

/** As talk.mp3 is of talk.json, talk.mp3.json and talk.en.srt. */
export function isAudioOf(audioName, savedName) {
  const stem = stemOf(savedName);
  return audioName === stem || [stem, stem.replace(/\.[a-z]{2}(-\w+)?$/, "")].includes(stemOf(audioName));
}

/** Files go together by name. So do two that come alone. */
export function pairFiles(files) {
  const recordings = files.filter((file) => !isTranscript(file));
  const pairs = files.filter(isTranscript).map((saved) => {
    const audio = recordings.find(({ name }) => files.length === 2 || isAudioOf(name, saved.name));
    return { saved, audio };
  });
  return { pairs, others: recordings.filter((file) => !pairs.some(({ audio }) => audio === file)) };
}
