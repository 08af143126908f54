import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { LRUCache } from 'lru-cache';
import type { Postrider } from '../../client/postrider.js';
import type { Attachment } from '../../client/types.js';
import { hasCode } from '../../core/errors.js';
import { attachmentNameSchema } from '../../core/mail/attachment.js';
import { DAY, SECOND } from '../../core/text/duration.js';
import { validate } from '../../core/validate.js';
import { aborted, Scope, within } from '../../platform/async/abort.js';
import { createFolders, writeDurably } from '../../platform/fs/durable-files.js';
import { leftOf, type ToolCall } from '../call.js';
import { ToolError } from '../text/guidance.js';
import { PAGE_SIZE, pageOf, section, sizeOf } from '../text/peer-text.js';
import { KEEP_DAYS } from './pruning.js';

/** Well within every client's limit for a call. */
const DOWNLOAD_WAIT_MS = 20 * SECOND;
/** What a call gets that has spent that time waiting for mail. */
const LEAST_DOWNLOAD_WAIT_MS = 3 * SECOND;
const PRIVATE = 0o700;

/**
 * An agent's attachments and long messages, on the disk before their mail is acknowledged. They are kept out of the
 * project, where a client would take a peer's AGENTS.md for its user's instructions.
 */
export class ReceivedFiles {
  readonly folder: string;
  readonly #client: Postrider;
  /** They are forgotten before their files can be pruned. */
  readonly #downloads = new LRUCache<string, Promise<string[]>>({ max: 1000, ttl: (KEEP_DAYS - 1) * DAY });

  constructor(client: Postrider, folder: string) {
    this.#client = client;
    this.folder = folder;
  }

  /**
   * Saves attachments in a folder named `key`, and gives the lines that say where they are. Undefined if that takes
   * longer than the call may. The download then goes on, for a later call.
   */
  async save(
    key: string,
    attachments: Attachment[] | undefined,
    call: ToolCall,
  ): Promise<string[] | undefined> {
    if (!attachments) return [];
    const download = this.#downloads.get(key) ?? this.#download(join(this.folder, key), attachments);
    this.#downloads.set(key, download, { noUpdateTTL: true });
    download.catch(() => this.#downloads.delete(key));
    const waiting = new Scope(
      [call.signal],
      Math.max(LEAST_DOWNLOAD_WAIT_MS, leftOf(DOWNLOAD_WAIT_MS, call)),
    );
    return within(waiting, (signal) => Promise.race([download, aborted(signal).then(() => undefined)]));
  }

  /** The text, or if it is too long its first page, with the whole of it saved for `page`. */
  async firstPage(id: string, text: string): Promise<string> {
    if (sizeOf(text) <= PAGE_SIZE) return text;
    await createFolders(this.folder, PRIVATE);
    await writeDurably(this.#textPath(id), text);
    return this.#pageOf(id, text, 0);
  }

  async page(id: string, offset: number): Promise<string> {
    const text = await readFile(this.#textPath(id), 'utf8').catch((error: unknown) => {
      if (!hasCode(error, 'ENOENT')) throw error;
      throw new ToolError(`No mail with the id ${id} was cut. For new mail, call read_mail without an id.`);
    });
    return this.#pageOf(id, text, offset);
  }

  #textPath(id: string): string {
    return join(this.folder, `${id}.txt`);
  }

  #pageOf(id: string, text: string, offset: number): string {
    const file = this.#textPath(id);
    return pageOf(
      text,
      offset,
      (next) => `call read_mail with id "${id}" and offset ${next}, or read ${file}`,
    );
  }

  async #download(folder: string, attachments: Attachment[]): Promise<string[]> {
    await createFolders(folder, PRIVATE);
    const [saved, gone]: [string[], string[]] = [[], []];
    for (const attachment of attachments) {
      const path = join(folder, validate(attachmentNameSchema, attachment.name));
      try {
        await this.#client.download(attachment, path);
        saved.push(path);
      } catch (error) {
        if (!hasCode(error, 'not_found')) throw error;
        gone.push(attachment.name);
      }
    }
    return [
      ...section(`Its attachments are saved here, for ${KEEP_DAYS} days:`, saved.join('\n')),
      ...section('The hub no longer has these attachments:', gone.join('\n')),
    ];
  }
}
