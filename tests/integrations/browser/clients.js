// Drives a server whose agent takes its input, streams "Hel", and then waits. Prints what it saw.
import { json } from "node:stream/consumers";
import { AbstractChat } from "ai";
import { queueAdapter } from "./queue-adapter.js";
import { Turnkeeper } from "./turnkeeper.js";

const client = new Turnkeeper((await json(process.stdin)).url);
const seen = {};

async function until(condition) {
  while (!(await condition())) await new Promise((resolve) => setTimeout(resolve, 10));
}

function watched(id) {
  const session = client.session(id), live = session.watch();
  live.subscribe(() => {});
  return [session, () => live.get().value];
}

/** What `useChat` wraps, without React. */
function chatOf(id) {
  const state = {
    status: "ready", messages: [], snapshot: (thing) => structuredClone(thing),
    pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
    popMessage: () => (state.messages = state.messages.slice(0, -1)),
    replaceMessage: (place, message) => (state.messages = state.messages.with(place, structuredClone(message))),
  };
  return new (class extends AbstractChat {})({ id, state, transport: client.chatTransport() });
}
const streams = (chat) => () => chat.messages.at(-1)?.parts.some((part) => part.text === "Hel");

{
  const [, view] = watched("stop"), first = chatOf("stop"), second = chatOf("stop");
  first.sendMessage({ text: "A" });
  await until(streams(first));
  second.sendMessage({ text: "B" });
  await until(() => view().queue.length === 1);
  await second.stop();
  await until(() => view().queue.length === 0);
  seen.afterStoppingWhatWaits = [view().turn.status, view().turn.stopping];
  await first.stop();
  await until(() => view().last_turn);
  seen.afterStop = view().last_turn.status;
}

{
  const [session, view] = watched("resume"), chat = chatOf("resume");
  await session.submit("A");
  await until(() => view().reply);
  chat.resumeStream();
  await until(streams(chat));
  chat.messages = [];
  chat.resumeStream();
  await until(streams(chat));
  const { turn } = await session.snapshot();
  seen.afterResumingTwice = [turn.status, turn.stopping];
  await chat.stop();
  await until(() => view().last_turn);
  seen.afterStoppingWhatWasResumed = view().last_turn.status;
}

{
  const [session, view] = watched("a/b é"), queue = () => queueAdapter(session, view());
  const message = (text) => ({ content: [{ type: "text", text }] });
  const lanes = () => [queue().steerItems, queue().items].map((lane) => lane.map((item) => item.prompt).join(""));
  const idOf = (text) => queue().items.find((item) => item.prompt === text).id;
  const shows = (steering, waiting) => until(() => lanes().join() === `${steering},${waiting}`);
  await queue().enqueue(message("A"));
  await until(() => view().reply);
  for (const text of "BCDE") await queue().enqueue(message(text));
  await shows("", "BCDE");
  await queue().move(idOf("E"), { insertBefore: idOf("C") });
  await shows("", "BECD");
  await queue().move(idOf("B"), { insertAfter: idOf("C") });
  await shows("", "ECBD");
  await queue().move(idOf("D"), { lane: "steer" });
  await queue().edit(idOf("C"), message("X"));
  await queue().remove(idOf("E"));
  await shows("D", "XB");
  seen.lanes = lanes();
  seen.refusal = await session.sendNow("missing").catch(({ status, code }) => [status, code]);
  seen.dots = await (async () => session.cancel(".."))().catch(({ code }) => code);
}

{
  const [session, view] = watched("calls");
  const { id } = await session.submit({ text: "A", metadata: { n: 1 } }, { id: "m/1" });
  await until(() => view().reply);
  await session.abort();
  const { turn } = await session.wait(id);
  for (const again of [() => session.retry(turn.id), () => session.regenerate(turn.id)]) {
    const opened = await again();
    await session.abort({ turn_id: opened.id });
    await until(() => view().last_turn.id === opened.id);
  }
  await session.pause();
  await session.resume();
  await session.configure({ title: "T" });
  await session.fork("copy");
  await session.rewind(id);
  seen.calls = [
    (await session.trace(id)).message.draft.metadata,
    (await session.info()).title,
    (await session.transcript()).length,
    (await client.session("copy").transcript({ limit: 10 }))[0].text,
    typeof (await session.export()),
    (await session.compact()).kind,
  ];
  await session.delete();
  seen.sessions = (await client.sessions()).map((info) => info.id).sort();
}

console.log(JSON.stringify(seen));
process.exit();
