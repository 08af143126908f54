import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { MIB } from '../../core/mail/limits.js';
import { charactersIn, type Content } from '../../core/mail/message.js';
import type { Accepted, Ticket } from '../../layouts/port/mount.js';
import { createFolders, writeDurably } from '../../platform/fs/durable-files.js';

interface Index {
  short: Record<string, unknown>;
  /** The keys whose values are in numbered files. */
  long: string[];
}

/**
 * Keeps the content and the ticket of a large outgoing message in files, since LevelDB holds a record in memory many
 * times over while it writes and compacts it. The files are discarded with the message's attachments.
 */
export class LargeMessages {
  readonly #folder: string;

  constructor(filesFolder: string) {
    this.#folder = join(filesFolder, 'outgoing');
  }

  static isLarge(content: Content): boolean {
    return charactersIn(content) >= MIB;
  }

  /** The journal may refer to the files once this has resolved. */
  async save({ id, draft, ticket }: Accepted): Promise<void> {
    await createFolders(join(this.#folder, id), 0o700);
    await this.#write(id, 'content', draft.content);
    await this.#write(id, 'ticket', ticket);
  }

  contentOf(id: string): Content {
    return this.#read(id, 'content') as Content;
  }

  ticketOf(id: string): Ticket {
    return this.#read(id, 'ticket') as Ticket;
  }

  /** Each long text gets a file of its own, which saves a copy of it as JSON at each write and read. */
  async #write(id: string, part: string, record: object): Promise<void> {
    const write = (suffix: string, text: string): Promise<unknown> =>
      writeDurably(join(this.#folder, id, `${part}.${suffix}`), text, { mode: 0o600 });
    const index: Index = { short: {}, long: [] };
    for (const [key, value] of Object.entries(record)) {
      if (typeof value !== 'string' || value.length < MIB) index.short[key] = value;
      else await write(String(index.long.push(key) - 1), value);
    }
    await write('json', JSON.stringify(index));
  }

  #read(id: string, part: string): object {
    const textOf = (suffix: string): string =>
      readFileSync(join(this.#folder, id, `${part}.${suffix}`), 'utf8');
    const { short, long } = JSON.parse(textOf('json')) as Index;
    return { ...short, ...Object.fromEntries(long.map((key, at) => [key, textOf(String(at))])) };
  }
}
