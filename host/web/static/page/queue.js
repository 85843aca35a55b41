// The queued messages above the composer. What each may do is for `Chat` to say.

import { focusComposer } from "./composer.js";
import { button, byId, h, setText, sync } from "./dom.js";
import { draftLine } from "./wording.js";

const ACTIONS = {
  sendNow: { label: "Send now", keys: ["s"] },
  sendAgain: { label: "Send again", keys: ["a"] },
  up: { label: "Move up", glyph: "up", keys: ["u"] },
  down: { label: "Move down", glyph: "down", keys: ["d"] },
  edit: { label: "Edit", glyph: "pencil", keys: ["e"] },
  remove: { label: "Remove", glyph: "cross", keys: ["x", "Delete"] },
};

const panel = byId("queue"), list = panel.querySelector("ol");

export function focusQueue() {
  list.lastChild?.focus();
  return Boolean(list.lastChild);
}

/** @param {import("./chat.js").Chat} chat */
export function showQueue(chat) {
  const { rows } = chat, later = chat.snapshot.scheduled.length;
  panel.hidden = !rows.length;
  const unsure = rows.filter((row) => row.allows.sendAgain).length, queued = rows.length - later - unsure;
  const counts = [queued && `${queued} queued`, later && `${later} for later`, unsure && `${unsure} not confirmed`];
  setText(panel.querySelector("h2"), counts.filter(Boolean).join(", "));
  sync(list, rows.map((row) => ({
    key: `${chat.session.id}\n${row.message.id}`,
    version: row.message.revision,
    make: () => rowView(chat, row.message),
    update: (element) => update(element, row),
  })));
}

function rowView(chat, message) {
  const act = (action, byPointer) => {
    chat.act(action, message);
    if (byPointer || action === "edit" || action === "remove") focusComposer(); // the next keys are text
  };
  const buttons = Object.entries(ACTIONS).map(([name, { label, glyph = "" }]) =>
    Object.assign(button(label, (event) => act(name, event.detail > 0), { glyph, style: "quiet" }), { name }));
  const line = draftLine(message.draft), files = message.text.trim() && message.draft.attachments.length;
  const row = h(
    "li", { tabIndex: -1 },
    h("span.text", { title: line, dir: "auto" }, line),
    files && h("span.note", {}, files === 1 ? "1 file" : `${files} files`),
    h("span.status"),
    h("span.controls", {}, buttons),
  );
  row.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const chosen = buttons.find((each) => ACTIONS[each.name].keys.includes(event.key));
    if (chosen) chosen.disabled || act(chosen.name, false);
    else if (event.key === "ArrowUp") row.previousSibling?.focus();
    else if (event.key === "ArrowDown" && row.nextSibling) row.nextSibling.focus();
    else if (event.key === "ArrowDown" || event.key === "Escape") focusComposer();
    else return;
    event.preventDefault();
  };
  return row;
}

function update(row, { message, status, allows }) {
  setText(row.querySelector(".status"), status);
  row.classList.toggle("leaving", Boolean(status) && !message.due_at && !allows.sendAgain);
  row.classList.toggle("unconfirmed", Boolean(allows.sendAgain));
  for (const each of row.querySelectorAll("button")) {
    if (!allows[each.name] && each === document.activeElement) row.focus();
    each.disabled = !allows[each.name];
    each.hidden = each.disabled && (Boolean(status) || each.name === "sendAgain");
  }
}
