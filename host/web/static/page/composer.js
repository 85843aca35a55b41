// The message box, with its attachments and buttons.

import { LARGEST_FILE, attachmentView, readAttachment } from "./attachments.js";
import { button, byId, setText, sync } from "./dom.js";

const text = byId("text");

export const focusComposer = () => text.focus();

/** @param {() => import("./chat.js").Chat} current */
export function wireComposer(current, { onSend, onLeaveUpwards }) {
  const send = (whenBusy) => {
    current().submit(whenBusy);
    text.value = current().draft.text; // before the next frame, since the next key may come sooner
    text.focus();
    onSend();
  };
  text.oninput = () => (current().draft = { ...current().draft, text: text.value });
  text.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Enter" && !event.shiftKey) send(event.ctrlKey || event.metaKey ? "steer" : "queue");
    else if (event.key === "Escape") current().replacing ? current().cancelEdit() : current().stop();
    else if (!(event.key === "ArrowUp" && text.selectionEnd === 0 && onLeaveUpwards())) return;
    event.preventDefault();
  };
  byId("composer").onsubmit = (event) => (event.preventDefault(), send("queue"));
  byId("stop").onclick = (event) => event.detail < 2 && (current().stop(), text.focus());
  byId("cancel-edit").onclick = () => (current().cancelEdit(), text.focus());
  byId("plan").onclick = () => {
    const chat = current(), mode = chat.snapshot.settings.mode === "plan" ? "default" : "plan";
    chat.call(() => chat.session.configure({ mode }));
  };

  const picker = byId("files");
  byId("attach").onclick = () => picker.click();
  picker.onchange = () => (attach(current(), [...picker.files]), (picker.value = ""));
  const takeFiles = (event, { files }) => files.length && (event.preventDefault(), attach(current(), [...files]));
  text.onpaste = (event) => event.clipboardData.getData("text/plain") || takeFiles(event, event.clipboardData);
  document.ondrop = (event) => void takeFiles(event, event.dataTransfer);
  document.ondragover = (event) => void (event.dataTransfer.types.includes("Files") && event.preventDefault());
}

async function attach(chat, files) {
  for (const file of files) {
    try {
      if (file.size > LARGEST_FILE) throw new Error(`${file.name} is larger than ${LARGEST_FILE / 1e6} MB.`);
      const attachment = await readAttachment(file);
      chat.draft = { ...chat.draft, attachments: [...chat.draft.attachments, attachment] };
    } catch (error) {
      chat.tell(error.message);
    }
  }
}

/** Called as soon as a draft changes, and not once a frame: a key in between would overwrite the draft. */
export function showDraftText(chat) {
  if (text.value !== chat.draft.text.replace(/\r\n?/g, "\n")) text.value = chat.draft.text;
}

/** @param {import("./chat.js").Chat} chat */
export function showComposer(chat) {
  const { turn, settings } = chat.snapshot;
  text.placeholder = turn ? "Write the next message" : "Write a message";
  setText(byId("send").lastChild, turn ? "Queue" : "Send");
  setText(byId("stop").lastChild, turn?.stopping ? "Stop now" : "Stop");
  byId("stop").hidden = !turn;
  byId("plan").ariaPressed = String(settings.mode === "plan");
  byId("replacing").hidden = !chat.replacing;
  const remove = (attachment) => {
    chat.draft = { ...chat.draft, attachments: chat.draft.attachments.filter((each) => each !== attachment) };
    text.focus();
  };
  const chip = (each) => attachmentView(each, button("Detach", () => remove(each), { style: "quiet", glyph: "cross" }));
  sync(byId("attached"), chat.draft.attachments.map((each) => ({ key: each, make: () => chip(each) })));
}
