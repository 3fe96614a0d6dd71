// The transcript on the page. Whatever comes from the server goes in as text, never as markup.

const UNSURE_BELOW = 0.5;
const PASSAGE_PAUSE_SECONDS = 1.5;
const PASSAGE_CHARACTERS = 240; // a passage ends at the first full stop after this many
const FOLLOW_PIXELS = 48;

export function clock(seconds) {
  return new Date(seconds * 1000).toISOString().slice(11, 19).replace(/^00:0?|^0/, "");
}

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export class TranscriptView {
  #words = []; // { node, start, end }, in order
  #passage = null;
  #end = 0;
  #focused = 0;
  #playing = null;

  constructor(root, player, onPlay) {
    this.root = root;
    const play = (index) => {
      this.#focus(index);
      player.currentTime = this.#words[index].start;
      onPlay();
    };
    root.addEventListener("click", ({ target }) => {
      if (target.dataset.index && getSelection().isCollapsed) play(Number(target.dataset.index));
    });
    // The transcript is one stop for Tab, and the arrows move within it.
    root.addEventListener("keydown", (event) => {
      const last = this.#words.length - 1;
      const next = { ArrowLeft: this.#focused - 1, ArrowRight: this.#focused + 1, Home: 0, End: last }[event.key];
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      if (next !== undefined) this.#focus(Math.max(0, Math.min(last, next)));
      else if (event.key === " " && !player.paused) player.pause();
      else if (event.key === " " || event.key === "Enter") play(this.#focused);
      else return;
      event.preventDefault();
    });
    const follow = () => {
      this.#highlight(player.currentTime);
      if (!player.paused) requestAnimationFrame(follow);
    };
    player.addEventListener("play", follow);
    player.addEventListener("seeked", () => this.#highlight(player.currentTime));
  }

  clear() {
    this.root.replaceChildren();
    [this.#words, this.#passage, this.#focused] = [[], null, 0];
  }

  #startPassage(seconds) {
    this.#passage = element("p", { dir: "auto" });
    this.root.append(element("div", { className: "passage" }, element("time", {}, clock(seconds)), this.#passage));
  }

  /** Live text. With `start`, it begins a passage. The page follows it, unless the reader has scrolled up. */
  addText(text, start) {
    const isAtEnd = (this.#passage?.getBoundingClientRect().bottom ?? 0) < innerHeight + FOLLOW_PIXELS;
    if (start !== null) this.#startPassage(start);
    this.#passage.append(text);
    const hiddenPixels = this.#passage.getBoundingClientRect().bottom + FOLLOW_PIXELS - innerHeight;
    if (isAtEnd && hiddenPixels > 0) scrollBy(0, hiddenPixels);
  }

  /** From a model with no word times, the whole segment counts as one word. */
  addSegment({ delta, start, end, words }) {
    const text = this.#passage?.textContent ?? "";
    const isFull = text.length > PASSAGE_CHARACTERS && /[.?!。？！]$/.test(text);
    if (!text || isFull || start - this.#end > PASSAGE_PAUSE_SECONDS) this.#startPassage(start);
    this.#end = end;
    let position = 0;
    for (const word of words?.length ? words : [{ word: delta.trim(), start, end }]) {
      const found = delta.indexOf(word.word, position);
      this.#passage.append(delta.slice(position, found), this.#wordNode(word));
      position = found + word.word.length;
    }
  }

  #wordNode({ word, start, end, probability }) {
    const index = this.#words.length;
    const node = element("span", { className: "word", role: "button", tabIndex: index ? -1 : 0 }, word);
    node.dataset.index = index;
    if (probability < UNSURE_BELOW) {
      node.classList.add("unsure");
      node.title = `Unsure: ${Math.round(100 * probability)}% likely`;
    }
    this.#words.push({ node, start, end });
    return node;
  }

  #focus(index) {
    this.#words[this.#focused].node.tabIndex = -1;
    this.#focused = index;
    Object.assign(this.#words[index].node, { tabIndex: 0 }).focus();
  }

  #highlight(seconds) {
    const heard = seconds + 0.01; // a seek can land just short of its word
    this.#playing?.classList.remove("playing");
    this.#playing = this.#words.find(({ start, end }) => start <= heard && heard < end)?.node;
    this.#playing?.classList.add("playing");
  }
}
