// A sidecar for Node 20 or later, with no dependencies. docs/protocol.md describes what it speaks.
//
//     Host("agent.db", Sidecar(command=["node", "examples/node_sidecar.mjs"]))
//
// Replace `agent` with your own. Log with console.error: stdout belongs to the protocol.

import { setTimeout as sleep } from "node:timers/promises";

// Streams each input back word by word. Steering that arrives meanwhile is taken in the next round.
async function agent(turn) {
  await turn.take();
  for (let answered = 0; answered < turn.inputs.length; await turn.take()) {
    const said = turn.inputs.slice(answered).map((message) => message.text);
    answered = turn.inputs.length;
    const reply = `You said: ${said.join(" + ")}`;
    for (const word of reply.split(/(?<= )/)) {
      turn.emit(word);
      await sleep(5, null, { signal: turn.signal });
    }
    await turn.record("assistant", reply);
  }
}

// Turns

class Turn {
  #aborter = new AbortController();
  signal = this.#aborter.signal;

  constructor({ run, inputs }) {
    this.run = run;
    this.inputs = inputs; // not empty when a turn is retried
  }

  async take() {
    const fresh = await call("take", { run: this.run, seen: this.inputs.length });
    this.inputs.push(...fresh);
    return fresh;
  }

  emit(text) {
    notify("emit", { run: this.run, text });
  }

  record(role, text) {
    return call("record", { run: this.run, role, text });
  }

  abort() {
    this.#aborter.abort();
  }
}

const turns = new Map();

async function start(params) {
  const { run } = params;
  turns.set(run, new Turn(params));
  try {
    await agent(turns.get(run));
    notify("end", { run, outcome: "completed" });
  } catch (error) {
    // After a stop or an abort this is the usual way out, and the host records the turn as such.
    notify("end", { run, outcome: "failed", error: String(error).toWellFormed() });
  } finally {
    turns.delete(run);
  }
}

// JSON-RPC

const pending = new Map();
let lastId = 0;
const parts = [];

const handlers = {
  initialize: () => ({ protocol: 1, ping: true }),
  ping: () => null,
  shutdown: () => process.exit(0),
  start,
  offer: ({ run, message_id }) => notify("offered", { run, message_id, accepted: turns.has(run) }),
  steering: () => {}, // the next `take` returns it
  stop: () => {}, // the next `take` fails with turn_stopped
  abort: ({ run }) => turns.get(run)?.abort(),
  part({ text, last }) {
    parts.push(text);
    if (last) receive(parts.splice(0).join(""));
  },
};

function send(message) {
  process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
}

function notify(method, params) {
  send({ method, params });
}

function call(method, params) {
  return new Promise((resolve, reject) => {
    pending.set(++lastId, { resolve, reject });
    send({ id: lastId, method, params });
  });
}

function receive(line) {
  const { id, method, params, result, error } = JSON.parse(line);
  if (method === undefined) {
    const { resolve, reject } = pending.get(id);
    pending.delete(id);
    if (error) reject(Object.assign(new Error(error.message), { code: error.data.code }));
    else resolve(result);
  } else if (Object.hasOwn(handlers, method)) {
    const answer = handlers[method](params);
    if (id !== undefined) send({ id, result: answer });
  } else if (id !== undefined) {
    send({ id, error: { code: -32601, message: `no method ${method}` } });
  }
}

// Only LF ends a frame, so this does not use `readline`, which knows other line ends too.
let unfinished = "";
process.stdin.setEncoding("utf8");
process.stdin.on("data", (chunk) => {
  const lines = chunk.split("\n");
  lines[0] = unfinished + lines[0];
  unfinished = lines.pop();
  lines.forEach(receive);
});
process.stdin.on("end", () => process.exit(0));
