import type { BlobRef } from '../../broker/blob-store.js';
import type { RecordRef } from '../../broker/connection.js';
import { KIB } from '../../core/limits.js';
import { PostriderError } from '../../core/errors.js';
import { timeOf } from '../../core/message-id.js';
import { type Content, type Head, type Message, weightOf } from '../../core/message.js';
import type { Table, Ticket } from '../../layouts/layout.js';
import { Loop } from '../../platform/loop.js';
import type { HostContext, MountRef } from '../host-context.js';
import { LargeMessages } from './large-messages.js';
import type { Luggage } from './luggage.js';

const LARGE_BYTES = 64 * KIB;

/** Enough to see that the hub still has a large record, without fetching it. */
export interface RecordNote extends RecordRef {
  hasPrevious?: true;
  blob?: BlobRef;
}

/** One recipient's copy. It is settled once it is delivered or failed. */
export interface Copy {
  to: string;
  /** It has never been sent to the hub, and goes straight to an inbox on this host. */
  local: boolean;
  state: 'queued' | 'stored' | 'delivered' | 'failed';
  reason?: string;
  record?: RecordNote;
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
  /** It has been unloaded, and can be found in the journal by its id. */
  hasKeyEntry?: true;
  /** How many failures the sender has been shown. Unset until it has been shown any outcome. */
  failuresShown?: number;
}

interface Contents {
  message: Message;
  ticket: Ticket;
  /** The content and the ticket here are empty: `LargeMessages` has them. */
  isApart?: boolean;
}

/** From the id, which a crash between acceptance and the journal does not change. */
export const ageOf = ({ id }: Letter): number => Date.now() - timeOf(id);

export const isSettled = ({ state }: Copy): boolean => state === 'delivered' || state === 'failed';

/** Keeps each accepted message until every copy is settled and its sender has been shown how it went. */
export class Spool {
  readonly large: LargeMessages;
  readonly #context: HostContext;
  readonly #luggage: Luggage;
  readonly #letterTable: Table<Letter>;
  readonly #contentsTable: Table<Contents>;
  /** By id: the key of each letter that is in the journal alone. */
  readonly #keyTable: Table<string>;
  readonly #letters = new Map<string, Letter>();
  /** So that all copies of a large message share its text. */
  readonly #inUse = new WeakMap<Letter, { head: Head; content: WeakRef<Content> }>();
  readonly #changed = new Set<Letter>();
  readonly #concluder: Loop;
  #lastKey = 0;

  constructor(context: HostContext, luggage: Luggage) {
    this.#luggage = luggage;
    this.large = new LargeMessages(context.filesFolder);
    const { journal, team, log } = context;
    this.#context = context;
    this.#letterTable = journal.table(team, 'letter');
    this.#contentsTable = journal.table(team, 'contents');
    this.#keyTable = journal.table(team, 'letter-key');
    this.#concluder = new Loop({ job: 'file outgoing mail', log, run: () => this.#concludeChanged() });
  }

  /** Gives the letters in the order of their acceptance. */
  async *load(): AsyncGenerator<Letter> {
    for await (const [key, letter] of this.#letterTable.entries()) {
      this.keepLoaded(letter);
      this.#lastKey = Number(key);
      this.#markChanged(letter);
      yield letter;
    }
  }

  has(id: string): boolean {
    return this.find(id) !== undefined;
  }

  /** Call `keepLoaded` before changing what this gives. */
  find(id: string): Letter | undefined {
    const key = this.#letters.has(id) ? undefined : this.#keyTable.get(id);
    const letter = key === undefined ? this.#letters.get(id) : this.#letterTable.get(key);
    return letter?.id === id ? letter : undefined;
  }

  /** The ids of one sender's letters, in order. */
  async *idsOf(sender: string, fromKey: string): AsyncGenerator<string> {
    for await (const [, { id, from }] of this.#letterTable.entries('', fromKey))
      if (from === sender) yield id;
  }

  keepLoaded(letter: Letter): void {
    this.#letters.set(letter.id, letter);
  }

  /** For a letter with a copy still queued, which nothing else refers to. */
  unload(letter: Letter): void {
    if (!letter.hasKeyEntry || this.#keyTable.get(letter.id) !== letter.key) {
      letter.hasKeyEntry = true;
      this.#keyTable.put(letter.id, letter.key);
      this.#letterTable.put(letter.key, letter);
    }
    this.#letters.delete(letter.id);
  }

  /** Unless the journal has the message already, the caller must sync it, in this same turn of the event loop. */
  add(contents: Contents, route: Pick<Letter, 'mount' | 'copies' | 'awaitsVerdict' | 'hasLuggage'>): Letter {
    const { id, from } = contents.message;
    const key = String(++this.#lastKey).padStart(16, '0');
    const letter = { key, id, from, bytes: weightOf(contents.message), ...route };
    this.#letters.set(id, letter);
    const withoutBulk = { ...contents, message: { ...contents.message, content: { body: '' } }, ticket: {} };
    this.#contentsTable.put(key, contents.isApart ? withoutBulk : contents);
    this.save(letter);
    return letter;
  }

  messageOf(letter: Letter): Message {
    if (letter.bytes < LARGE_BYTES) return this.#read(letter);
    const known = this.#inUse.get(letter);
    const shared = known?.content.deref();
    if (known && shared) return { ...known.head, content: shared };
    const message = this.#read(letter);
    const { content, ...head } = message;
    this.#inUse.set(letter, { head, content: new WeakRef(content) });
    return message;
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
      const { ticket, isApart } = this.#contentsOf(letter);
      await this.#context
        .mountAt(letter.mount)
        .conclude(isApart ? this.large.ticketOf(id) : ticket, { failures, others });
      letter.failuresShown = failures.length;
      this.#letterTable.put(key, letter);
    }
    if (!wasSettled) return;
    this.#letters.delete(id);
    this.#letterTable.delete(key);
    this.#contentsTable.delete(key);
    if (letter.hasKeyEntry) this.#keyTable.delete(id);
    if (!letter.hasLuggage) return;
    // A letter that a crash brings back must still have its files.
    await this.#context.journal.sync();
    this.#luggage.discard(id);
  }

  #read(letter: Letter): Message {
    const { message, isApart } = this.#contentsOf(letter);
    return isApart ? { ...message, content: this.large.contentOf(letter.id) } : message;
  }

  #contentsOf({ key, id }: Letter): Contents {
    const contents = this.#contentsTable.get(key);
    if (!contents) throw new PostriderError('internal', `The journal has lost the content of message ${id}`);
    return contents;
  }
}
