// Calls to the loop, and asking for its API key when it wants one.

import { byId } from "./dom.js";

const TIMEOUT_MS = 30_000;
let asking = null;

export async function call(path, body, options = {}) {
  const { key = sessionStorage.getItem("api-key"), timeout = TIMEOUT_MS } = options;
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "content-type": "application/json", ...(key && { authorization: bearer(key) }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(timeout),
  }).catch(() => {
    throw new Error("the loop does not answer");
  });
  if (response.status === 401 && !("key" in options)) {
    asking ??= askForKey(Boolean(key)).finally(() => (asking = null));
    await asking;
    return call(path, body, options);
  }
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer) throw new Error(answer?.error?.message ?? `HTTP ${response.status}`);
  return answer;
}

// A header holds only bytes, and a mistyped key must reach the loop to be refused.
const bearer = (key) => `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;

async function askForKey(refused) {
  byId("unlock-note").textContent = refused
    ? "That key was refused."
    : "It is kept in this tab until you close it.";
  byId("key").value = "";
  byId("unlock").showModal();
  await new Promise((resolve) => byId("unlock").addEventListener("close", resolve, { once: true }));
  sessionStorage.setItem("api-key", byId("key").value.trim());
}
