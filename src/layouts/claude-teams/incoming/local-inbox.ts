import { constants, copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { Mutex } from 'async-mutex';
import { messageOf, PostriderError } from '../../../core/errors.js';
import { newGroup } from '../../../core/mail/message-id.js';
import { compareText } from '../../../core/text/text.js';
import { isRealPath, statOf } from '../../../platform/fs/confined-files.js';
import { assertMounted, folderIn } from '../../kit/mount-root.js';
import { syncPath } from '../../../platform/fs/durable-files.js';
import { pause } from '../../../platform/async/abort.js';
import type { IncomingDelivery, Mount, Progress, Staged, Ticket } from '../../port/mount.js';
import type { Table } from '../../port/mount-context.js';
import type { Prompt } from '../../port/waking.js';
import { entryFrom, type InboxEntry, inboxText, IdentityCounts } from '../files/inbox-file.js';
import type { InboxReader } from '../files/inbox-reader.js';
import { entryFor, withTeamIds } from './incoming-entry.js';
import type { MountParts } from '../mount-parts.js';
import { fill, isAbandoned, MISSING, swapIn } from '../files/shared-file.js';
import { StagedFiles } from './staged-files.js';

const TIMEOUT_MS = 5000;
/** Time for a lead that is deleting its team to get to config.json. */
const DELETION_MS = 300;

const ticketSchema = z.object({
  key: z.string(),
  identity: z.string(),
  generation: z.string(),
  staged: z.string(),
});

interface KeptEntry {
  json: string;
  /** The staged file that is to bring it into the inbox. Unset once it is there. */
  staged?: string;
}

interface StagedFile {
  generation: string;
  staged: string;
}

/** What has been staged for the next commit. */
interface Group {
  /** By key. */
  entries: Map<string, { json: string }>;
  /** The version of the inbox from which the staged file was filled, once that is on disk. */
  filledOver: Promise<string | undefined>;
}

/**
 * Delivers to one agent, by renaming a longer copy of its inbox into place. An entry was delivered exactly if its
 * staged file is gone from a staging folder that is still there. That folder goes with the team's, and its name is
 * never used again, so it also tells when a lead has deleted mail that it had not read.
 */
export class LocalInbox {
  readonly #agent: string;
  readonly #parts: MountParts;
  /** Each entry from its staging until the agent takes it. */
  readonly #kept: Table<KeptEntry>;
  readonly #generations: Table<string>;
  readonly #mutex = new Mutex();
  readonly #reader: InboxReader;
  readonly #files: StagedFiles;
  #group: Group | undefined;

  constructor(agent: string, parts: MountParts) {
    this.#agent = agent;
    this.#parts = parts;
    this.#reader = parts.deliveryReaderOf(parts.names.inClient(agent));
    this.#files = new StagedFiles(this.#reader.path);
    this.#kept = parts.context.store.table(`kept/${agent}`);
    this.#generations = parts.context.store.table('generations');
  }

  async stage(deliveries: IncomingDelivery[]): Promise<Staged[]> {
    const { paths, context, threads, names } = this.#parts;
    assertMounted(paths.root);
    const generation = await this.#generation();
    const reason = `The client has deleted its team folder. Mail waits until ${paths.config} is there again`;
    if (!generation) return deliveries.map(() => ({ result: 'wait', reason }));
    const staged = await this.#files.take(this.#folderOf(generation));
    const members = context.members();
    const entries = new Map<string, { json: string }>();
    const results = deliveries.map(({ message, arrival }): Staged => {
      try {
        const sender = members.find(({ name }) => name === message.from);
        const entry = entryFor(message, { agent: this.#agent, sender, threads, names });
        const isForProject = this.#agent === paths.projectLead;
        const { json, identity } = entryFrom(isForProject ? withTeamIds(entry, message) : entry);
        const key = String(arrival).padStart(20, '0');
        this.#kept.put(key, { json, staged });
        entries.set(key, { json });
        return { result: 'staged', ticket: { key, identity, generation, staged } };
      } catch (error) {
        if (error instanceof PostriderError) return { result: 'refused', reason: messageOf(error) };
        throw error;
      }
    });
    this.#group = { entries, filledOver: this.#fillAhead({ generation, staged }, [...entries.values()]) };
    return results;
  }

  async commit(tickets: Ticket[]): Promise<void> {
    const all = tickets.map((ticket) => ticketSchema.parse(ticket));
    const [first] = all;
    if (!first) return;
    const group = this.#group;
    this.#group = undefined;
    if (!group) throw new PostriderError('internal', 'Nothing is staged');
    const keys = new Set(all.map(({ key }) => key));
    // What was staged with them and is left out must not count as delivered once the file is gone.
    const leftOut = [...group.entries.keys()].filter((key) => !keys.has(key));
    for (const key of leftOut) {
      this.#kept.delete(key);
      group.entries.delete(key);
    }
    if (leftOut.length > 0) await this.#parts.context.store.sync();
    const version = await group.filledOver;
    await this.#mutex.runExclusive(async () => {
      const isSwapped = leftOut.length === 0 && version !== undefined && (await this.#swapIn(first, version));
      if (!isSwapped) await this.#append(first, () => [...group.entries.values()]);
      for (const key of keys) this.#markDelivered(key);
    });
    await this.#files.prepareSpare(this.#folderOf(first.generation));
  }

  async commitStatus(ticket: Ticket): ReturnType<Mount['commitStatus']> {
    const { key, identity, generation, staged } = ticketSchema.parse(ticket);
    if (this.#files.wasNotSwapped(staged)) return 'not committed';
    assertMounted(this.#parts.paths.root);
    const folder = this.#folderOf(generation);
    if (!this.#kept.get(key) || statOf(join(folder, staged))) return 'not committed';
    const isInInbox = (): boolean =>
      this.#reader.current().entries?.some((entry) => entry.identity === identity) ?? false;
    if (!isRealPath(folder) && !isInInbox()) return 'unknown';
    // The crash may have come between the rename and its sync.
    await syncPath(this.#parts.paths.folder('inboxes'));
    this.#markDelivered(key);
    return 'committed';
  }

  discardStaged(): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      for await (const [key, { staged }] of this.#kept.entries()) if (staged) this.#kept.delete(key);
      this.#files.discard(this.#folderOf(this.#generations.get(this.#agent) ?? MISSING));
    });
  }

  /** Read or removed: the client has queued it for its model. */
  async observe(delivered: ReadonlyMap<string, { ticket: Ticket }>): Promise<Progress[]> {
    const { path } = this.#reader;
    // The client leaves an empty array behind, never nothing. But a lead may be deleting its whole team.
    if (!statOf(path) && this.#parts.paths.isAlive) await pause(DELETION_MS);
    const generation = await this.#generation();
    if (!generation) return [];
    const file = this.#reader.current();
    if (file.version === MISSING || (!file.unread && isAbandoned(path)))
      await this.#mutex.runExclusive(() => this.#restore(generation));
    if (!file.unread || file.version === MISSING || !isRealPath(this.#folderOf(generation))) return [];
    const unread = new IdentityCounts(file.unread.map(({ identity }) => identity));
    // Of entries that are the same in every field, the newest is the last to be taken.
    const newestFirst = [...delivered].sort(([, a], [, b]) =>
      compareText(b.ticket.key ?? '', a.ticket.key ?? ''),
    );
    const taken = newestFirst.filter(([, { ticket }]) => !unread.take(ticket.identity ?? '')).reverse();
    for (const [, { ticket }] of taken) this.#kept.delete(ticket.key ?? '');
    return taken.map(([id]) => ({ id, state: 'taken', final: true }));
  }

  /** A client that listens needs no waking, so this is only for mail that has outlasted several of its polls. */
  prompt(): Prompt | undefined {
    const { path } = this.#reader;
    const oldest = isAbandoned(path) ? this.#reader.current().unread?.[0] : undefined;
    return (
      oldest && { key: oldest.identity, text: `You have unread teammate mail in ${path}. Read that file.` }
    );
  }

  #markDelivered(key: string): void {
    const kept = this.#kept.get(key);
    if (kept) this.#kept.put(key, { json: kept.json });
  }

  #folderOf(generation: string): string {
    return join(this.#parts.paths.folder('staging'), generation);
  }

  #pathOf({ generation, staged }: StagedFile): string {
    return join(this.#folderOf(generation), staged);
  }

  /** The staging folder's name. If the team's folder is a new one, unread mail is put back first. Undefined while there is none. */
  #generation(): Promise<string | undefined> {
    return this.#mutex.runExclusive(async () => {
      const known = this.#generations.get(this.#agent);
      if (known && isRealPath(this.#folderOf(known))) return this.#parts.paths.isAlive ? known : undefined;
      if (known && this.#parts.paths.isAlive) await pause(DELETION_MS);
      if (!this.#parts.paths.isAlive) return undefined;
      const generation = newGroup();
      await folderIn(this.#parts.paths.root, ...this.#parts.paths.names.staging, generation);
      await this.#restore(generation);
      this.#generations.put(this.#agent, generation);
      await this.#parts.context.store.sync();
      return generation;
    });
  }

  async #untaken(): Promise<InboxEntry[]> {
    const entries: InboxEntry[] = [];
    for await (const [, { json, staged }] of this.#kept.entries()) if (!staged) entries.push(entryFrom(json));
    return entries;
  }

  async #restore(generation: string): Promise<void> {
    const unread = await this.#untaken();
    if (unread.length === 0) return;
    const staged = await this.#files.take(this.#folderOf(generation));
    await this.#append({ generation, staged }, (present) => {
      const there = new IdentityCounts(present.map(({ identity }) => identity));
      return unread.filter(({ identity }) => !there.take(identity));
    });
    this.#parts.context.log.warn(
      { agent: this.#agent, count: unread.length },
      'Unread mail that went with its inbox is delivered again. Any that was read in its last moment arrives twice',
    );
  }

  /** The longer copy is synced while the journal is, so that the commit seldom has more to do than the rename. */
  async #fillAhead(file: StagedFile, added: { json: string }[]): Promise<string | undefined> {
    try {
      const { version, entries } = this.#reader.read();
      if (!entries || version === MISSING) return undefined;
      await fill(this.#pathOf(file), inboxText([...entries, ...added]));
      return version;
    } catch {
      // The commit will meet the same error, and report it.
      return undefined;
    }
  }

  #swapIn(file: StagedFile, version: string): Promise<boolean> {
    const onSwapped = (): void => this.#files.noteSwapped(file.staged);
    return swapIn(this.#pathOf(file), this.#reader.path, { version }, onSwapped);
  }

  /** Prepares outside the lock, and starts again whenever the client has written meanwhile. */
  async #append(file: StagedFile, added: (present: InboxEntry[]) => { json: string }[]): Promise<void> {
    const { path } = this.#reader;
    const giveUpAt = performance.now() + TIMEOUT_MS;
    do {
      const { version, entries, error } = this.#reader.read();
      if (!entries && !isAbandoned(path)) {
        await pause(5);
        continue;
      }
      if (!entries) this.#setAside(path, error);
      // What it had not taken went with the file.
      const present = entries && version !== MISSING ? entries : await this.#untaken();
      await fill(this.#pathOf(file), inboxText([...present, ...added(present)]));
      if (await this.#swapIn(file, version)) return;
    } while (performance.now() < giveUpAt);
    throw new PostriderError('wrong_state', `${path} keeps changing`);
  }

  /** The client would replace it at its next send, and keep no copy. */
  #setAside(path: string, cause: string | undefined): void {
    const copy = `${path}.broken-${Date.now()}`;
    copyFileSync(path, copy, constants.COPYFILE_EXCL);
    this.#parts.context.log.warn(
      { file: path, copy, cause },
      'An inbox is not a JSON array, and is started afresh',
    );
  }
}
