// Prints the snapshot after each of the events that it is given, starting with the empty one.
import { json } from "node:stream/consumers";
import { EMPTY, apply } from "./turnkeeper.js";

const snapshots = [EMPTY];
for (const event of await json(process.stdin)) snapshots.push(apply(snapshots.at(-1), event));
console.log(JSON.stringify(snapshots));
