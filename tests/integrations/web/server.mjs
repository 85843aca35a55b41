// Runs tests/support/web.py for the journeys of one file. PYTHON and STORE come from the environment.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { after, before } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

export const headers = { "X-User": "ann" };
export const picture = Buffer.alloc(6000, 7);
let child;
let port = 0;

async function start() {
  const command = ["-m", "tests.support.web", process.env.STORE, port];
  child = spawn(process.env.PYTHON, command, { stdio: ["ignore", "pipe", "inherit"] });
  port = parseInt((await once(child.stdout, "data"))[0]);
  await call("GET", "/chat/sessions");
}

async function end(signal) {
  child.kill(signal);
  await once(child, "exit");
}

before(start);
after(() => end("SIGKILL"));

export const url = (path) => `http://127.0.0.1:${port}${path}`;
export const call = (method, path) => fetch(url(path), { method, headers });
export const planFirst = (id) =>
  fetch(url(`/chat/sessions/${id}`), { method: "PATCH", headers: { "X-User": "ann:owner" }, body: '{"mode": "plan"}' });
export const openGate = (id) => call("POST", `/gates/${id}`);

export async function restart(signal) {
  await end(signal);
  await start();
}

export async function until(condition) {
  for (const deadline = Date.now() + 30_000; !condition(); await sleep(5)) {
    if (Date.now() > deadline) throw new Error(`this did not come true: ${condition}`);
  }
}
