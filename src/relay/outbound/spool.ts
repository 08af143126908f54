import { PostriderError } from '../../core/errors.js';
import { timeOf } from '../../core/message-id.js';
import { type Message, weightOf } from '../../core/message.js';
import type { Table, Ticket } from '../../layouts/layout.js';
import { Loop } from '../../platform/loop.js';
import type { HostContext, MountRef } from '../host-context.js';
import type { Luggage } from './luggage.js';

/** One recipient's copy. It is settled once it is delivered or failed. */
export interface Copy {
  to: string;
  /** It has never been sent to the hub, and goes straight to an inbox on this host. */
  local: boolean;
  state: 'queued' | 'stored' | 'delivered' | 'failed';
  reason?: string;
}

/** An accepted message without its content, which stays on disk. */
export interface Letter {
  /** Sorts by acceptance. */
  key: string;
  id: string;
  from: string;
  bytes: number;
  /** Unset for the relay's own notices. */
  mount?: MountRef;
  copies: Copy[];
  /** No copy goes, nor anything behind one, until a gateway has had its say. */
  awaitsVerdict?: boolean;
  hasLuggage?: boolean;
  /** How many failures the sender has been shown. Unset until it has been shown any outcome. */
  failuresShown?: number;
}

interface Contents {
  message: Message;
  ticket: Ticket;
}

/** From the id, which a crash between acceptance and the journal does not change. */
export const ageOf = ({ id }: Letter): number => Date.now() - timeOf(id);

export const isSettled = ({ state }: Copy): boolean => state === 'delivered' || state === 'failed';

/** Keeps each accepted message until every copy is settled and its sender has been shown how it went. */
export class Spool {
  readonly #context: HostContext;
  readonly #luggage: Luggage;
  readonly #letterTable: Table<Letter>;
  readonly #contentsTable: Table<Contents>;
  readonly #letters = new Map<string, Letter>();
  readonly #changed = new Set<Letter>();
  readonly #concluder: Loop;
  #lastKey = 0;

  constructor(context: HostContext, luggage: Luggage) {
    this.#luggage = luggage;
    const { journal, team, log } = context;
    this.#context = context;
    this.#letterTable = journal.table(team, 'letter');
    this.#contentsTable = journal.table(team, 'contents');
    this.#concluder = new Loop({ job: 'file outgoing mail', log, run: () => this.#concludeChanged() });
  }

  /** Returns the letters in the order of their acceptance. */
  async load(): Promise<Letter[]> {
    for await (const [key, letter] of this.#letterTable.entries()) {
      this.#letters.set(letter.id, letter);
      this.#lastKey = Number(key);
      this.#markChanged(letter);
    }
    return [...this.#letters.values()];
  }

  has(id: string): boolean {
    return this.#letters.has(id);
  }

  /** Unless the journal has the message already, the caller must sync it, in this same turn of the event loop. */
  add(contents: Contents, route: Pick<Letter, 'mount' | 'copies' | 'awaitsVerdict' | 'hasLuggage'>): Letter {
    const { id, from } = contents.message;
    const key = String(++this.#lastKey).padStart(16, '0');
    const letter = { key, id, from, bytes: weightOf(contents.message), ...route };
    this.#letters.set(id, letter);
    this.#contentsTable.put(key, contents);
    this.save(letter);
    return letter;
  }

  messageOf(letter: Letter): Message {
    return this.#contentsOf(letter).message;
  }

  /** Needs no sync: if it is lost, the copy is sent again and dropped as a repeat. */
  save(letter: Letter): void {
    this.#letterTable.put(letter.key, letter);
    this.#markChanged(letter);
  }

  async stop(): Promise<void> {
    await this.#concluder.stop();
    await this.#concludeChanged().catch(() => undefined);
  }

  #markChanged(letter: Letter): void {
    if (letter.copies.some(({ state }) => state === 'queued')) return;
    this.#changed.add(letter);
    this.#concluder.wake();
  }

  async #concludeChanged(): Promise<void> {
    const letters = [...this.#changed];
    // The layout gives up its copy of a message on conclusion, so ours must be on disk.
    await this.#context.journal.written();
    const faults = new Map<string, unknown>();
    for (const letter of letters) {
      // One try a pass for a sender whose folder is in trouble. The letter that failed goes to the back.
      const sender = `${letter.mount?.root ?? ''}/${letter.from}`;
      if (faults.has(sender)) continue;
      this.#changed.delete(letter);
      await this.#conclude(letter).catch((error: unknown) => {
        this.#changed.add(letter);
        faults.set(sender, error);
      });
    }
    for (const fault of faults.values()) throw fault;
  }

  async #conclude(letter: Letter): Promise<void> {
    const { key, id, copies } = letter;
    if (!this.#letters.has(id)) return;
    const wasSettled = copies.every(isSettled);
    const failures = copies.flatMap(({ to, state, reason = '' }) =>
      state === 'failed' ? { to, reason } : [],
    );
    if (letter.mount && letter.failuresShown !== failures.length) {
      const others = copies.filter(({ state }) => state !== 'failed').map(({ to }) => to);
      await this.#context
        .mountAt(letter.mount)
        .conclude(this.#contentsOf(letter).ticket, { failures, others });
      letter.failuresShown = failures.length;
      this.#letterTable.put(key, letter);
    }
    if (!wasSettled) return;
    this.#letters.delete(id);
    this.#letterTable.delete(key);
    this.#contentsTable.delete(key);
    if (!letter.hasLuggage) return;
    // A letter that a crash brings back must still have its files.
    await this.#context.journal.sync();
    this.#luggage.discard(id);
  }

  #contentsOf({ key, id }: Letter): Contents {
    const contents = this.#contentsTable.get(key);
    if (!contents) throw new PostriderError('internal', `The journal has lost the content of message ${id}`);
    return contents;
  }
}
