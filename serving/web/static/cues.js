// A draft as subtitle cues. One with word times has the server's cuts in its head. In any other, a segment is a cue.
// A cue is { start, end, name, text, parts }, and its parts are the places that its text is made of.

import { hasWords, placesOf, textOf } from "./paragraphs.js";
import { toMilliseconds } from "./reshaping.js";

// The server's defaults. A Chinese, Japanese or Korean character takes two columns.
const COLUMNS_PER_SECOND = 20;
const LINE_COLUMNS = 42;
const MIN_SECONDS = 0.833;
const GAP_SECONDS = 0.08;
const WIDE = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\u3000-\u303f\uff00-\uff60]/gu;
const NUDGE_SECONDS = 0.002; // by which the server may have moved a word, to keep words in order
const OVERLAP_SECONDS = 30; // by which a cue may start before one that is read earlier

/** Whether the server has yet to say where its cues are. Without that, a correction would move them. */
export function lacksCuts({ head, paragraphs }) {
  return head && !head.cuts && paragraphs.some(hasWords) && !paragraphs.some(({ segments }) => segments[0].is_cue);
}

export function cuesOf(draft) {
  const { cuts } = draft.head;
  const cues = [];
  let cutIndex = 0;
  for (const [index, paragraph] of draft.paragraphs.entries()) {
    for (const { piece, from, to } of placesOf(paragraph)) {
      const segment = paragraph.segments[piece.segment];
      if (cuts?.length) cutIndex = cutAt(cuts, cutIndex, piece.start, segment.heardAs ?? segment.speaker);
      const cut = cuts?.[cutIndex];
      const source = cut ?? segment.look?.number ?? segment;
      const { start, end } = cut ?? segment;
      if (source !== cues.at(-1)?.source)
        cues.push({ source, cut, start, end, name: draft.nameOf(segment.speaker), text: "", parts: [] });
      addPiece(cues.at(-1), piece, { index, from, to });
    }
  }
  return cues;
}

/** Returns the index of the cut in which this second is spoken, from `current` on. Speakers may overlap. */
function cutAt(cuts, current, seconds, speaker) {
  let found = null;
  for (let index = current; cuts[index]?.speech_start < seconds + OVERLAP_SECONDS; index++) {
    const cut = cuts[index];
    if (seconds + NUDGE_SECONDS < cut.speech_start || cut.speech_end <= seconds) continue;
    if ((cut.speaker ?? null) === (speaker ?? null)) return index;
    found ??= index;
  }
  return found ?? current;
}

function addPiece(cue, piece, { index, from, to }) {
  const part = cue.parts.at(-1);
  const skipped = Number(!part && piece.text.startsWith(" "));
  if (part?.index === index) part.to = to;
  else cue.parts.push({ index, from: from + skipped, to });
  cue.text += (part && part.index !== index ? " " : "") + piece.text.slice(skipped);
}

/** Returns the place in the draft of a stretch of a cue's text. */
export function placeIn({ parts }, from, to) {
  const pointAt = (offset) => {
    for (const part of parts) {
      if (offset <= part.to - part.from) return [part.index, part.from + offset];
      offset -= part.to - part.from + 1;
    }
  };
  const [[index, start], [last, end]] = [pointAt(from), pointAt(to)];
  return { index, from: start, last, to: end };
}

/** Returns the characters that it shows a second, and what is wrong with it, if anything. */
export function reading({ start, end, name, text }) {
  const shown = text.trim() && `${name ? `${name}: ` : ""}${text.trim()}`;
  const characters = [...shown].length;
  const width = characters + (shown.match(WIDE)?.length ?? 0);
  const lineBreaks = Number(width > LINE_COLUMNS && shown.includes(" ")); // which takes a space's place
  const [columns, seconds] = [width - lineBreaks, end - start];
  const faults = {
    "too fast": columns / COLUMNS_PER_SECOND > seconds + NUDGE_SECONDS,
    "too short": seconds < MIN_SECONDS - NUDGE_SECONDS,
    "over two lines": columns > 2 * LINE_COLUMNS,
  };
  const fault = shown ? Object.keys(faults).find((each) => faults[each]) : null;
  return { speed: (characters - lineBreaks) / seconds, fault };
}

// Changes

function replaceCuts(draft, old, ...replacements) {
  const { cuts } = draft.head;
  const first = cuts.indexOf(old[0]);
  const count = cuts.indexOf(old.at(-1)) - first + 1;
  draft.change({ head: { ...draft.head, cuts: cuts.toSpliced(first, count, ...replacements) } });
}

export function retime(draft, { cut, source }, times) {
  if (cut) return replaceCuts(draft, [cut], { ...cut, ...times });
  const isOwn = (segment) => (segment.look?.number ?? segment) === source;
  const paragraphs = draft.paragraphs.map((paragraph) => {
    if (!paragraph.segments.some(isOwn)) return paragraph;
    const segments = paragraph.segments.map((each) => (isOwn(each) ? { ...each, ...times, is_cue: true } : each));
    const isMoved = (piece) => !hasWords(paragraph) && isOwn(paragraph.segments[piece.segment]);
    const pieces = paragraph.pieces.map((piece) => (isMoved(piece) ? { ...piece, ...times } : piece));
    return { ...paragraph, segments, pieces };
  });
  draft.change({ paragraphs });
}

/** Whether it can be split and joined. Aligned subtitles keep the cues that they were given. */
export const canReshape = (draft, { cut, parts }) => Boolean(cut) || !hasWords(draft.paragraphs[parts[0].index]);

/** Splits it before the word at this offset of its text. Returns false if that would leave one of them empty. */
export function splitCue(draft, cue, offset) {
  const { cut, text } = cue;
  if (!text.slice(0, offset).trim() || !text.slice(offset).trim()) return false;
  const place = placeIn(cue, offset, offset);
  if (!cut) return Boolean(draft.split(place));
  const paragraph = draft.paragraphs[place.index];
  const isAtEnd = place.from >= textOf(paragraph).trimEnd().length;
  const found = [...placesOf(paragraph)].find(({ to }) => place.from < to);
  const { start: spoken } = isAtEnd ? draft.paragraphs[place.index + 1].pieces[0] : found.piece;
  if (spoken <= cut.speech_start) return false;
  const isInside = cut.start + GAP_SECONDS < spoken && spoken < cut.end;
  const start = isInside ? spoken : toMilliseconds((cut.start + cut.end) / 2);
  const end = toMilliseconds(Math.max(start - GAP_SECONDS, (cut.start + start) / 2));
  replaceCuts(draft, [cut], { ...cut, end, speech_end: spoken }, { ...cut, start, speech_start: spoken });
  return true;
}

export function joinCues(draft, { cut }, next) {
  if (!cut) return draft.join(next.parts[0].index);
  const later = (key) => ({ [key]: Math.max(cut[key], next.cut[key]) });
  replaceCuts(draft, [cut, next.cut], { ...cut, ...later("end"), ...later("speech_end") });
}
