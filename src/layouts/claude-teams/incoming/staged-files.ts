import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { newGroup } from '../../../core/mail/message-id.js';
import { isRealPath, statOf } from '../../../platform/fs/confined-files.js';
import { syncPath } from '../../../platform/fs/durable-files.js';

interface EmptyFile {
  path: string;
  name: string;
  mode: number | undefined;
}

/** The files that are to replace one inbox. Each one's name is on disk before the journal refers to it. */
export class StagedFiles {
  readonly #inbox: string;
  /** This process knows for sure, even if somebody has deleted the file. */
  readonly #unswapped = new Set<string>();
  /** Made ahead, so that a delivery does not wait for the sync of its name. */
  #spare: EmptyFile | undefined;

  constructor(inbox: string) {
    this.#inbox = inbox;
  }

  /** The name of an empty file in that folder, with the inbox's permissions. */
  async take(folder: string): Promise<string> {
    const spare = this.#spare;
    this.#spare = undefined;
    const fits = spare && dirname(spare.path) === folder && spare.mode === statOf(this.#inbox)?.mode;
    if (spare && !fits && isRealPath(spare.path)) rmSync(spare.path, { force: true });
    const { name } = fits && statOf(spare.path) ? spare : await this.#create(folder);
    this.#unswapped.add(name);
    return name;
  }

  async prepareSpare(folder: string): Promise<void> {
    // The next delivery will meet the same error, and report it.
    this.#spare ??= await this.#create(folder).catch(() => undefined);
  }

  noteSwapped(name: string): void {
    this.#unswapped.delete(name);
  }

  wasNotSwapped(name: string): boolean {
    return this.#unswapped.has(name);
  }

  discard(folder: string): void {
    this.#spare = undefined;
    for (const name of isRealPath(folder) ? readdirSync(folder) : [])
      rmSync(join(folder, name), { force: true });
    this.#unswapped.clear();
  }

  async #create(folder: string): Promise<EmptyFile> {
    const [name, mode] = [newGroup(), statOf(this.#inbox)?.mode];
    const path = join(folder, name);
    writeFileSync(path, '', { flag: 'wx', mode });
    await syncPath(folder);
    return { path, name, mode };
  }
}
