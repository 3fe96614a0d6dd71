// What every part of the page uses. Text always goes in as text, never as markup.

export const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));

const LANGUAGE_NAMES = new Intl.DisplayNames("en", { type: "language" });
const UNNAMED_LANGUAGES = { ba: "Bashkir", bo: "Tibetan" }; // in Chromium

export const languageName = (code) => UNNAMED_LANGUAGES[code] ?? LANGUAGE_NAMES.of(code);

export const complain = (message) => void (ui.problem.textContent = message);

/** Takes a complaint back, unless another has come since. */
export const retract = (message) => ui.problem.textContent === message && complain("");

/** Sets only the properties that differ, so that nothing is laid out or read aloud again. */
export function assign(node, properties) {
  for (const [name, value] of Object.entries(properties)) if (node[name] !== value) node[name] = value;
}

/** Makes these the children. Those that are already in place stay, and with them the focus and the caret. */
export function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function clock(seconds) {
  return new Date(seconds * 1000)
    .toISOString()
    .slice(11, 19)
    .replace(/^00:0?|^0/, "");
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** The second click of a double click is ignored, since another button may by then be in that place. */
export function onClick(button, handle) {
  button.addEventListener("click", ({ detail: clicks }) => clicks > 1 || handle());
}

export function onFilesChosen(buttons, input, handle) {
  for (const button of buttons) onClick(button, () => input.click());
  input.addEventListener("change", () => {
    if (input.files.length) handle([...input.files]);
    input.value = ""; // so that the same file can be chosen again
  });
}
