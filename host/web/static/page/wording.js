// How the page puts things into words.

const HOLDS = {
  paused: "The conversation is paused.",
  backoff: "The agent asked to try again later.",
  stopped: "The queue was held when the turn was stopped.",
  failing: "The agent keeps failing.",
  restart: "The server restarted. The queue is safe, and waits for you.",
  waiting: "The turn goes on once you have answered.",
  plan: "The queue waits until you have answered the plan.",
  debounce: "It waits a moment, in case more messages follow.",
  capacity: "Too many turns are running. This one starts when another ends.",
  unavailable: "The agent cannot be reached. This starts when it is back.",
};

export function holdText({ reason, until, cause }) {
  const end = until && `It ${reason === "failing" ? "tries again" : "starts"} ${when(until)}.`;
  return [HOLDS[reason] ?? "The conversation is held.", end, cause && oneLine(cause)].filter(Boolean).join(" ");
}

export function when(time) {
  const moment = new Date(time), clock = moment.toLocaleTimeString([], { timeStyle: "short" });
  if (moment.toDateString() === new Date().toDateString()) return `at ${clock}`;
  return `on ${moment.toLocaleDateString([], { dateStyle: "medium" })} at ${clock}`;
}

export function usageText({ input_tokens, output_tokens, cost }) {
  if (!input_tokens && !output_tokens) return "";
  const price = cost === null ? "" : `, cost ${cost.toFixed(4)}`;
  return `${input_tokens.toLocaleString()} tokens in, ${output_tokens.toLocaleString()} out${price}`;
}

/** Spells out the characters that hide or reorder text, so that an approver reads what will run. */
export function inert(text) {
  const spelled = (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069]/g, spelled);
}

export function oneLine(text, limit = 400) {
  const start = text.slice(0, limit).replace(/[\ud800-\udbff]$/, ""); // or a character would be cut in half
  return inert(start.replace(/\s+/g, " ").trim()) + (text.length > limit ? "…" : "");
}

export const fileName = (attachment) => oneLine(attachment.name || attachment.uri, 60);

export const draftLine = (draft, limit) => oneLine(draft.text, limit) || draft.attachments.map(fileName).join(", ");
