// The text of a recording while it is spoken: a passage for each turn, with its tentative end dimmed.

import { complain, element, passage, ui } from "./dom.js";

const FOLLOW_PIXELS = 48;

/** Adds a turn's passage to the page, and returns its node. */
export function showTurn(turn) {
  const node = passage(turn.start, element("p", { dir: "auto" }));
  ui.transcript.append(node);
  fill(node, turn);
  return node;
}

function fill(node, { text, tentative }) {
  node.querySelector("p").replaceChildren(text, element("span", { className: "tentative" }, tentative));
  node.hidden = !text && !tentative;
}

/** Returns a handler of realtime events, which shows the text and keeps it in `take.turns`. */
export function liveText(take) {
  const [turns, nodes] = [new Map(), new Map()];
  return ({ type, item_id, audio_start_ms, text, delta, error }) => {
    if (error) complain(error.message);
    if (type.endsWith(".speech_started")) turns.set(item_id, { start: audio_start_ms / 1000, text: "", tentative: "" });
    const turn = turns.get(item_id);
    if (!turn || !/\.(tentative|delta|completed|failed)$/.test(type)) return;
    // A delta is mostly the start of the tentative text, whose rest stays until the next guess comes.
    turn.tentative = text ?? (delta && turn.tentative.startsWith(delta) ? turn.tentative.slice(delta.length) : "");
    turn.text += delta ?? "";
    if (!nodes.has(turn)) take.turns.push(turn);
    following(() => (nodes.has(turn) ? fill(nodes.get(turn), turn) : nodes.set(turn, showTurn(turn))));
  };
}

/** Draws, and scrolls to the end of the text unless the reader has scrolled up. */
function following(draw) {
  const hiddenPixels = () => ui.transcript.getBoundingClientRect().bottom + FOLLOW_PIXELS - innerHeight;
  const wasAtEnd = hiddenPixels() < 2 * FOLLOW_PIXELS;
  draw();
  if (wasAtEnd && hiddenPixels() > 0) scrollBy(0, hiddenPixels());
}
