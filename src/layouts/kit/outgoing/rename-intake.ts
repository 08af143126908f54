import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { hasCode } from '../../../core/errors.js';
import { MIB } from '../../../core/mail/limits.js';
import { GROUP_SIZE, MESSAGE_ID } from '../../../core/mail/message-id.js';
import { compareText } from '../../../core/text/text.js';
import { namesIn, statOf } from '../../../platform/fs/confined-files.js';
import { folderIn } from '../mount-root.js';
import { syncPath } from '../../../platform/fs/durable-files.js';
import type { Accepted, Collected, MessageIds } from '../../port/mount.js';

const BATCH_SIZE = 4 * MIB;

type Maybe<T> = T | undefined | Promise<T | undefined>;

/** What differs between layouts in taking mail from a folder. */
export interface IntakeSource {
  /** The folder in which mail waits. Undefined if none is to be taken just now. */
  openOutbox(): Maybe<string>;
  /** The names of its messages, oldest first. */
  list(outbox: string): string[];
  /** Undefined for a file that is not to be sent, for now or for good. */
  read(outbox: string, name: string): Maybe<SendableFile>;
  /** Runs after each batch. It may return how soon to scan again. */
  afterBatch?(): Promise<number | undefined>;
  /** The private folder, for finding what was accepted before a crash. It need not exist. */
  openAccepted(): string | Promise<string>;
  /** Reads a file that was accepted before a crash. */
  readAccepted(path: string, id: string, name: string): Maybe<Accepted>;
  /** Roughly how much memory a message takes. */
  sizeOf(accepted: Accepted): number;
}

export interface SendableFile {
  /** What follows the id in its name in the private folder. */
  name: string;
  /** Called once it is there. */
  accept(path: string, id: string): Maybe<Accepted>;
  /** Called if the relay may not rename it. Without this, that is an error. */
  onDenied?(): void;
}

export const acceptedName = (id: string, name: string): string => `${id}.${name}`;

/** Accepts each file by renaming it into a private folder under its new id, so that a crash cannot give it another. */
export class RenameIntake {
  readonly #root: string;
  readonly #names: string[];
  readonly #source: IntakeSource;
  /** The rest of the last listing, next file last. */
  #listed: string[] = [];
  /** Files that were accepted before a crash or an error, next file last. Undefined until they are listed. */
  #unrecovered: string[] | undefined;

  /** `names` lead from the root to the private folder. */
  constructor(root: string, names: string[], source: IntakeSource) {
    this.#root = root;
    this.#names = names;
    this.#source = source;
  }

  async collect(intake: MessageIds): Promise<Collected> {
    try {
      if (this.#unrecovered?.length !== 0) return { accepted: await this.#recover(intake), againInMs: 0 };
      return await this.#acceptSome(intake);
    } catch (error) {
      // Files may have been renamed and not returned. The next call finds them in the private folder.
      this.#unrecovered = undefined;
      this.#listed = [];
      throw error;
    }
  }

  async #recover(intake: MessageIds): Promise<Accepted[]> {
    const folder = await this.#source.openAccepted();
    this.#unrecovered ??= namesIn(folder).sort().reverse();
    return this.#takeBatch(this.#unrecovered, folder, (file) => {
      const [id = ''] = file.split('.', 1);
      if (!MESSAGE_ID.test(id) || intake.has(id)) return undefined;
      return this.#source.readAccepted(join(folder, file), id, file.slice(id.length + 1));
    });
  }

  async #acceptSome(intake: MessageIds): Promise<Collected> {
    const outbox = await this.#source.openOutbox();
    if (outbox === undefined) return { accepted: [] };
    const isResumed = this.#listed.length > 0;
    if (!isResumed) this.#listed = this.#source.list(outbox).reverse();
    const accepted = this.#listed.length > 0 ? await this.#acceptListed(outbox, intake) : [];
    const againInMs = await this.#source.afterBatch?.();
    // Events that came during an old listing have been used up on it, so one more listing is due.
    return { accepted, againInMs: isResumed || this.#listed.length > 0 ? 0 : againInMs };
  }

  async #acceptListed(outbox: string, intake: MessageIds): Promise<Accepted[]> {
    const folder = await folderIn(this.#root, ...this.#names);
    return this.#takeBatch(this.#listed, folder, async (name) => {
      const file = await this.#source.read(outbox, name);
      if (!file) return undefined;
      const id = intake.newId();
      const [from, to] = [join(outbox, name), join(folder, acceptedName(id, file.name))];
      try {
        renameSync(from, to);
      } catch (error) {
        if (hasCode(error, 'ENOENT') && !statOf(from)) return undefined;
        // Such as another user's file in a sticky folder. Any other error is the folder's or the disk's.
        if (!hasCode(error, 'EPERM') || !file.onDenied) throw error;
        file.onDenied();
        return undefined;
      }
      return file.accept(to, id);
    });
  }

  /** Takes names off the end of a list until it has a batch of messages, and syncs the private folder. */
  async #takeBatch(
    names: string[],
    folder: string,
    take: (name: string) => Maybe<Accepted>,
  ): Promise<Accepted[]> {
    const batch: Accepted[] = [];
    for (let size = 0; names.length > 0 && batch.length < GROUP_SIZE && size < BATCH_SIZE;) {
      const accepted = await take(names.pop() ?? '');
      if (!accepted) continue;
      batch.push(accepted);
      size += this.#source.sizeOf(accepted);
    }
    // If a power cut undid the rename after the message had left, the file would be sent again under a new id.
    if (batch.length > 0) await syncPath(folder);
    return batch;
  }
}

/** A folder's messages, by modification time and then name, with none missing before the last. */
export function oldestFirst(folder: string, messagesIn: (folder: string) => string[]): string[] {
  const first = new Set(messagesIn(folder));
  if (first.size === 0) return [];
  // A listing can miss a file that was added while it ran, and yet show a later one. A second listing
  // has everything older than any file of the first. What is newer than all of those waits for the next.
  const names = messagesIn(folder)
    .flatMap((name) => {
      const stats = statOf(join(folder, name));
      return stats ? [{ name, time: stats.mtimeMs }] : [];
    })
    .sort((a, b) => a.time - b.time || compareText(a.name, b.name))
    .map(({ name }) => name);
  return names.slice(0, names.findLastIndex((name) => first.has(name)) + 1);
}
