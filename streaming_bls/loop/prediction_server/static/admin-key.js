// The admin key, which the review queue and the rules both need.

import { call } from "./api.js";
import { say } from "./dom.js";

let key = null; // Never stored: it can replace the model.

export const admin = (path, body) => call(`v1/admin/${path}`, body, { key });

// Each form has a field and a message. The key that one takes opens all.
export function onUnlock(form, message, onOpen) {
  const field = form.querySelector("[type=password]");
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      await call("v1/admin/labels", undefined, { key: key ?? field.value.trim() });
    } catch (error) {
      const isWrong = error.message.startsWith("this needs the admin key");
      field.select();
      return say(message, "bad", isWrong ? "That key is wrong." : `That did not work: ${error.message}.`);
    }
    key ??= field.value.trim();
    for (const each of document.querySelectorAll(".admin-key")) each.hidden = each.disabled = true;
    field.value = "";
    form.hidden = true;
    say(message, "quiet", "");
    onOpen();
  });
}
