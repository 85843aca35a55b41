// The conversation so far, and what is being streamed. It follows its end until it is scrolled away from there.

import { argumentsGist, argumentsView } from "./arguments.js";
import { attachmentView } from "./attachments.js";
import { focusComposer } from "./composer.js";
import { button, byId, h, icon, setText, sync } from "./dom.js";
import { copyButton, markdown, showMarkdown } from "./markdown.js";
import { inert, oneLine, usageText } from "./wording.js";

const scroller = byId("scroller"), transcript = byId("transcript");
let following = true, lastTop = 0;

scroller.onscroll = () => {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24;
  following = atEnd || (following && scroller.scrollTop >= lastTop);
  lastTop = scroller.scrollTop;
};
// Whoever unfolds something wants to read it from its start.
transcript.onclick = (event) => void (event.target.closest("summary") && (following = false));
const keepUp = () => following && (scroller.scrollTop = transcript.firstChild ? scroller.scrollHeight : 0);
const sizes = new ResizeObserver(keepUp);
sizes.observe(scroller);
sizes.observe(transcript);

export function followEnd() {
  following = true;
  keepUp();
}

/** @param {import("./chat.js").Chat} chat */
export function showTranscript(chat) {
  const items = [...stored(chat), ...streamed(chat.snapshot)];
  sync(transcript, items.map((item) => ({ ...item, key: `${chat.session.id}\n${item.key}` })));
  transcript.classList.toggle("idle", chat.isIdle);
  byId("earlier").hidden = !chat.hasEarlier;
  byId("welcome").hidden = items.length > 0 || chat.rows.length > 0 || chat.live.get().connection !== "open";
}

function* stored(chat) {
  const { entries, snapshot } = chat, results = resultsOf(entries), paired = new Set(results.values());
  let asked = null, said = [];
  for (const [place, entry] of entries.entries()) {
    const { id, role, text } = entry;
    if (entry.reasoning) yield { key: `reasoning ${id}`, make: () => fold("reasoning", "Reasoning", entry.reasoning) };
    if (role === "user") {
      [asked, said] = [entry, []];
      yield { key: id, make: () => userView(chat, entry) };
    } else if (role === "tool_call") {
      yield toolItem(entry, results.get(entry), snapshot);
    } else if (role === "tool_result") {
      if (!paired.has(entry)) yield { key: id, make: () => fold("tool", "Result", resultText(entry)) };
    } else if (role === "summary") {
      yield { key: id, make: () => fold("reasoning", "Summary of the conversation so far", text) };
    } else if (text || entry.partial) {
      said.push(text);
      yield { key: id, make: () => h("article.assistant", {}, markdown(text), entry.partial && h("p.note", {}, "Cut short")) };
    }
    const next = entries[place + 1], turn = snapshot.last_turn;
    const ended = entry.turn_id !== snapshot.turn?.id && (!next || (next.role === "user" && next.turn_id !== entry.turn_id));
    if (ended && role !== "user") {
      const usage = turn?.id === entry.turn_id ? usageText(turn.usage) : "", [question, texts] = [asked, said];
      yield { key: `after ${id}`, version: `${usage} ${!next}`, make: () => replyActions(chat, question, texts, usage, !next) };
    }
  }
}

function* streamed({ parts, reply, turn, requests }) {
  for (const { kind, call_id, text } of parts) {
    if (kind === "progress" && call_id !== null) continue; // it is shown in its call
    const title = { reasoning: "Reasoning", tool_input: "Preparing a tool call", progress: "Progress" }[kind] ?? kind;
    const update = (element) => {
      setText(element.querySelector(".gist"), oneLine(text.length > 90 ? text.slice(-90).replace(/^\S{0,20}\s*/, "… ") : text));
      setText(element.querySelector(".detail"), text);
    };
    yield { key: `part ${kind} ${call_id}`, make: () => fold(kind === "reasoning" ? kind : "tool", title, ""), update };
  }
  if (reply) {
    const make = () => h("article.assistant.streaming", { ariaBusy: "true" }, h("div.markdown"));
    yield { key: "streamed reply", make, update: (element) => showMarkdown(element.firstChild, reply) };
  } else if (turn?.status === "running" && !parts.length && !requests.length) {
    yield { key: "at work", make: () => h("div.at-work") };
  }
}

/** The result of each call. An id may be used again in a later turn. */
function resultsOf(entries) {
  const open = new Map(), results = new Map();
  for (const entry of entries) {
    if (entry.role === "tool_call") open.set(entry.call_id, entry);
    if (entry.role === "tool_result" && open.has(entry.call_id)) {
      results.set(open.get(entry.call_id), entry);
      open.delete(entry.call_id);
    }
  }
  return results;
}

const resultText = ({ text, data }) => text || (data === null ? "" : JSON.stringify(data, null, 2));

function fold(style, title, detail, { gist = oneLine(detail, 200), state = "", above = null } = {}) {
  const summary = h("summary", {}, icon("chevron"), h("b", {}, title), h("span.gist", {}, gist), state && h("span.state", {}, state));
  return h(`details.${style}`, {}, summary, above, h("div.detail", {}, detail));
}

function toolItem(call, result, { parts, requests }) {
  const progress = parts.find((part) => part.kind === "progress" && part.call_id === call.call_id)?.text ?? "";
  const waits = requests.some((request) => request.call_id === call.call_id);
  const output = result ? resultText(result) : progress;
  const state = result ? oneLine(output, 80) : waits ? "Waiting for you" : oneLine(output.trimEnd().split("\n").at(-1), 80) || "Running";
  return {
    key: call.id,
    make: () => fold("tool", inert(call.text), "", { gist: argumentsGist(call.data), state: "…", above: argumentsView(call.data) }),
    update(element) {
      setText(element.querySelector(".state"), state);
      setText(element.querySelector(".detail"), output);
    },
  };
}

function userView(chat, { text, message }) {
  const edit = () => (chat.editEarlier(message), focusComposer());
  const files = message?.draft.attachments ?? [], own = message && chat.owns(message);
  return h(
    "article.user", {},
    own && button("Edit and send again", edit, { style: "quiet when-idle", glyph: "pencil" }),
    h(
      "div.bubble", {},
      message && !own && h("div.note", {}, oneLine(message.principal.id)),
      files.length && h("div.files", {}, files.map((each) => attachmentView(each))),
      h("div.text", { dir: "auto" }, text),
    ),
  );
}

/** Only the last reply can be regenerated here, since one click should not drop the turns that follow another. */
function replyActions(chat, question, texts, usage, isLast) {
  const again = () => (chat.call(() => chat.session.regenerate(question.turn_id)), followEnd(), focusComposer());
  return h(
    "div.actions", {},
    texts.length && copyButton(texts.join("\n\n")),
    isLast && question?.turn_id && button("Regenerate", again, { style: "quiet when-idle", glyph: "again" }),
    h("span.note", {}, usage),
  );
}
