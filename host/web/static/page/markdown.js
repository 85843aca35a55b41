// Markdown's blocks, as elements. Text that is still streaming may end anywhere, also inside a block.

import { button, h, sync } from "./dom.js";
import { inline } from "./inline.js";

const FENCE = /^( {0,3})(`{3,}(?!.*`)|~{3,})(.*)/;
const HEADING = /^ {0,3}(#{1,6}) (.*)/;
const RULE = /^ {0,3}([-*_])(?: {0,3}\1){2,200} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3})(?:[-*+]|(\d{1,9})[.)]) {1,4}/;
const DEEPEST = 12;

/** Show `text` in `element`. Only the blocks that changed since the last call are built again. */
export function showMarkdown(element, text) {
  const lines = text.split(/\r?\n/).map((line) => line.replace(/^\t+/, (tabs) => "    ".repeat(tabs.length)));
  sync(element, [...blocks(lines, 0)].map((block, key) => ({ key, ...block })));
  return element;
}

export const markdown = (text) => showMarkdown(h("div.markdown"), text);

export const copyButton = (text) =>
  button("Copy", () => navigator.clipboard.writeText(text), { style: "quiet", glyph: "copy" });

function* blocks(lines, depth) {
  const readers = depth < DEEPEST ? [fence, heading, rule, quote, list, table, paragraph] : [paragraph];
  for (let at = 0; at < lines.length; ) {
    if (!lines[at].trim()) {
      at++;
      continue;
    }
    let block;
    for (const read of readers) block ||= read(lines, at, depth);
    yield { version: lines.slice(at, block.end).join("\n"), make: block.make };
    at = block.end;
  }
}

const nested = (lines, depth) => [...blocks(lines, depth + 1)].map((block) => block.make());
const indentOf = (line) => line.search(/[^ ]|$/);
const startsBlock = (line) => [FENCE, HEADING, RULE, QUOTE, ITEM].some((pattern) => pattern.test(line));

/** The number of the first line from `at` on that does not belong. */
function endOf(lines, at, belongs) {
  while (at < lines.length && belongs(lines[at], at)) at++;
  return at;
}

// A reader says where the block that starts at `at` ends, and how to make it. For another kind of block it gives nothing.

function fence(lines, at) {
  const [, indent, marks, language] = FENCE.exec(lines[at]) ?? [];
  if (!marks) return null;
  const end = endOf(lines, at + 1, (line) => !(line.trim().startsWith(marks) && /^[`~]+$/.test(line.trim())));
  const make = () => {
    const code = lines.slice(at + 1, end).map((line) => line.slice(Math.min(indent.length, indentOf(line)))).join("\n");
    const caption = h("figcaption", {}, h("span", {}, language.trim()), copyButton(code));
    return h("figure", {}, caption, h("pre", {}, h("code", {}, code)));
  };
  return { end: end + 1, make };
}

function heading(lines, at) {
  const found = HEADING.exec(lines[at]);
  return found && { end: at + 1, make: () => h(`h${Math.min(6, found[1].length + 1)}`, {}, inline(found[2])) };
}

function rule(lines, at) {
  return RULE.test(lines[at]) && { end: at + 1, make: () => h("hr") };
}

function quote(lines, at, depth) {
  const end = endOf(lines, at, (line) => QUOTE.test(line));
  const inner = () => lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return end > at && { end, make: () => h("blockquote", {}, nested(inner(), depth)) };
}

function list(lines, at, depth) {
  const first = ITEM.exec(lines[at]), items = [];
  if (!first) return null;
  for (let found; (found = ITEM.exec(lines[at] ?? "")) && !found[2] === !first[2]; ) {
    const [marker, indent] = found;
    const goesOn = (line, number) =>
      !line.trim() || indentOf(line) >= indent.length + 2 || (lines[number - 1].trim() && !startsBlock(line));
    const end = endOf(lines, at + 1, goesOn);
    const rest = lines.slice(at + 1, end).map((line) => line.slice(Math.min(marker.length, indentOf(line))));
    items.push([lines[at].slice(marker.length), ...rest]);
    at = end;
  }
  const children = () => items.map((item) => h("li", {}, nested(item, depth)));
  return { end: at, make: () => (first[2] ? h("ol", { start: Number(first[2]) }, children()) : h("ul", {}, children())) };
}

const cellsOf = (line) =>
  line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));

function table(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return null;
  const rules = cellsOf(lines[at + 1]);
  if (!rules.every((cell) => /^:?-+:?$/.test(cell))) return null;
  const sides = rules.map((cell) => (cell.endsWith(":") ? (cell.startsWith(":") ? "center" : "right") : ""));
  const end = endOf(lines, at + 2, (line) => line.includes("|"));
  const row = (tag, line) => h("tr", {}, cellsOf(line).map((cell, n) => h(tag, { className: sides[n] ?? "" }, inline(cell))));
  const body = () => h("tbody", {}, lines.slice(at + 2, end).map((line) => row("td", line)));
  return { end, make: () => h("div.table", {}, h("table", {}, h("thead", {}, row("th", lines[at])), body())) };
}

function paragraph(lines, at) {
  const end = endOf(lines, at + 1, (line, number) => line.trim() && !startsBlock(line) && !table(lines, number));
  return { end, make: () => h("p", { dir: "auto" }, inline(lines.slice(at, end).join("\n").trim())) };
}
