import { readdirSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { z } from 'zod';
import { messageOf, PostriderError } from '../../../core/errors.js';
import { newGroup } from '../../../core/mail/message-id.js';
import { isRealPath, statOf } from '../../../platform/fs/confined-files.js';
import { assertMounted, folderIn } from '../mount-root.js';
import { syncPath } from '../../../platform/fs/durable-files.js';
import type { Mount, Staged, Ticket } from '../../port/mount.js';
import { StagingFolder } from './staging-folder.js';

export const renameTicketSchema = z.object({ staging: z.string(), staged: z.string(), name: z.string() });

/** Delivers a file for each message to one agent, by a rename from a staging folder on the same disk. */
export class RenameDelivery {
  readonly #root: string;
  readonly #names: string[];
  #staging: StagingFolder | undefined;

  /** `names` lead from the root to a folder that is this agent's alone. */
  constructor(root: string, names: string[]) {
    this.#root = root;
    this.#names = names;
  }

  /** `fileOf` throws a PostriderError to refuse a delivery, or gives a result of its own. */
  async stage<T>(
    deliveries: T[],
    fileOf: (delivery: T) => { name: string; text: string } | Staged,
  ): Promise<Staged[]> {
    if (!this.#staging || !isRealPath(this.#staging.path)) {
      // A name that is never used again, so that a deleted folder is never mistaken for an emptied one.
      this.#staging = new StagingFolder(await folderIn(this.#root, ...this.#names, newGroup()));
    }
    const staging = this.#staging;
    const results = deliveries.map((delivery): Staged => {
      try {
        const file = fileOf(delivery);
        if ('result' in file) return file;
        return {
          result: 'staged',
          ticket: { staging: basename(staging.path), staged: staging.write(file.text), name: file.name },
        };
      } catch (error) {
        return { result: error instanceof PostriderError ? 'refused' : 'wait', reason: messageOf(error) };
      }
    });
    await staging.syncNames();
    return results;
  }

  async commit(tickets: Ticket[], inbox: string): Promise<void> {
    const staging = this.#staging;
    if (!staging) throw new PostriderError('internal', 'Nothing is staged');
    await staging.moveOut(
      tickets.map((ticket) => renameTicketSchema.parse(ticket)),
      inbox,
    );
    if (tickets.length === 1) await staging.prepareSpare();
  }

  async commitStatus(
    ticket: Ticket,
    inbox: { has: (name: string) => boolean; folder: () => Promise<string> },
  ): ReturnType<Mount['commitStatus']> {
    const { staging, staged, name } = renameTicketSchema.parse(ticket);
    const stagingPath = join(this.#root, ...this.#names, staging);
    if (this.#staging?.path === stagingPath && this.#staging.wasNotMoved(staged)) return 'not committed';
    assertMounted(this.#root);
    if (statOf(join(stagingPath, staged))) return 'not committed';
    if (!isRealPath(stagingPath) && !inbox.has(name)) return 'unknown';
    // The crash may have come between the rename and its sync.
    await syncPath(await inbox.folder());
    return 'committed';
  }

  async discardStaged(): Promise<void> {
    this.#staging = undefined;
    const folder = await folderIn(this.#root, ...this.#names);
    for (const name of readdirSync(folder)) rmSync(join(folder, name), { recursive: true, force: true });
  }
}
