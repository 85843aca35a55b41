// The AI SDK's own chat client, which `useChat` wraps. CLIENT names the package.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { call, headers, openGate, picture, planFirst, restart, until, url } from "./server.mjs";

const ai = await import(process.env.CLIENT);
const stock = (more) => new ai.DefaultChatTransport({ api: url("/chat/ai-sdk"), headers, ...more });

class Chat extends ai.AbstractChat {
  data = [];

  constructor(id = randomUUID(), messages = [], transport = stock()) {
    const state = {
      status: "ready",
      messages,
      pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
      popMessage: () => (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (at, message) => (state.messages = state.messages.with(at, structuredClone(message))),
      snapshot: (thing) => structuredClone(thing),
    };
    super({
      id,
      state,
      transport,
      onData: ({ data }) => this.data.push(data),
      sendAutomaticallyWhen: (chat) =>
        ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
        ai.lastAssistantMessageIsCompleteWithToolCalls(chat),
    });
  }

  static async load(id) {
    const messages = await (await call("GET", `/chat/ai-sdk/${id}/messages`)).json();
    return new Chat(id, await ai.validateUIMessages({ messages }));
  }

  /** Each message's parts, in short. */
  get shown() {
    const short = (part) => (part.type === "text" ? part.text : `${part.type}:${part.text ?? part.state ?? part.filename}`);
    return this.messages.map(({ parts }) => parts.filter((part) => part.type !== "step-start").map(short));
  }

  get reply() {
    return this.shown.at(-1);
  }

  get asking() {
    return this.lastMessage.parts.find((part) => part.state === "approval-requested");
  }

  async says(text) {
    await until(() => this.error || (this.status === "ready" && this.reply.at(-1) === text));
    assert.ifError(this.error);
  }

  async survivesAReload() {
    assert.ifError(this.error);
    await ai.validateUIMessages({ messages: this.messages });
    const loaded = await Chat.load(this.id);
    assert.deepEqual(loaded.shown, this.shown);
    assert.deepEqual(...[loaded, this].map((chat) => chat.messages.map((message) => message.id)));
  }
}

async function sent(text) {
  const chat = new Chat();
  await chat.sendMessage({ text });
  assert.ifError(chat.error);
  return chat;
}

async function inMidReply() {
  const chat = new Chat();
  const done = chat.sendMessage({ text: "slow" });
  await until(() => chat.reply?.includes("One "));
  return [chat, done];
}

test("text, reasoning and tools", async () => {
  const chat = await sent("hello");
  await chat.sendMessage({ text: "weather" });
  assert.deepEqual(chat.shown, [
    ["hello"],
    ["echo 1: hello"],
    ["weather"],
    ["reasoning:A tool knows.", "Let me look.", "tool-weather:output-available", "It is clear."],
  ]);
  const { input, output } = chat.lastMessage.parts.find(ai.isToolUIPart);
  assert.deepEqual([input, output], [{ city: "Oslo" }, { city: "Oslo", sky: "clear" }]);
  await chat.survivesAReload();
});

for (const [approved, state, text] of [[true, "available", "wrote a"], [false, "denied", "left a"]]) {
  test(`an approval, answered with ${approved}`, async () => {
    const chat = await sent("write");
    await chat.survivesAReload();
    await chat.addToolApprovalResponse({ id: chat.asking.approval.id, approved, reason: "because" });
    await chat.says(text);
    assert.deepEqual(chat.reply, ["I will write.", `tool-write:output-${state}`, text]);
    await chat.survivesAReload();
  });
}

test("two approvals at once", async () => {
  const chat = await sent("both");
  for (const path of "ab") {
    await until(() => chat.status === "ready" && chat.asking);
    await chat.addToolApprovalResponse({ id: chat.asking.approval.id, approved: chat.asking.input.path === "a" });
  }
  await chat.says("wrote a and left b");
  await chat.survivesAReload();
});

test("an approval that belongs to no call, in the middle of a text", async () => {
  const chat = await sent("confirm");
  await chat.addToolApprovalResponse({ id: chat.asking.approval.id, approved: true });
  await chat.says("True.");
  assert.deepEqual(chat.reply, ["Sure? ", "tool-launch:output-available", "True."]);
});

test("an approval beside a call that has not finished", async () => {
  const chat = await sent("announce");
  for (const approved of [true, false]) {
    await until(() => chat.status === "ready" && chat.asking);
    await chat.addToolApprovalResponse({ id: chat.asking.approval.id, approved });
  }
  await chat.says("Asked twice.");
  assert.deepEqual(chat.reply, ["tool-write:output-available", "tool-write:output-denied", "Asked twice."]);
  assert.equal(chat.lastMessage.parts.find(ai.isToolUIPart).output, "True");
});

test("a plan", async () => {
  const chat = new Chat();
  await planFirst(chat.id);
  await chat.sendMessage({ text: "plan" });
  await chat.addToolApprovalResponse({ id: chat.asking.approval.id, approved: true });
  await chat.says("Done: Step one");
  assert.deepEqual(chat.reply.toSorted(), ["Done: Step one", "I have a plan.", "tool-plan:output-available"]);
});

test("a question", async () => {
  const chat = await sent("ask");
  const { toolCallId, input } = chat.lastMessage.parts.at(-1);
  await chat.addToolOutput({ tool: "question", toolCallId, output: [input.questions[0].options[1]] });
  await chat.says("You chose blue.");
});

test("an attachment, which an edit keeps after a reload", async () => {
  const file = { type: "file", mediaType: "image/png", filename: "a.png" };
  const chat = new Chat();
  await chat.sendMessage({ text: "see", files: [{ ...file, url: `data:image/png;base64,${picture.toString("base64")}` }] });
  await chat.survivesAReload();
  const loaded = await Chat.load(chat.id);
  const [{ id, parts }] = loaded.messages;
  assert.deepEqual(Buffer.from(await (await call("GET", parts[0].url)).arrayBuffer()), picture);
  await loaded.sendMessage({ text: "look", files: [parts[0]], messageId: id });
  assert.deepEqual(loaded.shown, [["file:a.png", "look"], ["echo 2: look [a.png, 8022]"]]);
});

const evaluated = (source) => import(`data:text/javascript,${encodeURIComponent(source)}`);
const LEAN = {
  async "the transport of turnkeeper.js"() {
    const { Turnkeeper } = await evaluated(await (await call("GET", "/chat/turnkeeper.js")).text());
    return new Turnkeeper(url("/chat"), { headers }).chatTransport();
  },
  async "the documented prepareSendMessagesRequest"() {
    const [source] = /^function prepareSendMessagesRequest[^`]*?^}/m.exec(readFileSync("docs/web.md", "utf8"));
    return stock({ ...(await evaluated(`export ${source}`)) });
  },
};
/** Two of these pass the test server's limit on a body. */
const large = { type: "file", mediaType: "image/png", filename: "a.png", url: `data:image/png;base64,${"A".repeat(30_000)}` };

test("a history that outgrows a body is refused with the cause, and is small after a reload", async () => {
  const chat = new Chat();
  for (const text of "AB") await chat.sendMessage({ text, files: [large] });
  assert.match(chat.error.message, /too_large.*whole history.*prepareSendMessagesRequest/);
  const loaded = await Chat.load(chat.id);
  await loaded.sendMessage({ text: "B", files: [large] });
  assert.deepEqual(loaded.reply, ["echo 2: B [a.png, 30022]"]);
});

for (const [name, make] of Object.entries(LEAN)) {
  test(`${name} sends only what the server needs`, async () => {
    const chat = new Chat(randomUUID(), [], await make());
    for (const text of "ABC") await chat.sendMessage({ text, files: [large] });
    await chat.regenerate();
    assert.deepEqual(chat.reply, ["echo 4: C [a.png, 30022]"]);
    await chat.regenerate({ messageId: chat.messages[3].id });
    assert.deepEqual(chat.reply, ["echo 5: B [a.png, 30022]"]);
    await chat.sendMessage({ text: "write", files: [large], messageId: chat.messages[2].id });
    await chat.addToolApprovalResponse({ id: chat.asking.approval.id, approved: true });
    await chat.says("wrote a");
    await chat.survivesAReload();
  });
}

for (const [approved, state] of [[true, "available"], [false, "denied"]]) {
  test(`a call's input and progress as they stream, and then an approval answered with ${approved}`, async () => {
    const chat = new Chat();
    const done = chat.sendMessage({ text: "build" });
    const shows = (tab) => tab.lastMessage?.parts.some((part) => part.preliminary && part.output === "1 of 2");
    await until(() => chat.data.map(({ delta }) => delta).join("") === '{"target": "all"}');
    await openGate(`${chat.id}-input`);
    await until(() => shows(chat));
    const late = await Chat.load(chat.id);
    const resumed = late.resumeStream();
    await until(() => shows(late));
    await openGate(chat.id);
    await Promise.all([done, resumed]);
    assert.equal(chat.asking.output, undefined);
    await chat.survivesAReload();
    await chat.addToolApprovalResponse({ id: chat.asking.approval.id, approved });
    await chat.says("Over.");
    assert.deepEqual(chat.reply, [`tool-build:output-${state}`, "Over."]);
    const { output, preliminary } = chat.lastMessage.parts.find(ai.isToolUIPart);
    assert.deepEqual([output, preliminary], [approved ? "built" : undefined, undefined]);
    await chat.survivesAReload();
  });
}

test("regenerate and edit", async () => {
  const chat = await sent("A");
  await chat.sendMessage({ text: "B" });
  await chat.regenerate();
  assert.deepEqual(chat.shown.flat(), ["A", "echo 1: A", "B", "echo 3: B"]);
  await chat.regenerate({ messageId: chat.messages[1].id });
  assert.deepEqual(chat.shown.flat(), ["A", "echo 4: A"]);
  for (const text of "CD") await chat.sendMessage({ text, messageId: chat.messages[0].id });
  await chat.regenerate();
  assert.deepEqual(chat.shown.flat(), ["D", "echo 7: D"]);
  await chat.survivesAReload();
});

test("a reload and a second tab in mid-reply", async () => {
  const [first, closed] = await inMidReply();
  await first.stop();
  await closed;
  const tabs = [first, await Chat.load(first.id), await Chat.load(first.id)];
  const resumed = tabs.map((tab) => tab.resumeStream());
  await until(() => tabs.every((tab) => tab.status === "streaming"));
  await openGate(first.id);
  await Promise.all(resumed);
  for (const tab of tabs) assert.deepEqual(tab.shown, [["slow"], ["reasoning:Hmm.", "One two."]]);
  await first.resumeStream();
  await first.survivesAReload();
});

test("an abort ends the reply", async () => {
  const [chat, done] = await inMidReply();
  await call("POST", `/chat/sessions/${chat.id}/abort`);
  await done;
  await chat.survivesAReload();
});

for (const signal of ["SIGTERM", "SIGKILL"]) {
  test(`a restart by ${signal}, in mid-reply and under an approval`, async () => {
    const waiting = await sent("write");
    const [cut, done] = await inMidReply();
    await restart(signal);
    await done;
    assert.equal(cut.status, "error");
    await openGate(cut.id);
    await cut.regenerate();
    assert.deepEqual(cut.shown, [["slow"], ["reasoning:Hmm.", "One two."]]);
    await cut.survivesAReload();

    const tab = await Chat.load(waiting.id);
    await tab.resumeStream();
    for (const chat of [waiting, tab]) {
      await chat.addToolApprovalResponse({ id: chat.asking.approval.id, approved: true });
      await chat.says("wrote a");
      assert.deepEqual(chat.reply, ["I will write.", "tool-write:output-available", "wrote a"]);
      await chat.survivesAReload();
    }
  });
}
