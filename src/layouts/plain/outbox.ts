import { readdirSync, renameSync, type Stats } from 'node:fs';
import { basename, join } from 'node:path';
import { isoAt } from '../../core/text/duration.js';
import { hasCode, hasReason, messageOf, PostriderError } from '../../core/errors.js';
import { assertMessageSize, MIB } from '../../core/mail/limits.js';
import { GROUP_SIZE, MESSAGE_ID, newGroup } from '../../core/mail/message-id.js';
import type { Draft } from '../../core/mail/message.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import { printable } from '../../core/text/text.js';
import {
  assertRegular,
  folderIn,
  isSameVersion,
  readRegularFile,
  statOf,
} from '../../platform/fs/confined-files.js';
import { syncPath } from '../../platform/fs/durable-files.js';
import type { Accepted, Collected, Intake, MountContext } from '../port/layout.js';
import { acceptedFolderOf, fitted, FOLDERS } from './folders.js';
import { listOutbox, problemsOfOutbox } from './outbox-listing.js';
import { acceptedName, moveToFailed, returnToOutbox } from './outcome.js';
import { attachmentsIn, draftIn, parseFile } from './plain-format.js';
import { UnfinishedFiles } from './unfinished-files.js';

const BATCH_BYTES = 4 * MIB;

type Reading =
  | { is: 'message'; bytes: Buffer; draft: Draft; files: string[] }
  | { is: 'unfinished' | 'wrong'; reason: string }
  | { is: 'gone' };

/** Accepts one agent's outgoing files. A file is accepted by its rename into the private folder, under its id. */
export class PlainOutbox {
  readonly #root: string;
  readonly #agent: string;
  readonly #context: MountContext;
  readonly #unfinished = new UnfinishedFiles();
  /** By path: files that are refused, and cannot be moved to failed/. */
  readonly #immovable = new Map<string, { stats: Stats; cause: string }>();
  /** The rest of the last listing, next file last. */
  #listed: string[] = [];
  /** Files that were accepted before a crash or an error, next file last. Undefined until looked for. */
  #leftovers: string[] | undefined;

  constructor(root: string, agent: string, context: MountContext) {
    this.#root = root;
    this.#agent = agent;
    this.#context = context;
  }

  async collect(intake: Intake): Promise<Collected> {
    try {
      if (this.#leftovers?.length !== 0) return { accepted: await this.#recover(intake), againInMs: 0 };
      return await this.#acceptSome(intake);
    } catch (error) {
      this.#leftovers = undefined;
      this.#listed = [];
      throw error;
    }
  }

  problems(): Problem[] {
    const immovable = [...this.#immovable].slice(0, 1).map(([path, { stats, cause }]) => ({
      code: 'stray_file',
      subject: printable(path),
      text: `${printable(path)} is not sent, and cannot be moved to failed/: ${cause}`,
      fix: 'Mend or remove that file, and see that the relay may write to failed/',
      since: isoAt(Math.floor(stats.ctimeMs)),
    }));
    return [...problemsOfOutbox(join(this.#root, this.#agent), this.#context.team), ...immovable];
  }

  async #acceptSome(intake: Intake): Promise<Collected> {
    const outbox = await folderIn(this.#root, this.#agent, ...FOLDERS.outbox);
    const resumed = this.#listed.length > 0;
    if (!resumed) this.#listed = listOutbox(join(this.#root, this.#agent), this.#context.team).reverse();
    const accepted = this.#listed.length > 0 ? await this.#acceptListed(outbox, intake) : [];
    for (const { path, stats, reason } of this.#unfinished.broken()) await this.#refuse(path, stats, reason);
    for (const [path, { stats }] of this.#immovable)
      if (!isSameVersion(stats, statOf(path))) this.#immovable.delete(path);
    // Hints that came while we worked through an old listing have been spent, so one more listing is due.
    const more = resumed || this.#listed.length > 0;
    return { accepted, againInMs: more ? 0 : this.#unfinished.nextDueInMs() };
  }

  async #acceptListed(outbox: string, intake: Intake): Promise<Accepted[]> {
    const privateFolder = await folderIn(this.#root, this.#agent, ...acceptedFolderOf(this.#context.team));
    const accepted = await takeBatch(this.#listed, async (name) => {
      const path = join(outbox, name);
      const stats = statOf(path);
      if (this.#unfinished.isUnchanged(path, stats) || !stats) return undefined;
      const reading = this.#read(path, stats);
      if (reading.is === 'unfinished') this.#unfinished.note(path, stats, reading.reason);
      if (reading.is === 'wrong') await this.#refuse(path, stats, reading.reason);
      if (reading.is !== 'message') return undefined;
      const id = intake.newId();
      const acceptedPath = join(privateFolder, acceptedName(id, fitted(name)));
      try {
        renameSync(path, acceptedPath);
      } catch (error) {
        if (hasCode(error, 'ENOENT') && !statOf(path)) return undefined;
        // Such as another user's file in a sticky folder. Any other error is the folder's or the disk's.
        if (!hasCode(error, 'EPERM')) throw error;
        this.#unfinished.note(path, stats, 'The relay may not move the file');
        return undefined;
      }
      return this.#readAccepted(acceptedPath, { id, name: fitted(name) }, reading);
    });
    // Were the rename lost in a power cut after the message had left, the file would be sent again under a new id.
    if (accepted.length > 0) await syncPath(privateFolder);
    return accepted;
  }

  async #recover(intake: Intake): Promise<Accepted[]> {
    const folder = await folderIn(this.#root, this.#agent, ...acceptedFolderOf(this.#context.team));
    this.#leftovers ??= readdirSync(folder).sort().reverse();
    const accepted = await takeBatch(this.#leftovers, async (file) => {
      const [id = ''] = file.split('.', 1);
      if (!MESSAGE_ID.test(id) || intake.has(id)) return undefined;
      return this.#readAccepted(join(folder, file), { id, name: file.slice(id.length + 1) });
    });
    if (accepted.length > 0) await syncPath(folder);
    return accepted;
  }

  /** The writer may have replaced the file between our reading and our rename, so only this reading counts. */
  async #readAccepted(
    path: string,
    { id, name }: { id: string; name: string },
    earlier?: Reading,
  ): Promise<Accepted | undefined> {
    const stats = statOf(path);
    if (!stats) return undefined;
    const reading = this.#read(path, stats, earlier);
    if (reading.is === 'message') {
      const ticket = { agent: this.#agent, id, name, original: reading.bytes.toString('base64') };
      return { id, draft: reading.draft, ticket, files: reading.files };
    }
    if (reading.is !== 'gone') await returnToOutbox(this.#root, path, { agent: this.#agent, id, name });
    return undefined;
  }

  #read(path: string, stats: Stats, earlier?: Reading): Reading {
    const limits = this.#context.limits();
    let fault: 'wrong' | 'unfinished' = 'wrong';
    try {
      assertRegular(stats);
      const bytes = readRegularFile(path, ({ size }) => {
        assertMessageSize(size, limits);
      });
      if (earlier?.is === 'message' && earlier.bytes.equals(bytes)) return earlier;
      fault = 'unfinished';
      const parsed = parseFile(bytes, limits);
      fault = 'wrong';
      const draft = draftIn(parsed, this.#agent);
      return { is: 'message', bytes, draft, files: attachmentsIn(parsed, join(this.#root, this.#agent)) };
    } catch (error) {
      if (hasCode(error, 'ENOENT', 'ELOOP')) return { is: 'gone' };
      // The writer may be about to open its permissions up.
      if (hasCode(error, 'EACCES', 'EPERM'))
        return { is: 'unfinished', reason: 'The relay may not read the file' };
      if (hasReason(error, 'too_deep')) fault = 'wrong';
      if (error instanceof PostriderError) return { is: fault, reason: messageOf(error) };
      throw error;
    }
  }

  /** A file that cannot be moved to failed/ stays where it is, and holds nothing up. */
  async #refuse(path: string, stats: Stats, reason: string): Promise<void> {
    const { log } = this.#context;
    const file = { agent: this.#agent, id: newGroup(), name: fitted(basename(path)) };
    try {
      if (await moveToFailed(this.#root, { path, stats }, { ...file, reason }))
        log.warn({ file: path, cause: reason }, 'Moved a file to failed/');
    } catch (error) {
      const cause = `${reason}; ${messageOf(error)}`;
      if (!this.#immovable.has(path)) log.warn({ file: path, cause }, 'Cannot move a file to failed/');
      this.#immovable.set(path, { stats, cause });
      this.#unfinished.note(path, stats, reason);
    }
  }
}

/** Takes names off the end of a list until it has one group's worth of messages. */
async function takeBatch(
  names: string[],
  accept: (name: string) => Promise<Accepted | undefined>,
): Promise<Accepted[]> {
  const batch: Accepted[] = [];
  let bytes = 0;
  while (batch.length < GROUP_SIZE && bytes < BATCH_BYTES) {
    const name = names.pop();
    if (name === undefined) break;
    const accepted = await accept(name);
    if (accepted) batch.push(accepted);
    bytes += accepted?.ticket.original?.length ?? 0;
  }
  return batch;
}
