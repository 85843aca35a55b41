// The list of conversations. On a narrow screen it is a drawer.

import { byId, h, setText, sync } from "./dom.js";
import { oneLine } from "./wording.js";

const PAGE = 100;
let newest = [], older = [], complete = false;

export const linkTo = (id) => `#${encodeURIComponent(id)}`;

/** @param {import("../turnkeeper.js").Turnkeeper} client */
export function wireSidebar(client, changed) {
  // A browser allows six connections to one server, so one tab follows the list for all of them.
  const name = `sessions ${client.url}`, channel = new BroadcastChannel(name);
  const show = (sessions) => ((newest = sessions), changed());
  channel.onmessage = ({ data }) => data && show(data);
  channel.postMessage(null);
  navigator.locks.request(name, () => {
    const live = client.watchSessions({ shared: true });
    channel.onmessage = () => channel.postMessage(newest);
    live.subscribe((event) => event && (show(live.get().value), channel.postMessage(newest)));
    return new Promise(() => {}); // the lock is held until the tab closes
  });

  byId("more-sessions").onclick = async () => {
    const page = await client.sessions({ shared: true, after: listed().at(-1).id, limit: PAGE });
    [older, complete] = [[...older, ...page], page.length < PAGE];
    changed();
  };
  byId("menu").onclick = () => openDrawer(true);
  byId("scrim").onclick = () => openDrawer(false);
  byId("sidebar").onclick = (event) => void (event.target.closest("a") && openDrawer(false));
  byId("sidebar").onkeydown = (event) => void (event.key === "Escape" && (openDrawer(false), byId("menu").focus()));
}

export function openDrawer(open) {
  document.body.classList.toggle("drawer", open);
  byId("menu").ariaExpanded = String(open);
  document.querySelector("main").inert = open;
  if (open) byId("new").focus();
}

export function forgetSession(id) {
  older = older.filter((info) => info.id !== id);
}

function listed() {
  const ids = new Set(newest.map((info) => info.id));
  return [...newest, ...older.filter((info) => !ids.has(info.id))];
}

export function showSidebar(currentId) {
  byId("more-sessions").hidden = complete || newest.length < PAGE;
  sync(byId("sessions"), listed().map((info) => ({
    key: info.id,
    make: () => h("li", {}, h("a", { href: linkTo(info.id) }, h("span.text", { dir: "auto" }), h("span.state"))),
    update({ firstChild: link }) {
      const [state, words] = stateOf(info);
      link.ariaCurrent = info.id === currentId ? "page" : null;
      link.lastChild.dataset.state = state;
      setText(link.firstChild, oneLine(info.title || info.id));
      setText(link.lastChild, words);
    },
  })));
}

function stateOf({ open_requests, status, queue_length }) {
  const queued = queue_length ? `, ${queue_length} queued` : "";
  if (open_requests) return ["waiting", "Waiting for you"];
  if (status === "running") return ["working", `Working${queued}`];
  return status === "held" ? ["waiting", `Held${queued}`] : ["idle", ""];
}
