// Whether the server can be used: it is up, and it takes the key.

import { api } from "./api.js";
import { complain, retract, ui } from "./dom.js";
import { offerModels } from "./options.js";

const RETRY_MS = 2000;
const WAITING = "Waiting for the server.";
const FROZEN = "The server has stopped answering. Your work is kept, and goes on if it answers again.";

let connecting = null;

/** Resolves once the server takes requests. Until then the page says why not, or asks for the key. */
export function serverReady() {
  return (connecting ??= connect().finally(() => (connecting = null)));
}

async function connect() {
  let reported = null; // once, so that it can be dismissed
  while (true) {
    try {
      const models = await api.speechModels();
      retract(reported);
      return useModels(models);
    } catch (error) {
      if (error.status === 401) {
        if (api.key) complain((reported = "That key is wrong."));
        await askForKey();
      } else {
        const message = error.status ? `${WAITING} ${error.message}` : WAITING;
        if (message !== reported) complain((reported = message));
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
  }
}

function useModels(models) {
  const askedForKey = !ui["key-form"].hidden;
  ui["key-form"].hidden = true;
  if (!models.length) return complain("This server has no speech model.");
  offerModels(models);
  ui.source.disabled = false;
  if (askedForKey) ui.choose.focus();
}

async function askForKey() {
  ui["key-form"].hidden = false;
  ui.key.focus();
  await new Promise((resolve) => ui["key-form"].addEventListener("submit", resolve, { once: true }));
  api.key = ui.key.value.trim();
}

export function reportFailure(error) {
  if (error.status === 401) serverReady();
  else complain(error.message);
}

ui["key-form"].addEventListener("submit", (event) => event.preventDefault());
api.addEventListener("frozen", () => complain(FROZEN));
api.addEventListener("thawed", () => retract(FROZEN));
