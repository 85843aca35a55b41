// A client for `turnkeeper.web.create_app`: the calls, the fold of events, reconnection, and a transport for the AI SDK.
// It is one file with no imports, so that it can be loaded as it is served, or copied into a project.

/**
 * Records have the fields of the Python records of the same names. Times are ISO 8601 strings.
 *
 * @typedef {"ask" | "accept_edits" | "auto"} Permission
 * @typedef {{id: string, role: "viewer" | "controller" | "approver" | "owner", paired: boolean,
 *   ceiling: Permission}} Principal
 * @typedef {{uri: string, name?: string | null, media_type?: string | null}} Attachment
 * @typedef {{text: string, attachments: Attachment[], metadata?: any}} Draft
 * @typedef {{id: string, session_id: string, draft: Draft, text: string,
 *   state: "accepted" | "handed_off" | "executed" | "cancelled", reason: "retracted" | "stopped" | "damaged" | null,
 *   promoted: boolean, revision: number, turn_id: string | null, principal: Principal, permission: Permission,
 *   sender: string | null, due_at: string | null}} Message
 * @typedef {{input_tokens: number, output_tokens: number, cached_tokens: number, cost: number | null}} Usage
 * @typedef {{kind: "reasoning" | "tool_input" | "progress", call_id: string | null, text: string}} Part
 * @typedef {{id: string, kind: "prompt" | "plan" | "compact",
 *   status: "pending" | "running" | "completed" | "stopped" | "aborted" | "failed" | "interrupted",
 *   error: string | null, starts: number, stopping: boolean, started_at: string | null, ended_at: string | null,
 *   retry_of: string | null, usage: Usage}} TurnInfo
 * @typedef {{id: string, role: "user" | "assistant" | "tool_call" | "tool_result" | "summary", text: string, data: any,
 *   call_id: string | null, turn_id: string | null, partial: boolean, message: Message | null,
 *   created_at: string | null, reasoning: string | null, usage: Usage | null, superseded: boolean,
 *   imported: boolean}} Entry
 * @typedef {{reason: "paused" | "backoff" | "stopped" | "failing" | "restart" | "waiting" | "plan" | "debounce"
 *   | "capacity" | "unavailable", until: string | null, cause: string | null}} Hold
 * @typedef {{text: string, options: string[], multi_select: boolean, free_text: boolean}} Question
 * @typedef {{id: string, kind: "tool" | "question" | "plan", turn_id: string, tool: string | null, args: any,
 *   effect: "read" | "edit" | "execute" | null, questions: Question[], plan: string | null, expires_at: string | null,
 *   state: "open" | "approved" | "denied" | "answered" | "expired" | "cancelled", answer: any,
 *   answered_by: string | null, call_id: string | null, reason: string | null}} Request
 * @typedef {{permission: Permission, mode: "default" | "plan" | "goal", provider: string | null, model: string | null,
 *   project: string | null, allowed_tools: string[], title: string | null, user: string | null,
 *   metadata: any}} Settings
 * @typedef {{id: string, status: "idle" | "running" | "held", hold: Hold | null, queue_length: number,
 *   title: string | null, user: string | null, metadata: any, created_at: string | null, updated_at: string | null,
 *   open_requests: number, results_owed: number}} SessionInfo
 * @typedef {{session_id: string, messages: Message[], turn: TurnInfo | null, reply: string | null, partial: boolean,
 *   texts: string[]}} Result
 * @typedef {{queue: Message[], sending: Message[], scheduled: Message[], turn: TurnInfo | null,
 *   last_turn: TurnInfo | null, hold: Hold | null, entries: Entry[], reply: string, parts: Part[], requests: Request[],
 *   settings: Settings, cursor: string}} Snapshot
 * @typedef {{kind: string, cursor: string, data: any}} Event
 * @typedef {{queue?: "run" | "hold" | "clear", turn_id?: string}} StopOptions
 */

// The fold

const PAGE = 100;

/** @type {Snapshot} What a session holds before its first write. */
export const EMPTY = {
  queue: [], sending: [], scheduled: [], entries: [], parts: [], requests: [],
  turn: null, last_turn: null, hold: null, reply: "", cursor: "",
  settings: {
    permission: "ask", mode: "default", provider: null, model: null, project: null,
    allowed_tools: [], title: null, user: null, metadata: {},
  },
};

/**
 * The snapshot that follows `snapshot`, as `Snapshot.apply` gives it. What did not change keeps its identity.
 * @param {Snapshot} snapshot
 * @param {Event} event
 * @returns {Snapshot}
 */
export function apply(snapshot, { kind, cursor, data }) {
  if (kind === "snapshot") return data;
  return { ...snapshot, cursor, ...(Object.hasOwn(CHANGES, kind) ? CHANGES[kind](snapshot, data) : {}) };
}

/** @type {Record<string, (now: Snapshot, data: any) => Partial<Snapshot>>} */
const CHANGES = {
  delta: (now, { text }) => ({ reply: now.reply + text }),
  hold: (_, hold) => ({ hold }),
  settings: (_, settings) => ({ settings }),
  request: (now, request) => ({ requests: filed(now.requests, request, request.state === "open") }),
  part(now, part) {
    const open = now.parts.find((each) => each.kind === part.kind && each.call_id === part.call_id);
    if (!open) return { parts: [...now.parts, part] };
    return { parts: now.parts.map((each) => (each === open ? { ...open, text: open.text + part.text } : each)) };
  },
  message(now, message) {
    const waits = message.state === "accepted", later = message.due_at !== null;
    return {
      queue: filed(now.queue, message, waits && !later),
      scheduled: filed(now.scheduled, message, waits && later).sort((a, b) => micros(a.due_at) - micros(b.due_at)),
      sending: filed(now.sending, message, message.state === "handed_off"),
      entries: now.entries.map((entry) => (entry.id === message.id ? { ...entry, message } : entry)),
    };
  },
  queue(now, order) {
    const known = new Map([...now.queue, ...now.sending].map((message) => [message.id, message]));
    const inOrder = (/** @type {string[]} */ ids) => ids.flatMap((id) => known.get(id) ?? []);
    return { queue: inOrder(order.queue), sending: inOrder(order.sending) };
  },
  turn(_, turn) {
    if (!["pending", "running"].includes(turn.status)) return { turn: null, last_turn: turn, reply: "", parts: [] };
    return turn.stopping ? { turn } : { turn, reply: "", parts: [] };
  },
  entry(now, entry) {
    let { turn } = now;
    if (turn && entry.usage && entry.turn_id === turn.id) turn = { ...turn, usage: sum(turn.usage, entry.usage) };
    // A message that its turn missed moves to the end when the next one takes it.
    const others = entry.message ? now.entries.filter((each) => each.id !== entry.id) : now.entries;
    return {
      entries: [...others, entry].slice(-PAGE),
      reply: closes(entry, "text", null) ? "" : now.reply,
      parts: now.parts.filter((part) => !closes(entry, part.kind, part.call_id)),
      turn,
    };
  },
};

const CLOSED_BY = {
  text: ["assistant", "summary"],
  reasoning: ["assistant", "summary"],
  tool_input: ["tool_call", "tool_result"],
  progress: ["tool_result"],
};

/** @type {(entry: Entry, kind: keyof CLOSED_BY, callId: string | null) => boolean} */
const closes = ({ role, call_id }, kind, callId) =>
  CLOSED_BY[kind]?.includes(role) && (callId === null || callId === call_id || !role.startsWith("tool_"));

/** @type {<T extends {id: string}>(items: T[], item: T, keep: boolean) => T[]} Replace in place, append, or remove. */
const filed = (items, item, keep) =>
  keep
    ? [...new Map([...items, item].map((each) => [each.id, each])).values()]
    : items.filter((each) => each.id !== item.id);

/** @type {(a: Usage, b: Usage) => Usage} */
const sum = (a, b) => ({
  input_tokens: a.input_tokens + b.input_tokens,
  output_tokens: a.output_tokens + b.output_tokens,
  cached_tokens: a.cached_tokens + b.cached_tokens,
  cost: a.cost === null && b.cost === null ? null : (a.cost ?? 0) + (b.cost ?? 0),
});

/** @type {(time: string | null) => number} A `Date` keeps only milliseconds. */
const micros = (time) =>
  time ? Date.parse(time.replace(/\.\d+/, "")) * 1000 + Math.round(Number(/\.\d+/.exec(time)?.[0] ?? 0) * 1e6) : 0;

/** @type {(sessions: SessionInfo[], event: Event) => SessionInfo[]} */
function applyToList(sessions, { kind, data }) {
  if (kind === "snapshot") return data;
  if (kind !== "session" && kind !== "deleted") return sessions;
  return filed(sessions, data, kind === "session").sort((a, b) => micros(b.updated_at) - micros(a.updated_at));
}

// The calls

/** A refusal, or with the code `network` and the status 0, a call that got no answer and may have taken effect. */
export class TurnkeeperError extends Error {
  /**
   * @param {number} status
   * @param {{code: string, message: string, reason?: string, message_id?: string}} body
   */
  constructor(status, { code, message, reason, message_id }) {
    super(message);
    this.name = "TurnkeeperError";
    this.status = status;
    this.code = code;
    this.reason = reason;
    this.message_id = message_id;
  }
}

export class Turnkeeper {
  /**
   * @param {string | URL} url Where the app is mounted.
   * @param {object} [options]
   * @param {HeadersInit | (() => HeadersInit | Promise<HeadersInit>)} [options.headers] A function is called each time.
   * @param {RequestCredentials} [options.credentials]
   * @param {typeof fetch} [options.fetch]
   */
  constructor(url, options = {}) {
    this.url = String(url).replace(/\/$/, "");
    this.options = options;
  }

  /** @param {string} id Any id. The session is stored on its first write. */
  session(id) {
    return new Session(this, id);
  }

  /** @type {(query?: {after?: string, limit?: number, shared?: boolean}) => Promise<SessionInfo[]>} */
  sessions = (query) => this.call("GET", `/sessions${search(query)}`);

  /** @type {(query?: {shared?: boolean}) => Live<SessionInfo[]>} The newest sessions, kept up to date. */
  watchSessions = (query) => new Live(this, () => `/events${search(query)}`, [], applyToList);

  /** For the AI SDK's `useChat`. Its `stop()` then stops the turn. */
  chatTransport() {
    return new ChatTransport(this);
  }

  /** @type {(method: string, path: string, body?: object) => Promise<any>} Any route, with JSON in and out. */
  call = async (method, path, body) => {
    const response = await this.request(method, path, { body });
    return response.status === 204 ? undefined : response.json().catch(unanswered);
  };

  /**
   * Any route. A response that is no success is thrown as a `TurnkeeperError`.
   * @param {string} method
   * @param {string} path
   * @param {{body?: object, headers?: HeadersInit, signal?: AbortSignal}} [init]
   */
  async request(method, path, { body, headers: more, signal } = {}) {
    const { headers: own, credentials, fetch = globalThis.fetch } = this.options;
    const headers = new Headers(typeof own === "function" ? await own() : own);
    new Headers(more).forEach((value, name) => headers.set(name, value));
    if (body) headers.set("content-type", "application/json");
    const init = { method, headers, credentials, signal, body: body && JSON.stringify(body) };
    const response = await fetch(this.url + path, init).catch(unanswered);
    if (response.ok) return response;
    const fallback = { code: "http", message: `The server answered with the status ${response.status}.` };
    throw new TurnkeeperError(response.status, { ...fallback, ...(await response.json().catch(() => ({}))) });
  }
}

/** The calls of Python's `Session`. Their options keep their Python names. */
export class Session {
  /**
   * @param {Turnkeeper} client
   * @param {string} id
   */
  constructor(client, id) {
    this.client = client;
    this.id = id;
    this.path = path`/sessions/${id}`;
  }

  /** @type {Turnkeeper["call"]} */
  #call = (method, path, body) => this.client.call(method, this.path + path, body);

  /** @type {() => Live<Snapshot>} The session's snapshot, kept up to date. */
  watch = () => new Live(this.client, (after) => `${this.path}/events${search({ after })}`, EMPTY, apply);

  /**
   * @type {(draft: string | Partial<Draft>, options?: {id?: string, replacing?: string, delay?: number,
   *   at?: string | Date, debounce?: number, when_busy?: "queue" | "steer" | "interrupt" | "reject" | "collect"})
   *   => Promise<Message>}
   */
  submit = (draft, options) => this.#call("POST", "/messages", { ...fields(draft), ...options });
  /** @type {(id: string, draft: string | Partial<Draft>, options?: {revision?: number}) => Promise<Message>} */
  edit = (id, draft, options) => this.#call("PATCH", path`/messages/${id}`, { ...fields(draft), ...options });
  /** @type {(id: string) => Promise<Message>} */
  sendNow = (id) => this.#call("POST", path`/messages/${id}/send-now`);
  /** @type {(id: string, direction: "up" | "down") => Promise<boolean>} */
  move = async (id, direction) => (await this.#call("POST", path`/messages/${id}/move`, { direction })).moved;
  /** @type {(id: string) => Promise<Message>} */
  cancel = (id) => this.#call("DELETE", path`/messages/${id}`);
  /** @type {(id: string) => Promise<Message>} */
  message = (id) => this.#call("GET", path`/messages/${id}`);
  /** @type {(id: string) => Promise<Record<string, any>>} */
  trace = (id) => this.#call("GET", path`/messages/${id}/trace`);
  /** @type {(id: string, query?: {timeout?: number}) => Promise<Result | undefined>} Nothing, if the time ran out. */
  wait = (id, query) => this.#call("GET", path`/messages/${id}/wait` + search(query));
  /** @type {(options?: StopOptions) => Promise<Message[]>} */
  stop = (options) => this.#call("POST", "/stop", options);
  /** @type {(options?: StopOptions) => Promise<Message[]>} */
  abort = (options) => this.#call("POST", "/abort", options);
  /** @type {() => Promise<void>} */
  pause = () => this.#call("POST", "/pause");
  /** @type {() => Promise<void>} */
  resume = () => this.#call("POST", "/resume");
  /** @type {(turnId: string) => Promise<TurnInfo>} */
  retry = (turnId) => this.#call("POST", path`/turns/${turnId}/retry`);
  /** @type {(turnId: string) => Promise<TurnInfo>} */
  regenerate = (turnId) => this.#call("POST", path`/turns/${turnId}/regenerate`);
  /** @type {(entryId: string) => Promise<void>} */
  rewind = (entryId) => this.#call("POST", path`/entries/${entryId}/rewind`);
  /**
   * @type {(requestId: string, answer: boolean | (string | string[] | null)[] | null,
   *   options?: {permission?: Permission, remember?: boolean, reason?: string}) => Promise<Request>}
   */
  answer = (requestId, answer, options) => this.#call("POST", path`/requests/${requestId}`, { answer, ...options });
  /** @type {(changes: Partial<Settings>) => Promise<Settings>} */
  configure = (changes) => this.#call("PATCH", "", changes);
  /** @type {() => Promise<TurnInfo>} */
  compact = () => this.#call("POST", "/compact");
  /** @type {(newId: string, options?: {before?: string}) => Promise<SessionInfo>} */
  fork = (newId, options) => this.#call("POST", "/fork", { new_id: newId, ...options });
  /** @type {() => Promise<SessionInfo>} */
  info = () => this.#call("GET", "");
  /** @type {() => Promise<Snapshot>} */
  snapshot = () => this.#call("GET", "/snapshot");
  /** @type {(query?: {before?: string, limit?: number, superseded?: boolean}) => Promise<Entry[]>} */
  transcript = (query) => this.#call("GET", `/transcript${search(query)}`);
  /** @type {() => Promise<Record<string, any>>} */
  export = () => this.#call("GET", "/export");
  /** @type {() => Promise<void>} */
  delete = () => this.#call("DELETE", "");
}

/** @type {(draft: string | Partial<Draft>) => Partial<Draft>} */
const fields = (draft) => (typeof draft === "string" ? { text: draft } : { text: "", ...draft });

/** @type {(texts: TemplateStringsArray, ...ids: string[]) => string} */
function path(texts, ...ids) {
  // A URL has no way to spell these: `cancel("..")` would reach the session itself, and delete it.
  if (ids.some((id) => /^\.{0,2}$/.test(id))) {
    throw new TurnkeeperError(422, { code: "invalid_argument", message: 'An id in a URL cannot be "", "." or "..".' });
  }
  return String.raw(texts, ...ids.map(encodeURIComponent));
}

/** @type {(query?: object) => string} */
function search(query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** @type {(error: Error) => never} */
function unanswered(error) {
  if (error.name === "AbortError") throw error;
  throw new TurnkeeperError(0, { code: "network", message: "The server did not answer." });
}

// Streams

/** The server sends a comment every 15 s, so a connection that is silent for this long is dead. */
const SILENCE_MS = 45_000;
const LONGEST_PAUSE_MS = 5_000;

/**
 * The data of each server-sent event.
 * @param {Response} response
 * @returns {AsyncGenerator<string, void>}
 */
async function* frames({ body }) {
  if (!body) return;
  const reader = body.getReader(), decoder = new TextDecoder();
  const close = () => reader.cancel().catch(() => {});
  try {
    for (let rest = ""; ; ) {
      const timer = setTimeout(close, SILENCE_MS);
      const { done, value } = await reader.read().finally(() => clearTimeout(timer));
      if (done) return;
      const lines = decoder.decode(value, { stream: true }).split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      for (const line of lines) if (line.startsWith("data:")) yield line.slice(5).trim();
    }
  } finally {
    close();
  }
}

/**
 * A value that follows the server for as long as it has subscribers. It reconnects, and resumes where it was.
 * `subscribe` and `get` fit React's `useSyncExternalStore`.
 * @template T
 */
export class Live {
  #client; #path; #fold; #empty;
  #cursor = "";
  #closer = new AbortController();
  /** @type {Set<(event?: Event) => void>} */
  #listeners = new Set();
  /** @type {{value: T, connection: "connecting" | "open" | "lost" | "refused" | "deleted", error?: Error}} */
  #state;

  /**
   * @param {Turnkeeper} client
   * @param {(cursor: string) => string} path
   * @param {T} empty
   * @param {(value: T, event: Event) => T} fold
   */
  constructor(client, path, empty, fold) {
    this.#client = client;
    this.#path = path;
    this.#fold = fold;
    this.#empty = empty;
    this.#state = { value: empty, connection: "connecting" };
  }

  /** The value and the state of the connection. `lost` mends itself, and `refused` and `deleted` do not. */
  get = () => this.#state;

  /** @type {(listener: (event?: Event) => void) => () => void} Returns the function that unsubscribes. */
  subscribe = (listener) => {
    if (!this.#listeners.size) this.#follow((this.#closer = new AbortController()).signal);
    this.#listeners.add(listener);
    return () => {
      if (this.#listeners.delete(listener) && !this.#listeners.size) this.#closer.abort();
    };
  };

  /** @param {AbortSignal} signal */
  async #follow(signal) {
    for (let pause = 250; !signal.aborted; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      let error;
      try {
        const response = await this.#client.request("GET", this.#path(this.#cursor), { signal });
        if (signal.aborted) return;
        this.#set({ value: this.#state.value, connection: "open" });
        for await (const frame of frames(response)) {
          if (signal.aborted) return;
          const event = JSON.parse(frame);
          this.#cursor = event.cursor;
          if (event.kind === "deleted" && !event.data) return this.#set({ value: this.#empty, connection: "deleted" });
          this.#set({ value: this.#fold(this.#state.value, event), connection: "open" }, event);
          pause = 250;
        }
      } catch (caught) {
        error = /** @type {Error} */ (caught);
      }
      if (signal.aborted) return;
      const status = error instanceof TurnkeeperError ? error.status : 0;
      const refused = status >= 400 && status < 500 && status !== 408 && status !== 429;
      this.#set({ value: this.#state.value, connection: refused ? "refused" : "lost", error });
      if (refused) return;
      await new Promise((resolve) => setTimeout(resolve, pause * (0.5 + Math.random() / 2)));
    }
  }

  /**
   * @param {ReturnType<Live<T>["get"]>} state
   * @param {Event} [event]
   */
  #set(state, event) {
    this.#state = state;
    for (const listener of [...this.#listeners]) {
      try {
        listener(event);
      } catch (error) {
        console.error(error); // a listener's mistake is no reason to reconnect
      }
    }
  }
}

/** The AI SDK's `ChatTransport`. The SDK's own only closes the connection on `stop()`, which stops nothing. */
export class ChatTransport {
  #client;
  /** @type {Map<string, unknown>} The latest request to resume each chat. */
  #resuming = new Map();
  /** @type {Promise<unknown>} A message that is sent after `stop()` must not be stopped by it. */
  #stopped = Promise.resolve();

  /** @param {Turnkeeper} client */
  constructor(client) {
    this.#client = client;
  }

  /**
   * @param {{chatId: string, messages: {id: string, role: string}[], trigger: string, messageId?: string,
   *   abortSignal?: AbortSignal, headers?: HeadersInit, body?: object}} request
   */
  async sendMessages({ chatId, messages, trigger, messageId, abortSignal, headers, body: more }) {
    await this.#stopped;
    abortSignal?.throwIfAborted();
    // The server has the history, whose attachments would soon pass its limit on a body.
    const message = messages.find((each) => each.id === messageId) ?? messages.at(-1);
    const body = { ...more, id: chatId, messages: message ? [message] : [], trigger, messageId };
    // Not aborted by the signal: only the response says that there is something to stop.
    const response = await this.#client.request("POST", "/ai-sdk", { body, headers });
    const sent = trigger === "submit-message" && !messageId && message?.role === "user" ? message.id : undefined;
    return this.#chunks(response, abortSignal, () => this.#stop(chatId, sent));
  }

  /** @param {{chatId: string, abortSignal?: AbortSignal, headers?: HeadersInit}} request */
  async reconnectToStream(request) {
    const { chatId, abortSignal: signal, headers } = request;
    this.#resuming.set(chatId, request);
    const response = await this.#client.request("GET", path`/ai-sdk/${chatId}/stream`, { headers, signal });
    if (response.status === 204) return null;
    // The SDK also aborts a resumed stream in order to resume again, and that is no Stop.
    return this.#chunks(response, signal, async () => this.#resuming.get(chatId) === request && this.#stop(chatId));
  }

  /**
   * @param {Response} response
   * @param {AbortSignal | undefined} signal
   * @param {() => Promise<unknown>} stop
   * @returns {ReadableStream<any>}
   */
  #chunks(response, signal, stop) {
    const source = frames(response);
    const onAbort = () => void (this.#stopped = this.#stopped.then(stop).catch(console.error));
    if (signal?.aborted) onAbort();
    else signal?.addEventListener("abort", onAbort);
    return new ReadableStream({
      async pull(controller) {
        const { value } = await source.next().catch(() => ({ value: undefined }));
        if (value && value !== "[DONE]") return controller.enqueue(JSON.parse(value));
        signal?.removeEventListener("abort", onAbort);
        source.return();
        // The SDK takes a clean close for a whole reply, and knows a disconnect by this type and wording.
        return value ? controller.close() : controller.error(new TypeError("network error: the reply broke off"));
      },
      cancel: () => void source.return(),
    });
  }

  /**
   * @param {string} chatId
   * @param {string} [messageId] What this request sent. If it still waits, the open turn is not the one to stop.
   */
  async #stop(chatId, messageId) {
    const session = this.#client.session(chatId);
    try {
      if (messageId) return await session.cancel(messageId);
    } catch (error) {
      if (!(error instanceof TurnkeeperError && ["conflict", "not_found"].includes(error.code))) throw error;
    }
    const turnId = messageId ? (await session.message(messageId)).turn_id : (await session.snapshot()).turn?.id;
    return turnId ? session.abort({ turn_id: turnId }) : undefined;
  }
}
