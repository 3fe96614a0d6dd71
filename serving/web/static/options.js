// The options of the next job. A newcomer sees two, and the rest are behind a button.

import { languageName, ui } from "./dom.js";

const MAX_LISTED_SPEAKERS = 12;
const MODEL_NOTES = { auto: "auto: chosen for each language", best: "best: three models vote, slower" };

let models = [];
let isTouched = false;

const chosenModel = () => models[ui.model.selectedIndex];
const redacted = () => [...ui.redact.querySelectorAll(":checked")].map(({ value }) => value);

/** Returns the options as a request's fields. The server takes an empty one as absent. */
export function chosenFields() {
  const { id: model, word_timestamps } = chosenModel();
  const speakers = ui.diarize.checked ? { diarize: true, speakers: ui["speaker-count"].value } : {};
  const languages = { language: ui.language.value, to_language: ui["to-language"].value };
  return { model, word_timestamps, ...languages, ...speakers, redact: redacted().join() };
}

/** A reload resets the options, and that must not cost a stopped job its own. */
export const fieldsForRetry = (take) => (!isTouched && take.fields) || chosenFields();

export function offerModels(served) {
  if (JSON.stringify(served) === JSON.stringify(models)) return;
  models = served;
  fill(
    ui.model,
    models.map(({ id }) => [id, MODEL_NOTES[id] ?? id]),
  );
  offerLanguages();
}

function offerLanguages() {
  const { languages, translates, translates_english_to } = chosenModel();
  const named = (codes) => codes.map((code) => [code, languageName(code)]).sort((a, b) => a[1].localeCompare(b[1]));
  const fromEnglish = named(translates_english_to).map(([code, name]) => [code, `${name}, from English`]);
  fill(ui.language, [["auto", "Detect"], ...named(languages)]);
  fill(ui["to-language"], [["", "No translation"], ...named(translates ? ["en"] : []), ...fromEnglish]);
  refresh();
}

/** Keeps the choice, if it is still offered. */
function fill(select, entries) {
  select.replaceChildren(...entries.map(([value, text]) => new Option(text, value, false, value === select.value)));
}

export function showAllOptions(isOpen) {
  ui["show-options"].ariaExpanded = isOpen;
  ui.source.classList.toggle("open", isOpen);
}

/** The button counts the options that are set behind it. */
function refresh() {
  const set = [ui.model.selectedIndex, ui["to-language"].selectedIndex, redacted().length].filter(Boolean);
  ui["options-set"].textContent = set.length ? `(${set.length})` : "";
  ui["speaker-count"].hidden = !ui.diarize.checked;
}

for (let count = 2; count <= MAX_LISTED_SPEAKERS; count++)
  ui["speaker-count"].add(new Option(`${count} people`, count));
ui["show-options"].addEventListener("click", () => showAllOptions(!ui.source.matches(".open")));
ui.model.addEventListener("change", offerLanguages);
ui.options.addEventListener("change", () => {
  isTouched = true;
  refresh();
});
