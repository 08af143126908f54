import { dirname } from 'node:path';
import { KIB } from '../../../core/mail/limits.js';
import { syncPathNow } from '../../../platform/fs/durable-files.js';
import type { LayoutStore, Table } from '../../port/mount-context.js';
import { type InboxEntry, inboxText, isUnread, IdentityCounts } from '../files/inbox-file.js';
import type { InboxFile, InboxReader } from '../files/inbox-reader.js';
import { MISSING, replaceShared } from '../files/shared-file.js';
import type { MountParts } from '../mount-parts.js';

const LARGE_ENTRIES = 100;
const LARGE_BYTES = 256 * KIB;
const QUIET_MS = 2000;

/** The identities of the entries that are still in the file and have been dealt with. */
interface Cursor {
  sent: string[];
  /** Only observed. The relay must not remove them, and sends them if their reader turns out to live elsewhere. */
  overheard: string[];
}

/** An inbox that the relay reads without the lock, and of which it remembers how far it has got. */
export class OutgoingInbox {
  readonly alias: string;
  readonly #reader: InboxReader;
  readonly #store: LayoutStore;
  readonly #cursors: Table<Cursor>;
  #cursor: Cursor;
  #observed: Set<string>;
  #file: InboxFile | undefined;
  #unhandled: InboxEntry[] = [];
  #firstSeenAt = new Map<string, number>();
  #changedAt = 0;
  /** Resolves once the entries that count as sent would do so after a power cut. */
  #marked = Promise.resolve();

  constructor(alias: string, { readerOf, context: { store } }: MountParts) {
    this.alias = alias;
    this.#reader = readerOf(alias);
    this.#store = store;
    this.#cursors = store.table('cursors');
    this.#cursor = this.#cursors.get(alias) ?? { sent: [], overheard: [] };
    this.#observed = new Set(this.#cursor.overheard);
  }

  get quietMs(): number {
    return performance.now() - this.#changedAt;
  }

  /** Why the file did not parse when it was last read. */
  get error(): string | undefined {
    return this.#file?.error;
  }

  /** Undefined while the file does not parse. */
  entries(): InboxEntry[] | undefined {
    const file = this.#reader.current();
    if (file === this.#file) return file.entries;
    this.#changedAt = performance.now();
    if (file.unread) this.#compareWithCursor(file.unread, file.version);
    this.#file = file;
    return file.entries;
  }

  #compareWithCursor(unread: InboxEntry[], version: string): void {
    const stillThere = (identities: string[]): string[] => {
      const inFile = new IdentityCounts(unread.map(({ identity }) => identity));
      return identities.filter((identity) => inFile.take(identity));
    };
    const { sent, overheard } = this.#cursor;
    const cursor = { sent: stillThere(sent), overheard: stillThere(overheard) };
    // A crash may have come between a trim and its sync.
    if (cursor.sent.length < sent.length && version !== MISSING) syncPathNow(dirname(this.#reader.path));
    if (cursor.sent.length + cursor.overheard.length < sent.length + overheard.length) this.#save(cursor);
    const handled = new IdentityCounts(cursor.sent);
    this.#unhandled = unread.filter(({ identity }) => !handled.take(identity));
    this.#firstSeenAt = new Map(
      this.#unhandled.map(({ identity }) => [identity, this.#firstSeenAt.get(identity) ?? this.#changedAt]),
    );
  }

  /** The unread entries that have not been sent, in order. */
  unhandled(): InboxEntry[] | undefined {
    return this.entries() && [...this.#unhandled];
  }

  msSinceFirstSeen({ identity }: InboxEntry): number {
    return performance.now() - (this.#firstSeenAt.get(identity) ?? 0);
  }

  wasObserved({ identity }: InboxEntry): boolean {
    return this.#observed.has(identity);
  }

  /** Call it in the same stretch of code that accepts them, so that the journal gets both or neither. */
  markHandled(entries: InboxEntry[], { isSent }: { isSent: boolean }): void {
    if (entries.length === 0) return;
    const identities = entries.map(({ identity }) => identity);
    const [list, handled] = [isSent ? 'sent' : 'overheard', new IdentityCounts(identities)] as const;
    if (isSent) this.#unhandled = this.#unhandled.filter(({ identity }) => !handled.take(identity));
    this.#save({ ...this.#cursor, [list]: [...this.#cursor[list], ...identities] });
    if (isSent) this.#marked = this.#store.sync();
  }

  /**
   * Removes the entries that have been sent. 2.1.47 drops a send that meets the lock, so a file in which it has
   * written is left until it is large and quiet; its read entries then go too. May return when to try again.
   */
  async trim({ now = false } = {}): Promise<number | undefined> {
    const entries = this.entries();
    const version = this.#file?.version ?? '';
    if (!entries || (now && this.#cursor.sent.length === 0)) return undefined;
    const isLarge =
      entries.length >= LARGE_ENTRIES ||
      entries.reduce((sum, { json }) => sum + json.length, 0) >= LARGE_BYTES;
    const unhandled = new Set(this.#unhandled);
    const kept = entries.filter((entry) => unhandled.has(entry) || (!isUnread(entry) && (now || !isLarge)));
    if (kept.length === entries.length) return undefined;
    if (!now && entries.some(({ fields }) => fields.msgV === undefined)) {
      if (!isLarge) return undefined;
      if (this.quietMs < QUIET_MS) return Math.ceil(QUIET_MS - this.quietMs);
    }
    await this.#marked;
    // At once, so that an entry that is written again, the same in every field, counts as a new one.
    const forgetSent = (): void => {
      this.#cursor = { ...this.#cursor, sent: [] };
    };
    if (!(await replaceShared(this.#reader.path, inboxText(kept), { version }, forgetSent))) return 0;
    // Only now: entries that a power cut brought back from behind the cursor would go again, under new ids.
    this.#save(this.#cursor);
    return undefined;
  }

  #save(cursor: Cursor): void {
    this.#cursor = cursor;
    this.#observed = new Set(cursor.overheard);
    this.#cursors.put(this.alias, cursor);
  }
}
