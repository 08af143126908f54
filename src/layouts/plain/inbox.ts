import { readdirSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { z } from 'zod';
import { messageOf, PostriderError } from '../../core/errors.js';
import { newGroup } from '../../core/message-id.js';
import { assertMounted, folderIn, isRealPath, removeFile, statOf } from '../../platform/confined-files.js';
import { syncPath } from '../../platform/durable-files.js';
import type { Delivery, Mount, Progress, Staged, Ticket } from '../layout.js';
import type { Prompt } from '../waking.js';
import { FOLDERS } from './folders.js';
import { inboxFileName, inboxFileText } from './plain-format.js';
import { StagingFolder } from './staging-folder.js';

const ticketSchema = z.object({ staging: z.string(), staged: z.string(), name: z.string() });

/** Delivers to one agent, by a rename from a staging folder into inbox/new/. */
export class Inbox {
  readonly #root: string;
  readonly #agent: string;
  readonly #team: string;
  #staging: StagingFolder | undefined;

  constructor(root: string, agent: string, team: string) {
    this.#root = root;
    this.#agent = agent;
    this.#team = team;
  }

  async stage(deliveries: Delivery[]): Promise<Staged[]> {
    if (!this.#staging || !isRealPath(this.#staging.path)) {
      // A name that is never used again, so that a deleted folder is never mistaken for an emptied one.
      this.#staging = new StagingFolder(await this.#folder([...FOLDERS.staging, newGroup()]));
    }
    const staging = this.#staging;
    const results = deliveries.map((delivery) => this.#stageOne(staging, delivery));
    await staging.syncNames();
    return results;
  }

  async commit(tickets: Ticket[]): Promise<void> {
    const staging = this.#staging;
    if (!staging) throw new PostriderError('internal', 'Nothing is staged');
    const moves = tickets.map((ticket) => ticketSchema.parse(ticket));
    await staging.moveOut(moves, await this.#folder(FOLDERS.new));
    if (tickets.length === 1) await staging.prepareSpare();
  }

  async fateOf(ticket: Ticket): ReturnType<Mount['fateOf']> {
    const { staging, staged, name } = ticketSchema.parse(ticket);
    const stagingPath = this.#path([...FOLDERS.staging, staging]);
    if (this.#staging?.path === stagingPath && this.#staging.wasNotMoved(staged)) return 'not committed';
    assertMounted(this.#root);
    if (statOf(join(stagingPath, staged))) return 'not committed';
    const places = [FOLDERS.new, FOLDERS.inProcess, FOLDERS.completed];
    const isInInbox = (): boolean => places.some((place) => isRealPath(join(this.#path(place), name)));
    if (!isRealPath(stagingPath) && !isInInbox()) return 'unknown';
    // The crash may have come between the rename and its sync.
    await syncPath(await this.#folder(FOLDERS.new));
    return 'committed';
  }

  async discardStaged(): Promise<void> {
    this.#staging = undefined;
    const folder = await this.#folder(FOLDERS.staging);
    for (const name of readdirSync(folder)) rmSync(join(folder, name), { recursive: true, force: true });
  }

  async observe(delivered: ReadonlyMap<string, { ticket: Ticket }>): Promise<Progress[]> {
    const fresh = await this.#folder(FOLDERS.new);
    const inProcess = await this.#folder(FOLDERS.inProcess);
    const completed = await this.#folder(FOLDERS.completed);
    // Looked at in the direction in which files move, so that a moving file is seen somewhere.
    // completed/ grows without end, so it is never listed.
    const untouched = new Set(readdirSync(fresh));
    const progress: Progress[] = [];
    for (const [id, { ticket }] of delivered) {
      const name = ticket.name ?? '';
      if (untouched.has(name)) continue;
      if (statOf(join(inProcess, name))) progress.push({ id, state: 'taken', final: false });
      else if (statOf(join(completed, name))) progress.push({ id, state: 'done', final: true });
      else if (!statOf(join(fresh, name))) progress.push({ id, state: 'taken', final: true });
    }
    return progress;
  }

  async withdraw(ticket: Ticket, { evenIfTaken }: { evenIfTaken: boolean }): Promise<boolean> {
    const { name } = ticketSchema.parse(ticket);
    for (const place of evenIfTaken ? [FOLDERS.new, FOLDERS.inProcess] : [FOLDERS.new]) {
      const folder = await this.#folder(place);
      if (!removeFile(join(folder, name))) continue;
      await syncPath(folder);
      return true;
    }
    return false;
  }

  async prompt(): Promise<Prompt | undefined> {
    const folder = await this.#folder(FOLDERS.new);
    const [key] = readdirSync(folder)
      .filter((name) => /^[^.].*\.json$/.test(name))
      .sort();
    return key === undefined
      ? undefined
      : {
          key,
          text: `You have new mail in ${folder}. Move each file to ../completed/ once you have dealt with it.`,
        };
  }

  #stageOne(staging: StagingFolder, { message, arrival }: Delivery): Staged {
    try {
      const staged = staging.write(inboxFileText(message, { team: this.#team, to: this.#agent }));
      const name = inboxFileName(message, arrival);
      return { result: 'staged', ticket: { staging: basename(staging.path), staged, name } };
    } catch (error) {
      return { result: error instanceof PostriderError ? 'refused' : 'wait', reason: messageOf(error) };
    }
  }

  #folder(names: readonly string[]): Promise<string> {
    return folderIn(this.#root, this.#agent, ...names);
  }

  #path(names: readonly string[]): string {
    return join(this.#root, this.#agent, ...names);
  }
}
