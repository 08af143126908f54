import type { MountContext, Table } from '../port/mount-context.js';
import { adviceOnMarking, Replies } from '../kit/replies.js';

const KEPT = 20;

interface Shutdown {
  /** The client's own id of the request. */
  requestId: string;
  messageId: string;
  from: string;
}

/** Also remembers requests to shut down, for which the client has ids of its own. */
export class Threads extends Replies {
  readonly #shutdowns: Table<Shutdown[]>;

  constructor(context: MountContext) {
    super(context, adviceOnMarking);
    this.#shutdowns = context.store.table('shutdowns');
  }

  /** `to` is the agent that is asked to shut down. */
  noteShutdown(to: string, shutdown: Shutdown): void {
    this.#shutdowns.put(to, [...(this.#shutdowns.get(to) ?? []), shutdown].slice(-KEPT));
  }

  shutdownOf(to: string, fits: (shutdown: Shutdown) => boolean): Shutdown | undefined {
    return this.#shutdowns.get(to)?.findLast(fits);
  }
}
