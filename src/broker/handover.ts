import type { Connection } from './connection.js';
import { handoverSubject } from './subjects.js';

const ANSWER_TIMEOUT_MS = 5000;

/** Lets an agent's new holder make sure that the old one has stopped, so that no message reaches both. */
export class Handover {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Whether that host's relay has caught up with the roster and stored its receipts. False if it is not there. */
  async request(host: string): Promise<boolean> {
    try {
      await this.#connection.nats.request(handoverSubject(host), '', { timeout: ANSWER_TIMEOUT_MS });
      return true;
    } catch {
      this.#connection.signal.throwIfAborted();
      return false;
    }
  }

  /** Answers each request once `letGo` has succeeded. */
  serve(host: string, letGo: () => Promise<void>): void {
    this.#connection.nats.subscribe(handoverSubject(host), {
      callback: (error, request) => {
        if (error) return;
        letGo()
          .then(() => request.respond())
          .catch(() => undefined);
      },
    });
  }
}
