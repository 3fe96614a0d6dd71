// Splitting and joining paragraphs, and giving them to other speakers. Words keep their times.

import { hasWords, newKey, placesOf, speakerOf, textOf } from "./paragraphs.js";

const SLIVER_SECONDS = 0.5; // what is left of a turn beside its words

export const toMilliseconds = (seconds) => Math.round(seconds * 1000) / 1000;

/** Returns the paragraphs before and after the offset, or just this one if either would be empty. */
export function split(paragraph, offset) {
  const text = textOf(paragraph);
  offset = text.slice(0, offset).trimEnd().length;
  if (!offset || !text.slice(offset).trim()) return [paragraph];
  const words = paragraph.segments.map(({ words = [] }) => words.values());
  const [before, after] = [[], []];
  for (const { piece, from, to } of placesOf(paragraph)) {
    const whole = { ...piece, word: words[piece.segment].next().value };
    const [head, tail] = to <= offset ? [whole] : from >= offset ? [null, whole] : halves(whole, offset - from);
    if (head) before.push(head);
    if (tail) after.push(tail);
  }
  const [last, first] = [before.at(-1).segment, after[0].segment];
  const [early, late] = [paragraph.segments.slice(0, last + 1), paragraph.segments.slice(first)];
  if (last === first) {
    const { look, ...segment } = late[0]; // segments that share a look would stay one cue
    early[last] = { ...narrowed(early[last], before, last), end: before.at(-1).end };
    late[0] = { ...narrowed(segment, after, first), start: after[0].start, text: text.slice(offset) };
  }
  late[0] = { ...late[0], starts_paragraph: true };
  after[0] = { ...after[0], text: after[0].text.trimStart(), isJoined: false };
  return [
    { key: paragraph.key, segments: early, pieces: renumbered(before, 0) },
    { key: newKey(), segments: late, pieces: renumbered(after, -first) },
  ];
}

/** Cuts a piece in two, which share its time by their length. */
function halves(piece, length) {
  const { text, start, end, word } = piece;
  const middle = toMilliseconds(start + ((end - start) * length) / text.length);
  const half = (text, times) => ({ ...piece, ...times, text, word: word && { ...word, ...times, word: text } });
  return [half(text.slice(0, length), { end: middle }), half(text.slice(length), { start: middle })];
}

function narrowed(segment, pieces, index) {
  const words = pieces.filter((piece) => piece.segment === index && piece.word).map(({ word }) => word);
  return { ...segment, words, tokens: [] };
}

const renumbered = (pieces, by) => pieces.map(({ word, ...piece }) => ({ ...piece, segment: piece.segment + by }));

/** Returns the two as one, with the first one's speaker. Two cues of subtitles become one cue. */
export function joined(first, second) {
  const { segments, pieces } = withSpeaker(second, speakerOf(first));
  const space = /^\s/.test(segments[0].text) && /\S$/.test(textOf(first)) ? " " : "";
  const isOneCue = [first, second].every((each) => each.segments[0].is_cue && !hasWords(each));
  const added = renumbered(pieces, isOneCue ? 0 : first.segments.length);
  added[0].text = space + added[0].text;
  const cue = { ...first.segments[0], end: Math.max(first.segments[0].end, segments[0].end) };
  const both = [...first.segments, ...segments.with(0, { ...segments[0], starts_paragraph: false })];
  return { ...first, segments: isOneCue ? [cue] : both, pieces: [...first.pieces, ...added] };
}

/** Each segment remembers as `heardAs` whose turn it was in. */
export function withSpeaker(paragraph, speaker) {
  if (speakerOf(paragraph) === speaker) return paragraph;
  const segments = paragraph.segments.map((segment) => {
    const words = segment.words?.map((word) => ({ ...word, speaker }));
    return { heardAs: segment.speaker, ...segment, speaker, words };
  });
  return { ...paragraph, segments };
}

/** Returns the turns, with the time of a segment that has another speaker now given to that one. */
export function withTurnOf(turns, { start, end, speaker, heardAs }) {
  if (heardAs === undefined || heardAs === speaker) return turns;
  const rest = turns.flatMap((turn) => {
    if (turn.speaker !== heardAs || turn.end <= start || end <= turn.start) return [turn];
    return [
      { ...turn, end: start },
      { ...turn, start: end },
    ].filter((part) => part.end - part.start > SLIVER_SECONDS);
  });
  return [...rest, ...(speaker ? [{ start, end, speaker }] : [])].sort((one, other) => one.start - other.start);
}
