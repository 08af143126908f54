import { type Connection, serve } from '../connection/connection.js';
import { handoverSubject } from '../subjects.js';

const ANSWER_TIMEOUT_MS = 5000;
/** A relay whose earlier connection is half dead waits this long, once, when it starts. */
const COPY_TIMEOUT_MS = 3000;
// A handover request is empty. The others pass between copies of one home, which have no subject of their own.
const WHO_IS_THERE = 'who';
const NEW_RUN = 'run ';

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

  /** Answers each request once `release` has succeeded. */
  serve(host: string, release: () => Promise<void>): void {
    serve(this.#connection.nats, handoverSubject(host), async ({ data }) => {
      if (data.length > 0) return undefined;
      await release();
      return '';
    });
  }

  /** Where another relay of that same host is running, if one answers. An older release answers with no location. */
  async findCopy(host: string): Promise<{ place?: string } | undefined> {
    const { nats, signal } = this.#connection;
    try {
      const answer = await nats.request(handoverSubject(host), WHO_IS_THERE, { timeout: COPY_TIMEOUT_MS });
      return { place: answer.string() || undefined };
    } catch {
      signal.throwIfAborted();
      return undefined;
    }
  }

  /** Tells any other relay of that host, before this one reads any mail. */
  announceRun(host: string, id: string): void {
    this.#connection.nats.publish(handoverSubject(host), NEW_RUN + id);
  }

  /** `onAsked` returns this relay's location, or nothing to stay silent. */
  subscribeToCopies(
    host: string,
    on: { onAsked: () => string | undefined; onRun: (id: string) => void },
  ): void {
    this.#connection.nats.subscribe(handoverSubject(host), {
      callback: (error, request) => {
        const text = error ? '' : request.string();
        if (text.startsWith(NEW_RUN)) on.onRun(text.slice(NEW_RUN.length));
        const location = text === WHO_IS_THERE ? on.onAsked() : undefined;
        if (location !== undefined) request.respond(location);
      },
    });
  }
}
