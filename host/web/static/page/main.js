// Starts the page, and draws the conversation that the address names. However fast events come, that is once a frame.

import { Turnkeeper } from "../turnkeeper.js";
import { Chat, newId } from "./chat.js";
import { focusComposer, showComposer, showDraftText, wireComposer } from "./composer.js";
import { button, byId, h, icon } from "./dom.js";
import { focusQueue, showQueue } from "./queue.js";
import { showRequests } from "./requests.js";
import { forgetSession, linkTo, openDrawer, showSidebar, wireSidebar } from "./sidebar.js";
import { showStatus } from "./status.js";
import { followEnd, showTranscript } from "./transcript.js";

const client = new Turnkeeper(new URL(".", location.href));
const about = await client.call("GET", "/about.json");
const title = byId("title");
/** Each conversation keeps its own draft, so a message that comes back late returns to its own. */
const chats = new Map();
/** @type {Chat} */
let chat;
let unfollow, stale = false, connected = false;

function changed() {
  const { connection } = chat.live.get(), wasConnected = connected;
  if (connection === "deleted") return startNew(true);
  connected = connection === "open";
  // Only the conversation that is shown has a connection to learn from.
  if (connected && !wasConnected) {
    for (const other of chats.values()) if (other !== chat && other.hasUnconfirmed) other.deliver();
  }
  showDraftText(chat);
  if (!stale) requestAnimationFrame(draw);
  stale = true;
}

function draw() {
  stale = false;
  const focused = document.activeElement, { settings, cursor } = chat.snapshot;
  for (const show of [showTranscript, showRequests, showStatus, showQueue, showComposer]) show(chat);
  showSidebar(chat.session.id);
  if (focused !== title) title.value = settings.title ?? "";
  title.disabled = !cursor;
  byId("delete").hidden = settings.title === null && !chat.entries.length && !chat.rows.length;
  document.title = `${chat.snapshot.requests.length ? "● " : ""}${settings.title ?? "Turnkeeper"}`;
  if (focused && !focused.isConnected) focusComposer();
}

/** A hidden tab gives up its connection, since a browser allows only six to one server. */
function follow() {
  unfollow?.();
  unfollow = document.hidden ? null : chat.follow();
}

function open() {
  let session;
  try {
    session = client.session(decodeURIComponent(location.hash.slice(1)));
  } catch {
    return startNew(true); // the address names no conversation
  }
  if (!chats.has(session.id)) chats.set(session.id, new Chat(session, about.user, changed));
  chat = chats.get(session.id);
  follow();
  changed();
  followEnd();
  focusComposer();
}

function startNew(inPlace) {
  if (inPlace && chat?.live.get().connection === "deleted") {
    chats.delete(chat.session.id);
    forgetSession(chat.session.id);
  }
  history[inPlace ? "replaceState" : "pushState"](null, "", linkTo(newId()));
  open();
}

function wireHeader() {
  title.onchange = () => {
    const { session } = chat, given = title.value.trim() || null;
    chat.call(() => session.configure({ title: given }));
  };
  title.onkeydown = (event) => {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    if (event.key === "Escape") title.value = chat.snapshot.settings.title ?? "";
    event.preventDefault();
    focusComposer();
  };
  const dialog = byId("confirm");
  byId("delete").onclick = () => {
    const doomed = chat;
    dialog.returnValue = "";
    dialog.onclose = () => dialog.returnValue === "delete" && doomed.call(doomed.session.delete);
    dialog.showModal();
  };
}

function suggestion([text, description]) {
  const send = () => {
    chat.draft = { ...chat.draft, text: [chat.draft.text, text].filter(Boolean).join("\n") };
    if (chat.draft.text === text) chat.submit();
    focusComposer();
  };
  const element = button(text, send);
  element.append(h("span.note", {}, description));
  return element;
}

for (const element of document.querySelectorAll("[data-icon]")) element.prepend(icon(element.getAttribute("data-icon")));
byId("suggestions").append(...Object.entries(about.suggestions).map(suggestion));
byId("skip").onclick = focusComposer;
byId("new").onclick = () => (openDrawer(false), startNew(false));
byId("earlier").onclick = () => chat.call(chat.loadEarlier.bind(chat));
addEventListener("hashchange", open);
addEventListener("beforeunload", (event) => [...chats.values()].some((each) => each.hasUnconfirmed) && event.preventDefault());
document.addEventListener("visibilitychange", follow);
wireHeader();
wireComposer(() => chat, { onSend: followEnd, onLeaveUpwards: focusQueue });
const typedEarly = byId("text").value;
open();
if (typedEarly) chat.draft = { ...chat.draft, text: typedEarly };
wireSidebar(client, changed);
