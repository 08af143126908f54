import { readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { messageOf, PostriderError } from '../../core/errors.js';
import { newGroup } from '../../core/message-id.js';
import { assertMounted, folderIn, isRealPath, statOf } from '../../platform/confined-files.js';
import { createSynced, syncPath } from '../../platform/durable-files.js';
import { allFinished } from '../../platform/waiting.js';
import type { Delivery, Mount, Progress, Staged, Ticket } from '../layout.js';
import { FOLDERS } from './folders.js';
import { inboxFileName, inboxFileText } from './plain-format.js';

const ticketSchema = z.object({ staging: z.string(), name: z.string() });

/**
 * Delivers to one agent. A file is written in a staging folder and renamed into inbox/new/, so after a crash
 * it was delivered exactly if it is gone from there. Each staging folder has a name that is never used again,
 * so that a deleted one is never mistaken for an emptied one.
 */
export class Inbox {
  readonly #root: string;
  readonly #agent: string;
  readonly #team: string;
  #staging: string | undefined;

  constructor(root: string, agent: string, team: string) {
    this.#root = root;
    this.#agent = agent;
    this.#team = team;
  }

  async stage(deliveries: Delivery[]): Promise<Staged[]> {
    await this.#folder(FOLDERS.new);
    if (this.#staging === undefined || !isRealPath(this.#stagingPath(this.#staging))) {
      const name = newGroup();
      await this.#folder([...FOLDERS.staging, name]);
      this.#staging = name;
    }
    const staging = this.#staging;
    const staged = Promise.all(deliveries.map((delivery) => this.#stageOne(staging, delivery)));
    // The files exist by now. If a power cut took their names, they would count as delivered.
    await allFinished<unknown>([staged, syncPath(this.#stagingPath(staging))]);
    return staged;
  }

  async commit(tickets: Ticket[]): Promise<void> {
    const folder = await this.#folder(FOLDERS.new);
    for (const ticket of tickets) {
      const { staging, name } = ticketSchema.parse(ticket);
      renameSync(join(this.#stagingPath(staging), name), join(folder, name));
    }
    await syncPath(folder);
  }

  async fateOf(ticket: Ticket): ReturnType<Mount['fateOf']> {
    const { staging, name } = ticketSchema.parse(ticket);
    assertMounted(this.#root);
    if (statOf(join(this.#stagingPath(staging), name))) return 'not committed';
    const places = [FOLDERS.new, FOLDERS.inProcess, FOLDERS.completed];
    const isInInbox = (): boolean => places.some((place) => isRealPath(join(this.#path(place), name)));
    if (!isRealPath(this.#stagingPath(staging)) && !isInInbox()) return 'unknown';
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

  async #stageOne(staging: string, { message, arrival }: Delivery): Promise<Staged> {
    const name = inboxFileName(message, arrival);
    try {
      const text = inboxFileText(message, { team: this.#team, to: this.#agent });
      await createSynced(join(this.#stagingPath(staging), name), text);
      return { result: 'staged', ticket: { staging, name } };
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

  #stagingPath(name: string): string {
    return this.#path([...FOLDERS.staging, name]);
  }
}
