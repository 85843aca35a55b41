// AG-UI's own client, which verifies the order of the events that it gets.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { call, headers, openGate, picture, planFirst, restart, until, url } from "./server.mjs";

// The client only warns of an event or a field that it does not know.
const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));

class Tab extends HttpAgent {
  constructor(threadId = randomUUID()) {
    super({ url: url("/chat/ag-ui"), headers, threadId });
  }

  /** A run with no messages catches up with the thread. */
  static async load(threadId) {
    const tab = new Tab(threadId);
    await tab.go();
    return tab;
  }

  async go(parameters) {
    this.events = [];
    await this.runAgent(parameters, { onEvent: ({ event }) => void this.events.push(event) });
    assert.deepEqual(warnings, []);
    return this.events.at(-1).outcome;
  }

  send(content) {
    this.addMessage({ id: randomUUID(), role: "user", content });
    return this.go();
  }

  answer({ interrupts }, payload) {
    return this.go({ resume: interrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload })) });
  }

  get shown() {
    return this.messages.map(({ role, content, toolCalls }) => `${role}:${toolCalls?.[0].function.name ?? content}`);
  }

  /** What the last run streamed, which its closing snapshot would otherwise hide. */
  get streamed() {
    return this.events.filter(({ type }) => /CONTENT|ARGS|RESULT/.test(type)).map((each) => each.delta ?? each.content).join("");
  }

  async survivesAReload() {
    const loaded = await Tab.load(this.threadId);
    assert.deepEqual(loaded.shown, this.shown);
    assert.deepEqual(...[loaded, this].map((tab) => tab.messages.map((message) => message.id)));
  }
}

const SLOW = ["user:slow", "reasoning:Hmm.", "assistant:One two."];

async function inMidReply(tab = new Tab(), start = () => tab.send("slow")) {
  const done = start().catch((error) => error);
  await until(() => tab.shown.includes("assistant:One "));
  return [tab, done];
}

test("text, reasoning and tools", async () => {
  const tab = new Tab();
  assert.deepEqual(await tab.send("hello"), { type: "success" });
  await tab.send("weather");
  assert.equal(tab.streamed, 'A tool knows.Let me look.{"city":"Oslo"}{"city":"Oslo","sky":"clear"}It is clear.');
  assert.deepEqual(tab.shown, [
    "user:hello",
    "assistant:echo 1: hello",
    "user:weather",
    "reasoning:A tool knows.",
    "assistant:Let me look.",
    "assistant:weather",
    'tool:{"city":"Oslo","sky":"clear"}',
    "assistant:It is clear.",
  ]);
  await tab.survivesAReload();
});

test("an approval goes on with the tool's result alone", async () => {
  const tab = new Tab();
  const outcome = await tab.send("write");
  assert.equal(outcome.interrupts[0].toolCallId, tab.messages.at(-1).toolCalls[0].id);
  await tab.survivesAReload();
  await tab.answer(outcome, { approved: true });
  assert.equal(tab.streamed, "wrote awrote a");
  await tab.survivesAReload();
});

test("a call's input and progress as they stream", async () => {
  const tab = new Tab();
  const custom = (name) => tab.events.filter((event) => event.name === name).map(({ value }) => value);
  const done = tab.send("build");
  await until(() => custom("tool_input").map(({ delta }) => delta).join("") === '{"target": "all"}');
  assert.deepEqual(custom("tool_input").filter(({ first }) => first), custom("tool_input").slice(0, 1));
  await openGate(`${tab.threadId}-input`);
  await until(() => custom("tool_progress").length);
  assert.deepEqual(custom("tool_progress"), [{ toolCallId: "b", text: "1 of 2" }]);
  await openGate(tab.threadId);
  await tab.answer(await done, { approved: true });
  assert.deepEqual(tab.shown, ["user:build", "assistant:build", "tool:built", "assistant:Over."]);
});

test("a denial tells the model why", async () => {
  const tab = new Tab();
  await tab.answer(await tab.send("write"), { approved: false, reason: "not there" });
  assert.match(tab.streamed, /not there.*left a$/);
});

test("two approvals at once", async () => {
  const tab = new Tab();
  for (let outcome = await tab.send("both"); outcome.interrupts; ) outcome = await tab.answer(outcome, { approved: true });
  assert.equal(tab.shown.at(-1), "assistant:wrote a and wrote b");
});

test("an approval that belongs to no call, and a question", async () => {
  const tab = new Tab();
  await tab.answer(await tab.send("confirm"), { approved: true });
  assert.equal(tab.streamed, "approvedTrue.");
  await tab.answer(await tab.send("ask"), { answers: ["red"] });
  assert.deepEqual(tab.shown, ["user:confirm", "assistant:Sure? True.", "user:ask", "assistant:You chose red."]);
});

test("a plan", async () => {
  const tab = new Tab();
  await planFirst(tab.threadId);
  const outcome = await tab.send("plan");
  assert.deepEqual(outcome.interrupts.map(({ reason, message }) => [reason, message]), [["confirmation", "Step one"]]);
  await tab.answer(outcome, { approved: true });
  assert.deepEqual(tab.shown, ["user:plan", "assistant:I have a plan.", "assistant:Done: Step one"]);
});

test("an attachment, which an edit keeps", async () => {
  const tab = new Tab();
  const source = { type: "data", mimeType: "image/png", value: picture.toString("base64") };
  await tab.send([{ type: "text", text: "see" }, { type: "image", source, metadata: { filename: "a.png" } }]);
  const [message] = tab.messages;
  const [, image] = message.content;
  assert.deepEqual(Buffer.from(await (await call("GET", image.source.value)).arrayBuffer()), picture);
  tab.setMessages([{ ...message, content: [{ type: "text", text: "look" }, image] }]);
  await tab.go();
  assert.equal(tab.streamed, "echo 2: look [a.png, 8022]");
});

test("regenerate and edit", async () => {
  const tab = new Tab();
  for (const text of "AB") await tab.send(text);
  tab.setMessages(tab.messages.slice(0, -1));
  await tab.go();
  assert.deepEqual(tab.shown, ["user:A", "assistant:echo 1: A", "user:B", "assistant:echo 3: B"]);
  tab.setMessages([{ ...tab.messages[0], content: "C" }]);
  await tab.go();
  assert.deepEqual(tab.shown, ["user:C", "assistant:echo 4: C"]);
  await tab.survivesAReload();
});

test("a tab that has missed messages gets them in their place", async () => {
  const tab = new Tab();
  const stale = new Tab(tab.threadId);
  await tab.send("A");
  await stale.send("B");
  assert.deepEqual(stale.shown, ["user:A", "assistant:echo 1: A", "user:B", "assistant:echo 2: B"]);
});

test("a reload and a second tab in mid-reply", async () => {
  const [first, closed] = await inMidReply();
  first.abortRun();
  await closed;
  const second = new Tab(first.threadId);
  const [, joined] = await inMidReply(second, () => second.go());
  const resumed = first.go();
  await until(() => first.events.length);
  await openGate(first.threadId);
  await Promise.all([joined, resumed]);
  assert.deepEqual([first.streamed, second.streamed], ["two.", "Hmm.One two."]);
  assert.deepEqual([first.shown, second.shown], [SLOW, SLOW]);
});

test("an abort cancels the run", async () => {
  const [tab, done] = await inMidReply();
  await call("POST", `/chat/sessions/${tab.threadId}/abort`);
  assert.deepEqual(await done, { type: "cancelled" });
});

for (const signal of ["SIGTERM", "SIGKILL"]) {
  test(`a restart by ${signal}, in mid-reply and under an approval`, async () => {
    const waiting = new Tab();
    const outcome = await waiting.send("write");
    const [cut, done] = await inMidReply();
    await restart(signal);
    assert.notEqual((await done)?.type, "success");
    await openGate(cut.threadId);
    cut.setMessages(cut.messages.slice(0, 1));
    await cut.go();
    assert.deepEqual(cut.shown, SLOW);

    const tab = await Tab.load(waiting.threadId);
    assert.deepEqual(tab.events.at(-1).outcome, outcome);
    for (const each of [waiting, tab]) {
      await each.answer(outcome, { approved: true });
      assert.equal(each.streamed, "wrote awrote a");
      await each.survivesAReload();
    }
  });
}
