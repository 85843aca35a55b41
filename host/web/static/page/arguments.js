// A tool call's arguments as an approver reads them: all of them, and a change to a file as a diff.

import { h } from "./dom.js";
import { inert, oneLine } from "./wording.js";

const PAIRS = [["old_text", "new_text"], ["old_string", "new_string"]];
const MARKS = { "+": "added", "-": "removed", "@": "hunk" };

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const marked = (text) => [text, MARKS[text[0]] ?? ""];

export function argumentsView(args) {
  if (args === null) return null;
  return h("pre.arguments", {}, [...lines(args)].map(([text, className]) => h("div", { className }, inert(text))));
}

/** A few words that tell one call from another. */
export function argumentsGist(args) {
  const first = isObject(args) ? Object.values(args).find((value) => typeof value === "string") : undefined;
  return args === null ? "" : oneLine(first ?? JSON.stringify(args), 120);
}

function* lines(args) {
  if (!isObject(args)) return yield [JSON.stringify(args), ""];
  const rest = { ...args };
  const take = (name) => {
    const value = rest[name];
    delete rest[name];
    return value;
  };
  if (Array.isArray(rest.diffs) && rest.diffs.length && rest.diffs.every(pairIn)) {
    for (const change of take("diffs")) yield* lines(change);
  }
  const pair = pairIn(rest);
  if (pair) {
    for (const name of ["path", "file_path"]) if (name in rest) yield [named(name, take(name)), "path"];
    yield* diff(take(pair[0]), take(pair[1])).map(marked);
  }
  for (const name of ["diff", "patch"]) {
    if (typeof rest[name] === "string" && /^@@/m.test(rest[name])) yield* take(name).split("\n").map(marked);
  }
  for (const [name, value] of Object.entries(rest)) yield [named(name, value), ""];
}

const named = (name, value) => `${name.replaceAll("\n", "\\n")}: ${JSON.stringify(value)}`;

/** The names of a text before and after a change. Before, a new file has null. */
function pairIn(args) {
  const fits = (old, now) => (args[old] === null || typeof args[old] === "string") && typeof args[now] === "string";
  return isObject(args) && PAIRS.find(([old, now]) => fits(old, now) && args[old] !== args[now]);
}

/** All between the first and the last changed line counts as changed. Three lines on each side give the place. */
function diff(old, now) {
  const before = old ? old.split("\n") : [], after = now.split("\n");
  const shared = Math.min(before.length, after.length);
  let head = 0, tail = 0;
  while (head < shared && before[head] === after[head]) head++;
  while (head + tail < shared && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const shown = (mark, all, from, to) => all.slice(Math.max(0, from), to).map((line) => `${mark} ${line}`);
  const end = after.length - tail;
  return [
    ...shown(" ", after, head - 3, head),
    ...shown("-", before, head, before.length - tail),
    ...shown("+", after, head, end),
    ...shown(" ", after, end, Math.min(end + 3, after.length - (after.at(-1) ? 0 : 1))),
  ];
}
