// One conversation: its state, its draft, and the rules of a queue above a composer. Nothing here draws.

import { Outbox } from "./outbox.js";
import { draftLine, when } from "./wording.js";

const NO_DRAFT = { text: "", attachments: [] };
const COMPOSER_IN_USE = "Send or clear what is in the message box before you edit a message.";
const DELIVERED = "That message was already delivered to the agent.";
const IN_DOUBT = "Your message is kept here, and it will not run twice when it is sent again.";
const MAY_STILL_RUN = "That message will not be sent again. If the server already has it, it may still run.";
const DELETED = "This conversation was deleted, so your message was not sent again. It may have run before that.";
const PAGE = 100;

export const newId = () => crypto.randomUUID().replaceAll("-", "").slice(0, 16);
const holdsAnything = (draft) => Boolean(draft.text || draft.attachments.length);
const sameDraft = (a, b) =>
  a.text === b.text && a.attachments.length === b.attachments.length &&
  a.attachments.every((each, n) => each.uri === b.attachments[n].uri);

/** Only events change what is shown of the host. Calls reach the host in the order in which they were made. */
export class Chat {
  /** The latest refusal, in words. */
  complaint = "";
  /** The message in the transcript that the next `submit` replaces, along with all that came after it. */
  replacing = null;
  hasEarlier = false;
  /** The entries that precede the snapshot's. */
  #earlier = [];
  #draft;
  #inOrder = Promise.resolve();
  #outbox;

  /**
   * @param {import("../turnkeeper.js").Session} session
   * @param {string} user The id of the principal that the page acts as.
   * @param {() => void} changed
   */
  constructor(session, user, changed) {
    this.session = session;
    this.user = user;
    this.changed = changed;
    this.live = session.watch();
    this.#outbox = new Outbox(session.id);
    this.#draft = { ...NO_DRAFT, text: sessionStorage.getItem(`draft:${session.id}`) ?? "" };
  }

  /** Follow the server, until the function that this returns is called. */
  follow() {
    let before = this.snapshot.entries;
    return this.live.subscribe((event) => {
      const { entries } = this.snapshot, { connection } = this.live.get();
      if (connection === "deleted") this.#outbox.clear();
      else if (connection === "open" && !event && this.hasUnconfirmed) this.deliver();
      else if (event && event.kind !== "delta") this.#noteConfirmed();
      if (event?.kind === "snapshot" || !entries.length) this.#startOver();
      else if (event?.kind === "entry") {
        const ids = new Set(entries.map((entry) => entry.id));
        this.#earlier = [...this.#earlier, ...before].filter((entry) => !ids.has(entry.id));
      }
      if (event?.kind === "fault") this.complaint = event.data.message;
      before = entries;
      this.changed();
    });
  }

  get snapshot() {
    return this.live.get().value;
  }

  get entries() {
    return [...this.#earlier, ...this.snapshot.entries];
  }

  get draft() {
    return this.#draft;
  }

  set draft(draft) {
    this.#draft = draft;
    try {
      sessionStorage.setItem(`draft:${this.session.id}`, draft.text);
    } catch {
      sessionStorage.removeItem(`draft:${this.session.id}`); // too long to outlive a reload
    }
    this.changed();
  }

  /** All that the agent has not taken yet, in delivery order, each with the actions that it allows. */
  get rows() {
    const { queue, sending, scheduled } = this.snapshot;
    const plain = queue.filter((message) => !message.promoted);
    const leaving = [...sending, ...queue.filter((message) => message.promoted)];
    return [
      ...leaving.map((message) => ({
        message,
        status: message.promoted ? "Waiting to send" : "Sending",
        allows: { remove: message.promoted },
      })),
      ...plain.map((message, place) => ({
        message,
        status: "",
        allows: { up: place > 0, down: place < plain.length - 1, edit: this.owns(message), sendNow: true, remove: true },
      })),
      // An edit would take it back, and lose its time.
      ...scheduled.map((message) => ({
        message,
        status: `Due ${when(message.due_at)}`,
        allows: { sendNow: true, remove: true },
      })),
      ...this.#outbox.overdue.map(({ id, draft }) => ({
        message: { id, draft, text: draft.text },
        status: "Not confirmed",
        allows: { sendAgain: true, remove: true },
      })),
    ];
  }

  /** Whether a message would be lost if the tab were closed now. */
  get hasUnconfirmed() {
    return this.#outbox.waiting.length > 0;
  }

  /** Whether no work forbids changing the past. */
  get isIdle() {
    const { turn, queue, sending, requests } = this.snapshot;
    return !(turn || queue.length || sending.length || requests.length);
  }

  owns(message) {
    return message.principal.id === this.user;
  }

  tell(complaint) {
    this.complaint = complaint;
    this.changed();
  }

  /** Make a call after those before it, and tell the user if it is refused. */
  call(work) {
    this.tell("");
    const refused = (error) => this.tell(error.reason === "delivered" ? DELIVERED : error.message);
    return (this.#inOrder = this.#inOrder.then(work).catch(refused));
  }

  act(action, message) {
    if (action === "sendAgain") return this.deliver();
    return this.call(async () => {
      const { id } = message, row = this.rows.find((each) => each.message.id === id);
      if (row && !row.allows[action]) return;
      if (action === "sendNow") await this.session.sendNow(id);
      else if (action === "remove") await this.#remove(id);
      else if (action === "edit") await this.#takeBack(message);
      else if (!(await this.session.move(id, action)) && (await this.session.message(id)).turn_id) this.tell(DELIVERED);
    });
  }

  /** Empties the composer at once, so that the next keys begin a new draft. A refused draft goes back. */
  submit(whenBusy = "queue") {
    const { draft, replacing } = this;
    if (!draft.text.trim() && !draft.attachments.length) return;
    this.#outbox.add({ id: newId(), draft, whenBusy, replacing, wasStored: this.snapshot.settings.user !== null });
    this.draft = NO_DRAFT;
    this.replacing = null;
    this.deliver();
  }

  /** End the turn that is shown: after its step, or at once if it is stopping already. Untaken input comes back. */
  stop() {
    const { turn } = this.snapshot;
    if (!turn) return;
    this.call(async () => {
      const cancelled = await this.session[turn.stopping ? "abort" : "stop"]({ turn_id: turn.id });
      for (const message of cancelled.reverse()) this.#giveBack(message.draft);
    });
  }

  /** Put a message of the transcript in the composer, to be sent again in its place. */
  editEarlier(message) {
    if (holdsAnything(this.draft) && !this.#isUnedited) return this.tell(COMPOSER_IN_USE);
    this.replacing = message;
    this.draft = message.draft;
  }

  /** Leave the transcript as it is. Whatever the user has typed stays, as a new message. */
  cancelEdit() {
    if (this.#isUnedited) this.draft = NO_DRAFT;
    this.replacing = null;
    this.changed();
  }

  async loadEarlier() {
    const [first] = this.entries;
    const page = await this.session.transcript({ before: first.id, limit: PAGE + 1 });
    if (this.entries[0]?.id !== first.id) return;
    this.hasEarlier = page.length > PAGE;
    this.#earlier = [...page.slice(-PAGE), ...this.#earlier];
    this.changed();
  }

  get #isUnedited() {
    return this.replacing !== null && sameDraft(this.draft, this.replacing.draft);
  }

  /** A snapshot may be cut by its size, so only the server knows whether entries precede it. */
  async #startOver() {
    this.#earlier = [];
    this.hasEarlier = false;
    const [first] = this.entries;
    const page = first && (await this.session.transcript({ before: first.id, limit: 1 }).catch(() => []));
    this.hasEarlier = Boolean(page?.length) && this.entries[0]?.id === first.id;
    this.changed();
  }

  /** Send all that the server has not confirmed, in order. Each keeps its id, so none can run twice. */
  deliver() {
    const { waiting } = this.#outbox;
    return this.call(async () => {
      for (const { id } of waiting) if (this.#outbox.has(id) && !(await this.#send(this.#outbox.get(id)))) return;
    });
  }

  /** Returns whether the message has left the outbox: it is stored, or it is refused and back in the composer. */
  async #send(message) {
    const { id, draft, replacing } = message;
    const error = await this.#store(message).then(() => null, (thrown) => thrown);
    if (error && this.#outbox.has(id) && !isVerdict(error)) {
      this.#outbox.markOverdue();
      this.tell(`${error.message.replace(/\.?$/, ".")} ${IN_DOUBT}`);
      return false;
    }
    if (this.#outbox.drop(id) && error) {
      this.#giveBack(draft);
      if (!["conflict", "not_found"].includes(error.code)) this.replacing ??= replacing;
      this.tell(error.message);
    } else if (this.live.get().connection !== "deleted") {
      this.changed();
      await this.#entitle(draft).catch(() => {}); // the next message tries again
    }
    return true;
  }

  async #store({ id, draft, whenBusy, replacing, overdue, wasStored }) {
    // A deletion takes the ids with it, so the server would not know a repeat.
    if (overdue && wasStored && (await this.session.info()).created_at === null) {
      throw Object.assign(new Error(DELETED), { status: 404, code: "not_found" });
    }
    await this.session.submit(draft, { id, when_busy: whenBusy, replacing: replacing?.id });
  }

  /** An event may confirm a message whose answer was lost. */
  #noteConfirmed() {
    const { sending, queue, entries } = this.snapshot;
    for (const { id } of this.#outbox.waiting) {
      if ([...sending, ...queue, ...entries].some((each) => each.id === id)) this.#outbox.drop(id);
    }
    if (!this.#outbox.waiting.length && this.complaint.endsWith(IN_DOUBT)) this.complaint = "";
  }

  async #remove(id) {
    const unconfirmed = this.#outbox.drop(id);
    this.changed();
    try {
      await this.session.cancel(id);
    } catch (error) {
      if (unconfirmed && isInDoubt(error)) this.tell(MAY_STILL_RUN);
      else if (!(unconfirmed && error.code === "not_found")) throw error;
    }
  }

  async #entitle(draft) {
    if (this.snapshot.settings.title !== null || (await this.session.info()).title !== null) return;
    await this.session.configure({ title: draftLine(draft, 60).slice(0, 500) });
  }

  async #takeBack(message) {
    if (holdsAnything(this.draft)) return this.tell(COMPOSER_IN_USE);
    try {
      this.#giveBack((await this.session.cancel(message.id)).draft);
    } catch (error) {
      if (isInDoubt(error)) this.#giveBack(message.draft); // it may be gone, and a spare copy is better than none
      throw error;
    }
  }

  /** The user may have typed while the host was answering, and neither text may be lost. */
  #giveBack(draft) {
    const typed = this.draft, text = [draft.text, typed.text].filter(Boolean).join("\n");
    this.draft = { ...draft, text, attachments: [...draft.attachments, ...typed.attachments] };
  }
}

const isInDoubt = (error) => ["network", "outcome_unknown"].includes(error.code);
/** Whether a refusal proves that the message is not stored, not even by an earlier try. */
const isVerdict = ({ status, code }) =>
  status >= 400 && status < 500 && !["unauthenticated", "too_many_uploads"].includes(code);
