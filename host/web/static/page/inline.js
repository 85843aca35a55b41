// Markdown within a line: code, emphasis and links. HTML stays text, and an image is only a link to it.

import { h } from "./dom.js";

// Each repetition is bounded, so that no text takes long to read.
const TOKEN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`+)/,
    /!?\[(?<label>[^[\]\n]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"\n]{0,200}")?\)/,
    /<(?<bracketed>https?:\/\/[^\s<>]{1,2000})>/,
    /(?<bare>https?:\/\/(?:[^\s<>()`]|\([^\s<>()]{0,200}\)){0,2000}(?:[\w/=#-]|\([^\s<>()]{0,200}\)))/,
    /(?<marks>\*+|_+|~~+)/,
  ].map((pattern) => pattern.source).join("|"),
  "g",
);
const SAFE_SCHEMES = ["http:", "https:", "mailto:"];
const DEEPEST = 16;

/** @returns {(Node | string)[]} */
export function inline(text, { links = true } = {}) {
  const nodes = [], open = [], unclosed = new Set(), tokens = new RegExp(TOKEN);
  let done = 0;
  for (let found; (found = tokens.exec(text)); done = tokens.lastIndex) {
    nodes.push(text.slice(done, found.index));
    const { escaped, ticks, label, target, bracketed, bare, marks } = found.groups;
    if (escaped) {
      nodes.push(escaped);
    } else if (marks) {
      emphasise(nodes, open, marks, text[found.index - 1] ?? " ", text[tokens.lastIndex] ?? " ");
    } else if (ticks) {
      const end = unclosed.has(ticks) ? -1 : text.indexOf(ticks, tokens.lastIndex);
      nodes.push(end < 0 ? ticks : h("code", {}, text.slice(tokens.lastIndex, end)));
      if (end < 0) unclosed.add(ticks);
      else tokens.lastIndex = end + ticks.length;
    } else {
      nodes.push((links && link(target ?? bracketed ?? bare, label)) || found[0]);
    }
  }
  return [...nodes, text.slice(done)];
}

function link(address, label) {
  const url = URL.canParse(address) && new URL(address);
  if (!url || !SAFE_SCHEMES.includes(url.protocol)) return null;
  const properties = { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer" };
  return h("a", properties, label ? inline(label, { links: false }) : address);
}

/** A run of marks closes what it can of the `open` runs. What is left of it stays text, unless a later run closes it. */
function emphasise(nodes, open, marks, before, after) {
  const mark = marks[0];
  const outside = (inner, outer) =>
    /\S/.test(inner) && !(/[\p{L}\p{N}]/u.test(outer) && (mark === "_" || /[\p{P}\p{S}]/u.test(inner)));
  let left = marks.length;
  while (marks.length <= 3 && left && outside(before, after)) {
    const place = open.findLastIndex((each) => each.mark === mark);
    if (place < 0) break;
    const opener = open[place], used = Math.min(2, left, opener.left);
    const tag = mark === "~" ? "del" : used === 2 ? "strong" : "em";
    nodes.push(h(tag, {}, nodes.splice(opener.at + 1)));
    left -= used;
    opener.left -= used;
    nodes[opener.at] = mark.repeat(opener.left);
    open.length = opener.left ? place + 1 : place;
  }
  if (marks.length <= 3 && left && open.length < DEEPEST && outside(after, before)) {
    open.push({ mark, left, at: nodes.length });
  }
  nodes.push(mark.repeat(left));
}
