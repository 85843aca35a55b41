// What the conversation is doing, and the notices that say why nothing runs and what to do about it.

import { button, byId, h, setText, sync } from "./dom.js";
import { holdText, oneLine } from "./wording.js";

const RESUMABLE = ["paused", "backoff", "stopped", "failing", "restart"];

/** @param {import("./chat.js").Chat} chat */
export function showStatus(chat) {
  const [state, words] = activity(chat);
  byId("activity").dataset.state = state;
  setText(byId("activity"), words);
  const view = ({ tone, text, label = "", act = null }) => h(`div.notice.${tone}`, {}, h("span", {}, text), label && button(label, act));
  sync(byId("notices"), [...notices(chat)].map((notice) => ({
    key: `${chat.session.id}\n${notice.text}\n${notice.about}`,
    make: () => view(notice),
  })));
}

function activity({ live, snapshot: { requests, turn, hold } }) {
  if (["lost", "refused"].includes(live.get().connection)) return ["bad", "Not connected"];
  if (requests.length) return ["waiting", "Waiting for you"];
  if (turn?.status === "running") return ["working", turn.stopping ? "Stopping" : "Working"];
  return hold ? ["waiting", "Held"] : ["idle", ""];
}

/** @returns {Generator<{tone: string, text: string, label?: string, act?: () => unknown, about?: string}>} */
function* notices(chat) {
  const { session, snapshot: { turn, last_turn: last, hold } } = chat, { connection, error } = chat.live.get();
  if (chat.complaint) yield { tone: "warning", text: oneLine(chat.complaint), label: "Dismiss", act: () => chat.tell("") };
  if (connection === "lost") {
    const why = error?.status ? `The server says: ${oneLine(error.message)}` : "The connection to the server is lost.";
    return yield { tone: "bad", text: `${why} What you have sent is safe, and this page keeps trying.` };
  }
  if (connection === "refused") return yield { tone: "bad", text: `The server refuses this page: ${oneLine(error.message)}` };
  if (!turn && last && last.status !== "completed") {
    const ending = last.status === "failed" ? "failed" : `was ${last.status}`;
    yield {
      tone: last.status === "failed" ? "bad" : "plain",
      text: `The last turn ${ending}${last.error ? `: ${oneLine(last.error)}` : "."}`,
      label: last.kind === "plan" ? "" : "Retry",
      act: () => chat.call(() => session.retry(last.id)),
      about: last.id,
    };
  }
  if (hold) {
    const label = RESUMABLE.includes(hold.reason) ? "Resume" : "";
    yield { tone: "warning", text: holdText(hold), label, act: () => chat.call(session.resume) };
  }
}
