// A paragraph holds its segments as they were transcribed, and its present text as pieces: one for each of their words.
// A correction changes only the pieces' text, and makes a new paragraph with the same key. The server fits times to it
// on download.

const UNSURE_BELOW = 0.5; // for an aligned text or a saved one, whose words no model has marked
const SURE = { probability: 1, unsure: false };
const SILENCE_SECONDS = 4; // ends a paragraph even in the middle of a sentence
const PAUSE_SECONDS = 1.5; // ends one after a sentence
const FULL_CHARACTERS = 300; // a paragraph ends with the first sentence after this many
const OVERFULL_CHARACTERS = 1000; // or else with the first segment
// Of the scripts that have spaces between their words.
export const LETTER = String.raw`[[\p{L}\p{N}\p{M}]--[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]]`;

let lastKey = Date.now() * 1000; // above any that was saved
export const newKey = () => ++lastKey;

export const speakerOf = ({ segments }) => segments[0].speaker ?? null;
export const hasWords = ({ segments }) => Boolean(segments[0].words?.length);
export const asPattern = (text) => text.replace(/[$()*+.?[\\\]^{|}/]/g, "\\$&");
export const textOf = ({ pieces }) => pieces.map(({ text }) => text).join("");
export const isUnsure = (piece) => (piece.unsure ?? piece.probability < UNSURE_BELOW) && Boolean(piece.text.trim());
export const oneLine = (text) => text.replace(/\r\n|[\t\n\r\u2028\u2029]/g, " ");

/** Whether the segment continues the paragraph. One with no word times stands alone, so that its own times hold. */
export function continues(paragraph, segment) {
  const last = paragraph.segments.at(-1);
  if (!last.words?.length || !segment.words?.length || last.speaker !== segment.speaker) return false;
  if (typeof segment.starts_paragraph === "boolean") return !segment.starts_paragraph;
  const endsSentence = /[.?!…。？！؟।]["”’»」]?$/.test(last.text);
  if (segment.start - last.end >= (endsSentence ? PAUSE_SECONDS : SILENCE_SECONDS)) return false;
  return textOf(paragraph).length < (endsSentence ? FULL_CHARACTERS : OVERFULL_CHARACTERS);
}

export function withSegment(paragraph, segment) {
  const { key, segments, pieces } = paragraph ?? { key: newKey(), segments: [], pieces: [] };
  const words = segment.words?.length
    ? segment.words
    : [{ word: segment.text, start: segment.start, end: segment.end }];
  const added = words.map(({ word, start, end, probability, unsure = segment.model ? false : undefined }) => {
    return { text: oneLine(word), start, end, probability: probability ?? 1, unsure, segment: segments.length };
  });
  added[0].text = (paragraph && /^\s/.test(segment.text) ? " " : "") + added[0].text.trimStart();
  return { key, segments: [...segments, segment], pieces: [...pieces, ...added] };
}

/** Yields each piece, and where its text is in the paragraph's. */
export function* placesOf({ pieces }) {
  let from = 0;
  for (const piece of pieces) {
    yield { piece, from, to: from + piece.text.length };
    from += piece.text.length;
  }
}

/** Narrows a piece's place to its letters, without the space, the punctuation and any typed words around them. */
export function lettersOf({ piece, from }) {
  const letters = heardWordIn(piece) ?? lettersIn(piece.text);
  return { from: from + letters.index, to: from + letters.index + letters[0].length };
}

const lettersIn = (text) => /[\p{L}\p{N}](.*[\p{L}\p{N}\p{M}])?/u.exec(text) ?? /\S+|$/.exec(text);

function heardWordIn({ text, heard }) {
  return heard && new RegExp(`(?<!${LETTER})${asPattern(heard.word)}(?!${LETTER})`, "v").exec(text);
}

/** A corrected word is sure. One that typing only touches gets its doubt back once it stands free again. */
function retyped(piece, text) {
  const { probability, unsure } = piece;
  const heard = piece.heard ?? (isUnsure(piece) ? { word: lettersIn(piece.text)[0], probability, unsure } : null);
  if (!heard) return { ...piece, text, ...(text.trim() !== piece.text.trim() && SURE) };
  const changed = { ...piece, text, heard: text.includes(heard.word) ? heard : null };
  return { ...changed, ...(heardWordIn(changed) ? { probability: heard.probability, unsure: heard.unsure } : SURE) };
}

/** Returns the paragraph with `text` in place of what lay between `from` and `to`. */
export function replaced(paragraph, from, to, text) {
  const places = [...placesOf(paragraph)];
  // Typing refills a word that was just deleted, or else goes on with the word before it.
  const target =
    from < to
      ? places.find((place) => from < place.to)
      : (places.find((place) => place.from === from && place.to === from) ?? places.find((place) => from <= place.to));
  const pieces = places.map((place) => {
    const { piece } = place;
    if (place !== target && (place.to <= from || to <= place.from)) return piece;
    const [head, tail] = [piece.text.slice(0, Math.max(0, from - place.from)), piece.text.slice(to - place.from)];
    const changed = retyped(piece, head + (place === target ? text : "") + tail);
    return from < place.from ? { ...changed, isJoined: true } : changed;
  });
  return { ...paragraph, pieces };
}

/** Returns the paragraph with that piece no longer in doubt. */
export function confirmed(paragraph, piece) {
  return {
    ...paragraph,
    pieces: paragraph.pieces.map((each) => (each === piece ? { ...each, ...SURE, heard: null } : each)),
  };
}

/** Returns the segments with their corrected text and their old words. A correction across two makes them one. */
export function correctedSegments({ segments, pieces }) {
  const corrected = [];
  for (const [index, { text_checksum, ...segment }] of segments.entries()) {
    const own = pieces.filter((piece) => piece.segment === index);
    const text = textOf({ pieces: own });
    const words = (segment.words ?? []).map((word, at) => {
      return { ...word, probability: own[at].probability, unsure: own[at].unsure };
    });
    const lostSpace = /^\s/.test(segment.text) && /^\S/.test(text);
    const last = corrected.at(-1);
    if (last && (own[0].isJoined || (lostSpace && /\S$/.test(last.text)))) {
      Object.assign(last, { end: segment.end, text: last.text + text, words: [...last.words, ...words] });
    } else {
      corrected.push({ ...segment, text: (lostSpace || /\s$/.test(last?.text ?? "") ? " " : "") + text, words });
    }
  }
  const needsSpace = /^\s/.test(segments[0].text); // whichever segment now comes first
  return corrected
    .filter(({ text }) => text.trim())
    .map((each, index) => ({
      ...each,
      ...(!index && { starts_paragraph: segments[0].starts_paragraph }),
      text: `${needsSpace && !index ? " " : ""}${each.text}`.replace(/\s+/g, " ").trimEnd(),
    }));
}
