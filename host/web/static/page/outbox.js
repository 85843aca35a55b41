// The messages of one conversation that the user has sent and the server has not confirmed. They outlast a reload.

export class Outbox {
  #key;
  #messages;

  constructor(sessionId) {
    this.#key = `outbox:${sessionId}`;
    this.#messages = JSON.parse(sessionStorage.getItem(this.#key) ?? "[]");
    this.markOverdue();
  }

  /** In the order in which they were sent. */
  get waiting() {
    return this.#messages;
  }

  /** Those that are worth showing. The others are on their first way, which takes a moment. */
  get overdue() {
    return this.#messages.filter((each) => each.overdue);
  }

  get(id) {
    return this.#messages.find((each) => each.id === id);
  }

  has(id) {
    return this.get(id) !== undefined;
  }

  add(message) {
    this.#keep([...this.#messages, message]);
  }

  /** Returns whether it was there. */
  drop(id) {
    if (!this.has(id)) return false;
    this.#keep(this.#messages.filter((each) => each.id !== id));
    return true;
  }

  clear() {
    this.#keep([]);
  }

  markOverdue() {
    this.#messages = this.#messages.map((each) => ({ ...each, overdue: true }));
  }

  #keep(messages) {
    this.#messages = messages;
    // A browser stores only a few megabytes, which one file can pass.
    if (!this.#save(messages)) this.#save(messages.filter((each) => !each.draft.attachments.length));
  }

  #save(messages) {
    sessionStorage.removeItem(this.#key);
    try {
      if (messages.length) sessionStorage.setItem(this.#key, JSON.stringify(messages));
      return true;
    } catch {
      return false;
    }
  }
}
