// Builds and updates elements. A string is only ever a text node: nothing on this page parses HTML.

/** @type {(id: string) => any} */
export const byId = (id) => document.getElementById(id);

/** An element. `tag` may carry classes, as in "p.note". Children that are empty or false are left out. */
export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  if (classes.length) element.classList.add(...classes);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

const ICONS = {
  up: "M12 19V5M6 11l6-6 6 6",
  down: "M12 5v14M6 13l6 6 6-6",
  plus: "M12 5v14M5 12h14",
  cross: "M6 6l12 12M18 6L6 18",
  menu: "M4 7h16M4 12h16M4 17h16",
  stop: "M7 7h10v10H7z",
  pencil: "M4 20l1-4L16.5 4.5l3 3L8 19zM14 7l3 3",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  clip: "M19 11l-7.5 7.5a4.5 4.5 0 01-6.4-6.4L13 4.3a3 3 0 014.3 4.3l-7.8 7.7a1.4 1.4 0 01-2-2L14 8",
  again: "M20 12a8 8 0 11-2.5-5.8L20 9M20 4v5h-5",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  chevron: "M9 6l6 6-6 6",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

/** The second click of a double click is ignored, since the first may have put another button under the pointer. */
export function button(label, act, { style = "", glyph = "" } = {}) {
  const properties = { type: "button", className: style, onclick: (event) => event.detail < 2 && act(event) };
  if (!glyph) return h("button", properties, label);
  return h("button", { ...properties, ariaLabel: label, title: label }, icon(glyph));
}

/** Leaves the same text alone, and so keeps a selection in it. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const drawn = new WeakMap();

/**
 * Make `parent` show `items`. An item keeps its element, and with that its focus and whatever was typed into it, for
 * as long as its `key` and `version` stay the same.
 * @param {Element} parent
 * @param {{key: unknown, version?: unknown, make: () => any, update?: (element: any) => void}[]} items
 */
export function sync(parent, items) {
  const before = drawn.get(parent) ?? new Map(), after = new Map();
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  for (const { key, version, make, update } of items) {
    const old = before.get(key);
    const element = old && old.version === version ? old.element : make();
    if (old?.element.open) element.open = true;
    update?.(element);
    after.set(key, { element, version });
  }
  for (const [key, { element }] of before) if (after.get(key)?.element !== element) element.remove();
  let next = parent.firstChild;
  for (const { element } of after.values()) {
    if (element === next) next = next.nextSibling;
    else parent.insertBefore(element, next);
  }
  drawn.set(parent, after);
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}
