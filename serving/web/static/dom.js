// What every part of the page uses. Text always goes in as text, never as markup.

export const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));

export const complain = (message) => void (ui.problem.textContent = message);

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

/** A paragraph with its time in the margin. */
export function passage(seconds, ...children) {
  return element("div", { className: "passage" }, element("time", {}, clock(seconds)), ...children);
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function onFilesChosen(button, input, handle) {
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    if (input.files.length) handle([...input.files]);
    input.value = ""; // so that the same file can be chosen again
  });
}
