// What an agent waits for: an approval, answers, or a verdict on its plan.
// A request never takes the focus, since a key that was meant for the composer must not approve anything.

import { argumentsView } from "./arguments.js";
import { focusComposer } from "./composer.js";
import { button, byId, h, sync } from "./dom.js";
import { markdown } from "./markdown.js";
import { inert } from "./wording.js";

const EFFECTS = { read: "It reads.", edit: "It changes files.", execute: "It may do anything." };

/** @param {import("./chat.js").Chat} chat */
export function showRequests(chat) {
  const view = (request) => {
    const answer = (value, options) => {
      chat.call(() => chat.session.answer(request.id, value, options));
      focusComposer();
    };
    const { title, body, controls } = FORMS[request.kind](request, answer);
    return h("section.request", { ariaLabel: "Request" }, h("h2", {}, title), h("div.body", {}, body), h("div.bar", {}, controls));
  };
  sync(byId("requests"), chat.snapshot.requests.map((request) => ({ key: request.id, make: () => view(request) })));
}

const FORMS = {
  tool: (request, answer) => ({
    title: ["Allow ", h("code", {}, inert(request.tool)), "?", h("span.note", {}, EFFECTS[request.effect])],
    body: argumentsView(request.args),
    controls: [
      ...refusal("Deny", answer),
      button("Always allow", () => answer(true, { remember: true })),
      button("Allow", () => answer(true), { style: "primary" }),
    ],
  }),
  plan: (request, answer) => ({
    title: "Run this plan?",
    body: markdown(request.plan),
    controls: [
      ...refusal("Reject", answer),
      button("Approve, and allow edits", () => answer(true, { permission: "accept_edits" })),
      button("Approve", () => answer(true), { style: "primary" }),
    ],
  }),
  question(request, answer) {
    const forms = request.questions.map((question, number) => questionForm(question, `${request.id}-${number}`));
    return {
      title: "The agent asks",
      body: forms.map((form) => form.element),
      controls: [
        h("span.gap"),
        button("Skip", () => answer(null)),
        button("Answer", () => answer(forms.map((form) => form.read())), { style: "primary" }),
      ],
    };
  },
};

function refusal(label, answer) {
  const reason = h("input", { type: "text", placeholder: "Or say why not", ariaLabel: "Why not" });
  const refuse = () => answer(false, { reason: reason.value });
  reason.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing || !reason.value.trim()) return;
    event.preventDefault();
    refuse();
  };
  return [reason, button(label, refuse)];
}

function questionForm({ text, options, multi_select, free_text }, name) {
  const boxes = options.map((value) => h("input", { type: multi_select ? "checkbox" : "radio", name, value }));
  const prompt = options.length ? "Or write your own" : "Your answer";
  const own = h("input", { type: "text", placeholder: prompt, ariaLabel: prompt, hidden: options.length > 0 && !free_text });
  if (!multi_select) {
    own.oninput = () => boxes.forEach((box) => (box.checked = false));
    for (const box of boxes) box.onchange = () => (own.value = "");
  }
  return {
    element: h("fieldset", {}, h("legend", {}, text), boxes.map((box) => h("label", {}, box, box.value)), own),
    read() {
      const chosen = [...boxes.filter((box) => box.checked), ...(own.value ? [own] : [])].map((input) => input.value);
      return chosen.length ? (multi_select ? chosen : chosen[0]) : null;
    },
  };
}
