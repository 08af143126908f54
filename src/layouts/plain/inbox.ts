import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import {
  assertMounted,
  folderIn,
  isRealPath,
  namesIn,
  removeFile,
  statOf,
} from '../../platform/fs/confined-files.js';
import { syncPath } from '../../platform/fs/durable-files.js';
import type { IncomingDelivery, Mount, Progress, Staged, Ticket } from '../port/layout.js';
import { InboxMarker } from '../kit/inbox-marker.js';
import { isLeftover } from '../kit/leftovers.js';
import type { ExpiringTable } from '../kit/expiring-table.js';
import { RenameDelivery, renameTicketSchema } from '../kit/rename-delivery.js';
import type { Prompt } from '../port/waking.js';
import { FOLDERS } from './folders.js';
import { inboxFileName, inboxFileText } from './plain-format.js';

/** Delivers to one agent, by a rename from a staging folder into inbox/new/. */
export class PlainInbox {
  readonly #root: string;
  readonly #agent: string;
  readonly #team: string;
  readonly #sentNames: ExpiringTable<string>;
  readonly #delivery: RenameDelivery;
  readonly #mark: InboxMarker;

  constructor(
    root: string,
    agent: string,
    { team, sentNames }: { team: string; sentNames: ExpiringTable<string> },
  ) {
    this.#root = root;
    this.#agent = agent;
    this.#team = team;
    this.#sentNames = sentNames;
    this.#delivery = new RenameDelivery(root, [agent, ...FOLDERS.staging]);
    this.#mark = new InboxMarker(root, [agent, ...FOLDERS.new]);
  }

  stage(deliveries: IncomingDelivery[]): Promise<Staged[]> {
    return this.#mark.stamp(() =>
      this.#delivery.stage(deliveries, ({ message, arrival }) => ({
        name: inboxFileName(message, arrival),
        text: inboxFileText(message, {
          team: this.#team,
          to: this.#agent,
          replyToFile: message.replyTo ? this.#sentNames.get(`${this.#agent}/${message.replyTo}`) : undefined,
        }),
      })),
    );
  }

  async commit(tickets: Ticket[]): Promise<void> {
    // The agent needs somewhere to move its mail to.
    for (const place of [FOLDERS.inProcess, FOLDERS.completed])
      if (!statOf(this.#path(place))) await this.#folder(place);
    await this.#delivery.commit(tickets, await this.#folder(FOLDERS.new));
  }

  commitStatus(ticket: Ticket): ReturnType<Mount['commitStatus']> {
    const places = [FOLDERS.new, FOLDERS.inProcess, FOLDERS.completed];
    const has = (name: string): boolean => places.some((place) => isRealPath(join(this.#path(place), name)));
    return this.#delivery.commitStatus(ticket, { has, folder: () => this.#folder(FOLDERS.new) });
  }

  discardStaged(): Promise<void> {
    return this.#delivery.discardStaged();
  }

  async observe(delivered: ReadonlyMap<string, { ticket: Ticket }>): Promise<Progress[]> {
    assertMounted(this.#root);
    const fresh = await this.#checked(FOLDERS.new);
    const inProcess = await this.#checked(FOLDERS.inProcess);
    const completed = await this.#checked(FOLDERS.completed);
    // Looked at in the direction in which files move, so that a moving file is seen somewhere.
    // completed/ grows without end, so it is never listed.
    const untouched = new Set(namesIn(fresh));
    const progress: Progress[] = [];
    for (const [id, { ticket }] of delivered) {
      const name = ticket.name ?? '';
      if (untouched.has(name)) continue;
      if (statOf(join(inProcess, name))) progress.push({ id, state: 'taken', final: false });
      else if (statOf(join(completed, name))) progress.push({ id, state: 'done', final: true });
      else if (!statOf(join(fresh, name))) progress.push({ id, state: 'taken', final: true });
    }
    return this.#mark.judge(progress, delivered);
  }

  async withdraw(ticket: Ticket, { evenIfTaken }: { evenIfTaken: boolean }): Promise<boolean> {
    const { name } = renameTicketSchema.parse(ticket);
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
      .filter((name) => name.endsWith('.json') && !isLeftover(name))
      .sort();
    return key === undefined
      ? undefined
      : {
          key,
          text: `You have new mail in ${folder}. Move each file to ../completed/ once you have dealt with it.`,
        };
  }

  #folder(names: readonly string[]): Promise<string> {
    return names === FOLDERS.new ? this.#mark.unreadFolder() : folderIn(this.#root, this.#agent, ...names);
  }

  /** Throws for a link, and makes nothing that is missing: a deletion may be under way. */
  async #checked(names: readonly string[]): Promise<string> {
    return statOf(this.#path(names)) ? this.#folder(names) : this.#path(names);
  }

  #path(names: readonly string[]): string {
    return join(this.#root, this.#agent, ...names);
  }
}
